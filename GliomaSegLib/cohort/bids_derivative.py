"""The masks of a cohort's output directory, copied into the layout of a BIDS derivative."""

import hashlib
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.display_text import INTENDED_USE
from ..core.labels import Label, get_segment_definitions
from ..core.record import RunRecord
from ..core.study import get_reference_sequence
from ..datasets.bids import (
    DESCRIPTION_FILE,
    GENERATOR_NAME,
    find_anat_directories,
    is_generated_dataset,
    read_description,
)
from ..io.label_maps import write_label_map
from ..io.listing import RESULT_DIRECTORY_FILES
from ..io.result_directory import LABEL_MAP_FILE, PDF_REPORT_FILE, open_result, read_measurements
from ..utils.atomic import open_atomic_directory
from ..utils.progress import ProgressCallback
from ..utils.version import __version__
from .outcome import StudyOutcome, StudyStatus
from .stored_outcome import compute_result_digest

BIDS_VERSION = "1.10.0"
FILE_SUFFIX = "seg-tumour_dseg"
IGNORE_FILE = ".bidsignore"
RESULT_FILE_NAMES = {*RESULT_DIRECTORY_FILES, PDF_REPORT_FILE}
IGNORED_PATTERNS = ("/*", "!/sub-*", "/sub-*_*", "!/*.json", "!/*.tsv", "!/README*", *sorted(RESULT_FILE_NAMES))
"""In the syntax of `.gitignore`: the tables, the page and the results, whose directory can be a subject's."""
RAW_DATASET = "raw"


class BidsDerivative:
    """`cohort_path` is linked as the raw data set if it is in BIDS. `on_message` gets each mask that is not written."""

    def __init__(self, directory: Path, cohort_path: Path | None, on_message: ProgressCallback) -> None:
        self.directory, self._on_message = directory, on_message
        self._raw_root = (
            cohort_path if cohort_path and cohort_path != directory and find_anat_directories(cohort_path) else None
        )

    def is_expected(self) -> bool:
        """Return whether the cohort is in BIDS, or the output directory is a derivative already."""
        sidecars = (
            file for anat in find_anat_directories(self.directory) for file in anat.glob(f"*{FILE_SUFFIX}.json")
        )
        return bool(self._raw_root) or is_generated_dataset(self.directory) or any(sidecars)

    def write(self, outcomes: Sequence[StudyOutcome]) -> None:
        """Write each result's mask unless it is current, and remove that of a study without a result."""
        self._write_description()
        stems = [_get_relative_stem(outcome) for outcome in outcomes]
        stem_counts = Counter(str(stem).casefold() for stem in stems)
        for outcome, stem in zip(outcomes, stems, strict=True):
            mask, sidecar, table = (self.directory / f"{stem}{extension}" for extension in (".nii.gz", ".json", ".tsv"))
            metadata = _read_sidecar(sidecar)
            is_unique = stem_counts[str(stem).casefold()] == 1
            if mask.exists() and metadata.get("MaskSHA256") != _compute_digest(mask):
                self._on_message(
                    f"{mask} was changed or is not GliomaSeg's, so it was not updated, and the tables do not measure "
                    f"it. Edit the mask in {self.directory / outcome.directory_name} instead."
                )
            elif outcome.has_result and is_unique:
                result_digest = compute_result_digest(self.directory / outcome.directory_name)
                if not mask.exists() or metadata.get("ResultSHA256") != result_digest:
                    self._write_mask(outcome, mask, {**metadata, "ResultSHA256": result_digest})
            else:
                for path in (mask, table, sidecar) if "MaskSHA256" in metadata else ():
                    path.unlink(missing_ok=True)
                if outcome.has_result:
                    self._on_message(
                        f"{outcome.name} has no BIDS file: another study has the same subject and session."
                    )

    def _write_description(self) -> None:
        """A file that exists is kept, since users add their authors and licence."""
        description: dict[str, Any] = {
            "Name": "Glioma segmentation",
            "BIDSVersion": BIDS_VERSION,
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": GENERATOR_NAME, "Version": __version__, "Description": INTENDED_USE}],
        }
        if self._raw_root:
            with suppress(ValueError):  # on Windows, there is no relative path to another drive
                description["DatasetLinks"] = {
                    RAW_DATASET: Path(os.path.relpath(self._raw_root, self.directory)).as_posix()
                }
        contents = {DESCRIPTION_FILE: json.dumps(description, indent=1), IGNORE_FILE: "\n".join(IGNORED_PATTERNS)}
        with open_atomic_directory(self.directory) as staging_directory:
            for name, content in contents.items():
                if not (self.directory / name).exists():
                    (staging_directory / name).write_text(content + "\n", "utf-8")

    def _write_mask(self, outcome: StudyOutcome, path: Path, metadata: dict[str, Any]) -> None:
        """`metadata` is the previous sidecar's, whose sources are kept if `outcome` does not know them."""
        result_directory, stem = self.directory / outcome.directory_name, path.name.removesuffix(".nii.gz")
        record = RunRecord.from_json(read_measurements(result_directory))
        with open_atomic_directory(path.parent) as staging_directory:
            if outcome.status is StudyStatus.KEPT:  # the edit can be in either mask file
                labels = open_result(result_directory).labels
                write_label_map(labels, staging_directory / path.name, record.provenance.options.enhancing_label)
            else:
                shutil.copyfile(result_directory / LABEL_MAP_FILE, staging_directory / path.name)
            reference = get_reference_sequence(record.sequences)
            uris = self._get_scan_uris(outcome)
            metadata = {"SpatialReference": "orig", **metadata} | {
                "Description": f"Glioma subregions, on the grid of the {reference.display_name}.",
                "SkullStripped": False,
                "ReviewState": outcome.review_state,
                "ModelVersion": outcome.model_version,
                "MaskSHA256": _compute_digest(staging_directory / path.name),
            }
            if uris:
                metadata |= {"Sources": list(uris.values()), "SpatialReference": uris.get(reference, "orig")}
            (staging_directory / f"{stem}.tsv").write_text(_format_lookup_table(record), "utf-8", newline="\n")
            (staging_directory / f"{stem}.json").write_text(json.dumps(metadata, indent=1) + "\n", "utf-8")

    def _get_scan_uris(self, outcome: StudyOutcome) -> dict[str, str]:
        if not self._raw_root or RAW_DATASET not in read_description(self.directory).get("DatasetLinks", ()):
            return {}
        return {
            sequence: f"bids:{RAW_DATASET}:{file.relative_to(self._raw_root).as_posix()}"
            for sequence, file in outcome.scan_files.items()
        }


def _get_relative_stem(outcome: StudyOutcome) -> Path:
    """Return `sub-01/ses-1/anat/sub-01_ses-1_seg-tumour_dseg`. A BIDS label has only ASCII letters and digits."""
    entities = [
        f"{key}-{re.sub('[^a-zA-Z0-9]', '', name.removeprefix(f'{key}-')) or name.encode().hex()}"
        for key, name in (("sub", outcome.subject), ("ses", outcome.session))
        if name
    ]
    return Path(*entities, "anat", "_".join([*entities, FILE_SUFFIX]))


def _format_lookup_table(record: RunRecord) -> str:
    lines = ["index\tname\tabbreviation\tcolor"]
    for segment in get_segment_definitions(record.has_t1ce):
        index = record.provenance.options.enhancing_label if segment.label is Label.ET else segment.label.value
        colour = bytes(round(255 * channel) for channel in segment.colour).hex()
        lines.append(f"{index}\t{segment.name}\t{segment.id}\t#{colour}")
    return "\n".join(lines) + "\n"


def _read_sidecar(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _compute_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
