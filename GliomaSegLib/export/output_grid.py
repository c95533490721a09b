"""The mask on the grid of an input scan, or of an image that the user names."""

from pathlib import Path

from ..core.result import Result
from ..core.sequences import SEQUENCES, SequenceName
from ..core.study import get_reference_sequence
from ..imaging.bounding_box import find_bounding_box
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..io.image_files import get_image_stem, read_volumes
from ..io.listing import iterate_files
from ..utils.errors import InputError
from .alignment import (
    check_coverage,
    find_image_transform,
    get_scan_geometry,
    get_stored_transform,
    note_missed_segments,
)
from .interface import ExportOptions


def resample_to_output_grid(result: Result, options: ExportOptions) -> Volume:
    """Return the mask on `options.grid`, or unchanged if that is None."""
    if options.grid is None:
        return result.labels
    if isinstance(options.grid, SequenceName):
        name = options.grid.display_name
        if options.grid == get_reference_sequence(result.record.sequences) and _is_on_reference_grid(result):
            return result.labels
        grid = get_scan_geometry(result, options.grid, f"give the scan's file: --grid FILE --align {options.grid}").grid
        transform = get_stored_transform(result, options.grid, options)
    else:
        name, image = str(options.grid), _read_grid_image(options.grid)
        if not image.has_orientation and not any(
            scan.grid.matches(image.grid) for scan in result.record.scan_geometries.values()
        ):
            raise InputError(f"{name} has no orientation in its header, so the mask cannot be positioned on it.")
        grid, transform = image.grid, find_image_transform(result, image, name, options, is_header_valid=True)
    moved_grid = grid.apply_transform(transform)
    check_coverage(result.labels, moved_grid, name, options)
    note_missed_segments(result, moved_grid, name, options)
    return Volume(resample_volume(result.labels, moved_grid, nearest=True), grid)


def _read_grid_image(path: Path) -> Volume:
    """Return the first volume of an image file, or the only DICOM series of a directory or file."""
    if not path.exists():
        raise InputError(f"--grid is '{path}', which is neither an existing path nor one of {', '.join(SEQUENCES)}.")
    if get_image_stem(path):
        return read_volumes(path, any_size=True)[0]
    from ..io.dicom_series import find_series  # imports pydicom

    all_series = find_series(iterate_files(path) if path.is_dir() else [path])
    if len({series.digest for series in all_series}) != 1:
        raise InputError(f"--grid is {path}, which is not NIfTI, NRRD, MHA or exactly one DICOM series.")
    return all_series[0].read_volume()


def _is_on_reference_grid(result: Result) -> bool:
    """Return whether an old result's grid is certainly its reference's: it is extended only as far as the tumour."""
    box, shape = find_bounding_box(result.automatic.array, margin=2) or (), result.labels.grid.shape
    return not result.record.scan_geometries and all(
        side.start > 0 and side.stop < size for side, size in zip(box, shape, strict=False)
    )
