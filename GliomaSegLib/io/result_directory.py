"""A result directory: writing it atomically, and opening it with the user's edits."""

import json
import zipfile
import zlib
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..core.display_text import INTENDED_USE
from ..core.record import RunRecord
from ..core.result import Result, compute_mask_digest
from ..core.serialization import serialize_finding
from ..imaging.volume import Volume
from ..utils.atomic import open_atomic_directory
from ..utils.errors import InputError
from ..utils.generated_files import is_generated_file
from .label_maps import read_label_map, remove_cavity, write_label_map, write_segmentation
from .mask_edits import read_current_labels
from .review_layers import LayerArchive, pack_layers, read_layers

RESULT_FORMAT_VERSION = 1
LABEL_MAP_FILE = "segmentation.nii.gz"
SEGMENTATION_FILE = "segmentation.seg.nrrd"
MEASUREMENTS_FILE = "measurements.json"
LAYERS_FILE = "review.npz"
RESULT_FILES = (LABEL_MAP_FILE, SEGMENTATION_FILE, LAYERS_FILE, MEASUREMENTS_FILE)
REPORT_FILE = "report.html"
PDF_REPORT_FILE = "report.pdf"
AUTOMATIC_LAYER = "automatic"
_EDIT_KEYS = ("edited", "reviewed_mask", "drawn_diameters", "unmeasured_lesions", "rejected_candidates")
_DIGEST_KEYS = {"mask", "automatic_mask", "label_map"}


def pack_result_layers(result: Result, archive: LayerArchive | None = None) -> bytes:
    """Return the content of `LAYERS_FILE`. `archive` holds any layers of `result` that are already compressed."""
    return pack_layers({**result.layers, AUTOMATIC_LAYER: result.automatic}, archive)


def save_result(
    result: Result, directory: Path, *, overwrite: bool = False, archive: LayerArchive | None = None
) -> None:
    """Write `RESULT_FILES`. Unless `overwrite` is set, refuse a directory with an edited mask or a user's own files.

    A generated report is deleted, since it describes the previous mask. A user's own report is never modified.
    """
    with open_atomic_directory(directory) as staging_directory, ThreadPoolExecutor() as pool:
        layers = pool.submit(pack_result_layers, result, archive)
        _write_editable_files(result, staging_directory)
        (staging_directory / LAYERS_FILE).write_bytes(layers.result())
        if not overwrite:  # under the lock, and as late as possible
            check_no_user_edits(directory)
        _remove_generated_reports(directory)


def save_edits(result: Result, directory: Path) -> None:
    """Replace the masks and measurements in `directory`. The layers are written only if it holds another run's."""
    automatic_digest = None
    with suppress(InputError):
        automatic_digest = read_measurements(directory)["automatic_mask"]
    if automatic_digest != compute_mask_digest(result.automatic.array) or not (directory / LAYERS_FILE).exists():
        save_result(result, directory, overwrite=True)
        return
    with open_atomic_directory(directory) as staging_directory:
        _write_editable_files(result, staging_directory)
        _remove_generated_reports(directory)


def read_measurements(directory: Path) -> dict[str, Any]:
    """Return the content of `measurements.json`, or raise `InputError` if it is not a result's."""
    try:
        measurements: dict[str, Any] = json.loads((directory / MEASUREMENTS_FILE).read_bytes())
        if measurements["format_version"] > RESULT_FORMAT_VERSION and "produced_by" in measurements:
            raise InputError(f"{directory} was written by a later release. Update GliomaSeg.")
        _deserialize_record(measurements)
        if missing_keys := _DIGEST_KEYS - measurements.keys():
            raise KeyError(missing_keys)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{directory} is not a result directory: {MEASUREMENTS_FILE} is missing or damaged."
        ) from error
    return measurements


def open_result(directory: Path) -> Result:
    """Read a result, with the mask from whichever of its two files was edited. No file is changed."""
    measurements = read_measurements(directory)
    layers = _read_layers(directory)
    automatic = layers.pop(AUTOMATIC_LAYER)
    if compute_mask_digest(automatic.array) != measurements["automatic_mask"]:
        raise InputError(f"The files in {directory} are of different runs, as after an interruption. Segment again.")
    labels = read_current_labels(directory / LABEL_MAP_FILE, directory / SEGMENTATION_FILE, automatic, measurements)
    record = _deserialize_record(measurements)
    result = Result(Volume(labels, automatic.grid), automatic, record, layers)
    # Without a T1ce, `Result` maps all tumour to one label. Release 0.1 marked the mask before that mapping.
    return result.mark_reviewed() if record.reviewed_mask == compute_mask_digest(labels) else result


def has_user_edits(directory: Path) -> bool:
    """Return whether a mask in `directory` is edited, reviewed, unreadable or not GliomaSeg's."""
    mask_paths = [directory / name for name in (LABEL_MAP_FILE, SEGMENTATION_FILE) if (directory / name).exists()]
    if not mask_paths:
        return False
    try:
        measurements = read_measurements(directory) if (directory / MEASUREMENTS_FILE).exists() else {}
        if any(map(measurements.get, _EDIT_KEYS)) or measurements.get("target_lesions") is not None:
            return True
        masks = [read_label_map(path) for path in mask_paths]
    except InputError:
        return True
    automatic = None
    with suppress(InputError):
        automatic = _read_layers(directory, [AUTOMATIC_LAYER])[AUTOMATIC_LAYER]
    return not all(_is_automatic_mask(mask, automatic, measurements.get("mask")) for mask in masks)


def check_no_user_edits(directory: Path) -> None:
    """Raise `InputError` if writing a result to `directory` would replace an edit or a user's own file."""
    if directory.is_file():
        raise InputError(f"{directory} is a file. The result needs a directory.")
    if has_user_edits(directory):
        raise InputError(
            f"{directory} holds a mask that was edited or reviewed. "
            "Choose another directory, or replace it with --overwrite."
        )
    if foreign_names := [
        name for name in (MEASUREMENTS_FILE, LAYERS_FILE, REPORT_FILE) if _is_foreign_file(directory / name)
    ]:
        raise InputError(
            f"{directory} holds {' and '.join(foreign_names)}, which GliomaSeg did not write or which changed since. "
            "Choose another directory, or continue with --overwrite."
        )


def _write_editable_files(result: Result, directory: Path) -> None:
    with ThreadPoolExecutor(1) as pool:
        segmentation = pool.submit(write_segmentation, result.labels, result.segments, directory / SEGMENTATION_FILE)
        write_label_map(result.labels, directory / LABEL_MAP_FILE, result.record.provenance.options.enhancing_label)
        measurements = json.dumps(_serialize_measurements(result), indent=1)
    segmentation.result()
    (directory / MEASUREMENTS_FILE).write_text(measurements + "\n", encoding="utf-8")


def _remove_generated_reports(directory: Path) -> None:
    for path in filter(is_generated_file, (directory / REPORT_FILE, directory / PDF_REPORT_FILE)):
        path.unlink()


def _is_automatic_mask(mask: Volume, automatic: Volume | None, stored_digest: str | None) -> bool:
    """After an interrupted write, one mask can match the new layers and the other the old measurements."""
    mask_digest = compute_mask_digest(mask.array)
    if automatic and mask_digest == compute_mask_digest(automatic.array):
        return mask.grid.matches(automatic.grid)
    return mask_digest == stored_digest


def _is_foreign_file(path: Path) -> bool:
    if not path.exists():
        return False
    if path.name == REPORT_FILE:
        return not is_generated_file(path)
    try:
        if path.name == MEASUREMENTS_FILE:
            read_measurements(path.parent)
        else:
            _read_layers(path.parent, [AUTOMATIC_LAYER])
    except InputError:
        return True
    return False


def _serialize_measurements(result: Result) -> dict[str, Any]:
    record = result.record.to_json()
    return {
        "format_version": RESULT_FORMAT_VERSION,
        "intended_use": INTENDED_USE,
        "volumes_ml": result.volumes_ml,
        "automatic_volumes_ml": result.automatic_volumes_ml,
        "edited": result.edited,
        **record,
        "findings": [serialize_finding(finding) for finding in result.findings],
        "automatic_findings": record["findings"],
        "at_least": [str(region) for region in result.at_least],
        "automatic_at_least": record["at_least"],
        "mask": compute_mask_digest(result.labels.array),
        "automatic_mask": compute_mask_digest(result.automatic.array),
        "label_map": compute_mask_digest(remove_cavity(result.labels.array)),
    }


def _deserialize_record(measurements: dict[str, Any]) -> RunRecord:
    """Release 0.1 has no `automatic_` form of these keys: they hold the values of the automatic run."""
    automatic = {key: measurements.get(f"automatic_{key}", measurements[key]) for key in ("findings", "at_least")}
    return RunRecord.from_json(measurements | automatic)


def _read_layers(directory: Path, names: Collection[str] | None = None) -> dict[str, Volume]:
    try:
        layers = read_layers(directory / LAYERS_FILE, names)
        if AUTOMATIC_LAYER not in layers:
            raise KeyError(AUTOMATIC_LAYER)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{directory / LAYERS_FILE} is missing or damaged. Segment the study again.") from error
    return layers
