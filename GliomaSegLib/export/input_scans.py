"""Finding a result's input scans again, by their voxels: a result stores no path."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.result import Result
from ..core.scan_geometry import compute_scan_transform
from ..core.sequences import SequenceName
from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..io.image_files import get_image_stem, read_volumes
from ..io.listing import may_be_dicom
from ..utils.errors import InputError
from .alignment import get_scan_geometry, identify_scan, is_same_grid

if TYPE_CHECKING:
    from ..io.dicom_series import DicomSeries


def read_registered_scans(result: Result, files: Sequence[Path]) -> dict[SequenceName, Volume]:
    """Return each input scan of `result` from among `files`, with its grid moved into the space of the mask."""
    for sequence in result.record.sequences:
        get_scan_geometry(result, sequence, "export the skull-stripped copies with --layers")
    if not files:
        raise InputError("A result does not store its original scans. Give the study's directory with --study.")
    scans = {}
    for volume in _iterate_volumes(result, files):
        if matched_sequence := identify_scan(result, volume):
            transform = compute_scan_transform(result.record.preprocessing_steps, matched_sequence)
            scans[matched_sequence] = Volume(volume.array, volume.grid.apply_transform(transform))
            if len(scans) == len(result.record.sequences):
                return scans
    missing = ", ".join(sequence.display_name for sequence in result.record.sequences if sequence not in scans)
    raise InputError(
        f"No given file has the voxels and the position of this result's {missing}. "
        "Give the directory or the files that were segmented with --study."
    )


def _iterate_volumes(result: Result, files: Sequence[Path]) -> Iterator[Volume]:
    for file in filter(get_image_stem, files):
        with suppress(InputError):  # an unreadable file is not the one that was segmented
            yield from read_volumes(file)
    from ..io.dicom_series import find_series  # imports pydicom

    grids = [scan.grid for scan in result.record.scan_geometries.values()]
    yield from (volume for _, volume in iterate_series_on_grids(find_series(filter(may_be_dicom, files)), grids))


def iterate_series_on_grids(
    all_series: Iterable["DicomSeries"], grids: Sequence[Grid]
) -> Iterator[tuple["DicomSeries", Volume]]:
    """Yield each readable series that has one of `grids`, with its voxels."""
    for series in all_series:
        with suppress(InputError):
            if any(is_same_grid(series.compute_grid()[0], grid) for grid in grids):
                yield series, series.read_volume()
