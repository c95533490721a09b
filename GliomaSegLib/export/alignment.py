"""Mapping the mask to another image. A transform is a rigid 4x4 matrix from that image's LPS space to the mask's."""

from itertools import product

import numpy as np

from ..core.result import Result
from ..core.scan_geometry import ScanGeometry, compute_scan_transform, compute_voxel_digest
from ..core.sequences import SequenceName
from ..core.study import get_reference_sequence
from ..imaging.bounding_box import find_bounding_box
from ..imaging.grid import Grid
from ..imaging.registration import register_rigid
from ..imaging.resampling import resample_volume
from ..imaging.similarity import MIN_ANATOMY_SIMILARITY, compute_gradient_similarity
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .interface import ALIGN_AUTOMATICALLY, ALIGN_BY_HEADER, ExportOptions

GRID_TOLERANCE_MM = 0.2
"""Two readers of one series differ by less, through the rounding of its decimal strings."""
MIN_SIMILARITY_GAIN = 0.05
"""A registration that raises the gradient similarity by less is within its own error, so the header is retained."""
OLD_RESULT = "This result is from an earlier release, which did not record each input scan."


def get_scan_geometry(result: Result, sequence: SequenceName, remedy: str) -> ScanGeometry:
    """Return the geometry of the input scan `sequence`. `remedy` is the alternative if it is not stored."""
    _check_has_sequence(result, sequence)
    if sequence not in result.record.scan_geometries:
        raise InputError(f"{OLD_RESULT} Segment the study again, or {remedy}.")
    return result.record.scan_geometries[sequence]


def get_stored_transform(result: Result, sequence: SequenceName, options: ExportOptions) -> np.ndarray:
    """Return the transform of the input scan `sequence`, unless `options.align` selects another."""
    if options.align == ALIGN_BY_HEADER:
        return np.eye(4)
    sequence = sequence if options.align == ALIGN_AUTOMATICALLY else SequenceName(options.align)
    _check_has_sequence(result, sequence)
    return compute_scan_transform(result.record.preprocessing_steps, sequence)


def find_image_transform(
    result: Result, image: Volume, name: str, options: ExportOptions, *, is_header_valid: bool
) -> np.ndarray:
    """Return the stored transform if `image` is an input scan. Otherwise, register it to the result's own scan.

    If the two show no common anatomy, `image` is positioned by its header, provided that `is_header_valid`.
    """
    reference = get_reference_sequence(result.record.sequences)
    if options.align != ALIGN_AUTOMATICALLY:
        return get_stored_transform(result, reference, options)
    if sequence := identify_scan(result, image):
        return get_stored_transform(result, sequence, options)
    # An image on the grid of an input scan, such as a map that was computed from it, moved with that scan.
    matches = [
        sequence for sequence, scan in result.record.scan_geometries.items() if is_same_grid(scan.grid, image.grid)
    ]
    candidates = [get_stored_transform(result, sequence, options) for sequence in matches] or [np.eye(4)]
    layer = result.layers[reference]
    similarity, transform = max(
        ((_compute_similarity(layer, image, candidate), candidate) for candidate in candidates),
        key=lambda pair: pair[0],
    )
    if image.array.min() < image.array.max():
        registered = register_rigid(layer, image, interior=True)
        if _compute_similarity(layer, image, registered) >= max(
            MIN_ANATOMY_SIMILARITY, similarity + MIN_SIMILARITY_GAIN
        ):
            centre = layer.grid.get_corners().mean(axis=0)
            shift_mm = np.linalg.norm(transform_points(centre, np.linalg.inv(registered)) - centre)
            degrees = np.degrees(np.arccos(min(1, (np.trace(registered[:3, :3]) - 1) / 2)))
            options.add_note(
                f"The head in {name} is displaced by {shift_mm:.1f} mm and {degrees:.1f} degrees against the "
                f"{reference.display_name}, so the mask was registered to it. Check the overlay."
            )
            return registered
    if similarity >= MIN_ANATOMY_SIMILARITY:
        return transform
    if not is_header_valid:
        raise InputError(
            f"The mask cannot be positioned on {name}: it neither shows this brain nor shares the "
            f"{reference.display_name}'s frame of reference. If it is already registered, give --align header."
        )
    if not all(np.array_equal(candidate, transform) for candidate in candidates):
        raise InputError(
            f"{name} has the grid of several input scans, between which the head moved. "
            f"Choose the one that it is aligned with: --align {' or '.join(matches)}."
        )
    basis = f"as on the {matches[0].display_name}, whose grid it has" if matches else "by its header alone"
    options.add_note(f"The anatomy in {name} could not be matched, so the mask is positioned {basis}.")
    return transform


def identify_scan(result: Result, image: Volume) -> SequenceName | None:
    """Return the input sequence that has the grid and the voxels of `image`, or None."""
    voxel_digest = compute_voxel_digest(image)
    scans = result.record.scan_geometries.items()
    return next(
        (name for name, scan in scans if scan.voxel_digest == voxel_digest and is_same_grid(scan.grid, image.grid)),
        None,
    )


def is_same_grid(first: Grid, second: Grid) -> bool:
    """Return whether both have the same voxel centres, in any axis order."""
    return sorted(first.shape) == sorted(second.shape) and is_subgrid(first, second)


def is_subgrid(inner: Grid, outer: Grid) -> bool:
    """Return whether the voxel centres of `inner` are a box of those of `outer`, to within `GRID_TOLERANCE_MM`."""
    corners = inner.index_to_lps(np.array(list(product(*((0, size - 1) for size in inner.shape)))))
    indices = np.clip(outer.lps_to_index(corners).round(), 0, np.array(outer.shape) - 1)
    distance_mm = np.linalg.norm(outer.index_to_lps(indices) - corners, axis=1).max()
    return bool(distance_mm <= GRID_TOLERANCE_MM) and sorted(np.ptp(indices, axis=0) + 1) == sorted(inner.shape)


def check_coverage(labels: Volume, grid: Grid, name: str, options: ExportOptions | None = None) -> None:
    """Raise `InputError` if all of `labels` lies outside `grid`. If a part does, add a note to `options`."""
    outside_fraction = compute_outside_fraction(labels, grid)
    if outside_fraction == 1:
        raise InputError(f"The mask lies entirely outside {name}. Choose an image that covers the tumour.")
    if outside_fraction and options:
        options.add_note(f"{format_percentage(outside_fraction)} of the mask lies outside {name}, and is omitted.")


def note_missed_segments(result: Result, grid: Grid, name: str, options: ExportOptions) -> None:
    """Add a note for each segment that contains no voxel centre of the lattice of `grid`."""
    if box := find_bounding_box(result.labels.array):
        labels = result.labels.crop(box)
        resampled = resample_volume(labels, grid.crop(grid.find_enclosing_box(labels.grid.get_corners())), nearest=True)
        for segment in result.segments:
            if segment.label.value in labels.array and segment.label.value not in resampled:
                options.add_note(f"'{segment.name}' is too small for the voxels of {name}, and is empty there.")


def compute_outside_fraction(mask: Volume, grid: Grid) -> float:
    indices = grid.lps_to_index(get_voxel_positions(mask)).round()
    return float(((indices < 0) | (indices >= grid.shape)).any(axis=1).mean()) if len(indices) else 0.0


def format_percentage(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.01 else "Under 1%"


def get_voxel_positions(mask: Volume) -> np.ndarray:
    """Return the LPS coordinates of the nonzero voxels of `mask`."""
    cropped = mask.crop(find_bounding_box(mask.array) or (slice(0, 0),) * 3)
    return cropped.grid.index_to_lps(np.argwhere(cropped.array))


def transform_points(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    return points @ transform[:3, :3].T + transform[:3, 3]


def _check_has_sequence(result: Result, sequence: SequenceName) -> None:
    if sequence not in result.record.sequences:
        available = ", ".join(result.record.sequences)
        raise InputError(f"This result was made without a {sequence.display_name}. Choose from {available}.")


def _compute_similarity(layer: Volume, image: Volume, transform: np.ndarray) -> float:
    moved = resample_volume(Volume(image.array, image.grid.apply_transform(transform)), layer.grid)
    return compute_gradient_similarity(layer.array.astype(np.float32), moved.astype(np.float32))
