"""Accounting for the files and DICOM series of a study that no sequence uses."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.sequences import SequenceName
from ..utils.errors import InputError
from .image_files import get_image_stem
from .itk_files import DETACHED_HEADER_EXTENSIONS
from .listing import is_unsupported_image, may_be_dicom
from .scan_choice import ChoiceError
from .scan_ranking import Selection
from .sequence_names import OTHER_SEQUENCE, ParsedSequence
from .sidecars import get_sidecar_path
from .sources import StudySources

if TYPE_CHECKING:
    from .dicom_series import DicomSeries

NOT_A_SCAN_REASON = "it is not a scan"
UNSUPPORTED_FORMAT_REASON = "its format is not NIfTI, NRRD, MHA or DICOM"
DETACHED_DATA_SUFFIXES = (".raw", ".zraw", ".raw.gz")
"""Of the voxel file beside a `.mhd` or `.nhdr` header."""
MAX_LISTED_FILES = 10
"""A directory with more unused non-image files than this is listed as one entry."""


type Candidates = Mapping[Path | DicomSeries, ParsedSequence]


def check_no_sequence_omitted(directory: Path, missing_sequences: Sequence[SequenceName], apart: Candidates) -> None:
    """Raise `InputError` if one of `missing_sequences` is among the files and series that were not ranked."""
    for sequence in missing_sequences:
        match = next((candidate for candidate in apart if apart[candidate] == sequence), None)
        if match is None:
            continue
        predicate = f"appears to be the {sequence.display_name}, but"
        if not isinstance(match, Path):
            name, choice = f"the DICOM {match}", match.label
        elif is_unsupported_image(match):
            raise InputError(f"{match} {predicate} {UNSUPPORTED_FORMAT_REASON}. Unpack or convert it.")
        else:
            name, choice = str(match.relative_to(directory)), str(match)
        cause = f"In {directory}, {name} {predicate} is stored apart from the other scans."
        raise ChoiceError(cause, sequence, [choice], is_series=not isinstance(match, Path))


def describe_unused_inputs(
    directory: Path,
    sources: StudySources,
    files: Sequence[Path],
    candidates: Candidates,
    *,
    selection: Selection[Any],
    damaged_files: Collection[Path],
) -> dict[str, str]:
    """Return the reason for each of `files` that `sources` lacks, by its path below `directory`.

    A series is one entry, and a sidecar that was read is none.
    """
    reasons = {}
    all_series = [candidate for candidate in candidates if not isinstance(candidate, Path)]
    for series in all_series:
        if series not in selection.chosen.values():
            name = f"{series} ({series.files[0].relative_to(directory)}; files: {len(series.files)})"
            reasons[name] = selection.reasons.get(series) or _describe_unused_image(candidates[series])
    used_files = sources.get_files()
    reported_files = {
        *used_files,
        *(file for series in all_series for file in series.files),
        *(get_sidecar_path(key) for key, scan in selection.scans.items() if isinstance(key, Path) and scan.tags),
        *(
            header.with_suffix(suffix)
            for header in used_files
            if header.suffix.lower() in DETACHED_HEADER_EXTENSIONS
            for suffix in DETACHED_DATA_SUFFIXES
        ),
    }
    damaged = {*damaged_files, *(file for series in all_series for file in series.damaged_files)}
    other_files: dict[tuple[Path, str], list[Path]] = {}
    for file in sorted(file for file in files if file not in reported_files):
        path = file.relative_to(directory)
        if get_image_stem(file):
            reasons[str(path)] = selection.reasons.get(file) or _describe_unused_image(candidates[file])
        else:
            reason = "it is empty or damaged" if file in damaged else _describe_other_file(file, bool(all_series))
            other_files.setdefault((path.parent, reason), []).append(path)
    for (parent, reason), paths in other_files.items():
        exceeds_limit = len(paths) > MAX_LISTED_FILES
        names = (
            [f"{parent / paths[0].name} and {len(paths) - 1} more files there"] if exceeds_limit else map(str, paths)
        )
        reasons |= dict.fromkeys(names, reason)
    return reasons


def _describe_unused_image(sequence: ParsedSequence) -> str:
    if isinstance(sequence, SequenceName):
        return f"another scan is the {sequence.display_name}"
    return "it is not a T1, T1ce, T2 or FLAIR" if sequence == OTHER_SEQUENCE else "its name identifies no sequence"


def _describe_other_file(file: Path, has_series: bool) -> str:
    if is_unsupported_image(file):
        return UNSUPPORTED_FORMAT_REASON
    if not may_be_dicom(file):
        return NOT_A_SCAN_REASON
    return (
        "it is no slice of a DICOM series, or is a copy of one"
        if has_series
        else "the scans were taken from image files"
    )
