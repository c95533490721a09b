"""Filling between corrected slices, by shape-based interpolation."""

from itertools import pairwise

import numpy as np
from scipy import ndimage

from ..core.labels import Label
from ..core.mask_edit import MaskEdit
from ..core.result import Result
from ..imaging.bounding_box import find_bounding_box
from ..utils.errors import InputError
from .nesting import NESTING_DEPTHS

MAX_GAP_MM = 25
"""Corrected slices that lie farther apart are independent corrections."""
MIN_CORRECTED_MM2 = 10
MIN_THIN_FRACTION = 0.4
"""In a corrected slice, at least this fraction of the changed voxels belongs to changes under three slices thick."""
MIN_TOLERANCE_MM = 4
MARGIN_VOXELS = 24


def fill_between_slices(result: Result, baseline: np.ndarray | None = None, axis: int | None = None) -> MaskEdit:
    """Return the edit that carries the corrections of single slices over to the slices between them.

    The outline of each nested region is interpolated, near the corrections only. No edited voxel changes.

    Args:
        result: The result with the corrected slices.
        baseline: The label array before the slices were corrected. The default is the automatic mask.
        axis: The array axis across the slices. By default it is detected.

    Raises:
        InputError: If no two corrected slices have a gap of at most `MAX_GAP_MM` between them.
    """
    labels, grid = result.labels.array, result.labels.grid
    before = result.automatic.array if baseline is None else baseline
    box = find_bounding_box(labels != before, MARGIN_VOXELS) or (slice(0, 1),) * 3
    changed = labels[box] != before[box]
    if axis is None:
        axis = max(range(3), key=lambda index: np.count_nonzero(_find_thin_changes(np.moveaxis(changed, index, 0))))
    slice_mm, pixel_mm = grid.spacing[axis], np.delete(grid.spacing, axis)
    indices = _find_corrected_slices(np.moveaxis(changed, axis, 0), pixel_mm)
    gaps = [(first, last) for first, last in pairwise(indices) if 1 < last - first <= max(MAX_GAP_MM / slice_mm, 3)]
    if not gaps:
        raise InputError(
            f"There is nothing to fill. Correct two or more slices of one view, at most {MAX_GAP_MM} mm apart, "
            "and leave the slices between them as they are."
        )
    depths, old_depths = (np.moveaxis(NESTING_DEPTHS[array[box]], axis, 0) for array in (labels, before))
    for first, last in gaps:
        tolerance_mm = max(MIN_TOLERANCE_MM, (last - first) * slice_mm)
        _fill_gap(depths[first : last + 1], old_depths[[first, last]], pixel_mm, tolerance_mm)
    labels_by_depth = np.array(sorted(Label, key=lambda label: NESTING_DEPTHS[label]), np.uint8)
    filled = labels_by_depth[np.moveaxis(depths, 0, axis)]
    is_edited = changed | (labels[box] != result.automatic.array[box])
    return MaskEdit.create(grid, box, (filled != labels[box]) & ~is_edited, filled)


def _find_thin_changes(changed: np.ndarray) -> np.ndarray:
    """Return the part of `changed` that is under three voxels thick along the first axis."""
    return changed & ~ndimage.binary_opening(changed, np.ones((3, 1, 1), bool))


def _find_corrected_slices(changed: np.ndarray, pixel_mm: np.ndarray) -> list[int]:
    """Return the indices of the slices that were edited singly, as opposed to those that a 3-D edit crosses."""
    thin_counts = _find_thin_changes(changed).sum(axis=(1, 2))
    is_large = thin_counts * pixel_mm.prod() >= MIN_CORRECTED_MM2
    return np.flatnonzero(is_large & (thin_counts >= MIN_THIN_FRACTION * changed.sum(axis=(1, 2)))).tolist()


def _fill_gap(depths: np.ndarray, old_end_depths: np.ndarray, pixel_mm: np.ndarray, tolerance_mm: float) -> None:
    """Interpolate the nesting `depths`, in place, between their first and last slice, which were `old_end_depths`."""
    between, weights = depths[1:-1], np.linspace(0, 1, len(depths))[1:-1, None, None]
    end_depths = depths[[0, -1]]
    for depth in range(1, int(NESTING_DEPTHS.max()) + 1):
        masks, old_masks = end_depths >= depth, old_end_depths >= depth
        if np.array_equal(masks, old_masks):
            continue
        first, last = _compute_signed_distances(masks, pixel_mm)
        is_inside = (1 - weights) * first + weights * last > 0
        is_near_added, is_near_removed = (
            _compute_distances(change.any(axis=0), pixel_mm) <= tolerance_mm
            for change in (masks & ~old_masks, old_masks & ~masks)
        )
        between[is_inside & is_near_added & (between < depth)] = depth
        between[~is_inside & is_near_removed & (between >= depth)] = depth - 1


def _compute_distances(mask: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """Return the distance in mm to `mask`, which is infinite if `mask` is empty."""
    return ndimage.distance_transform_edt(~mask, pixel_mm) if mask.any() else np.full(mask.shape, np.inf)


def _compute_signed_distances(masks: np.ndarray, pixel_mm: np.ndarray) -> list[np.ndarray]:
    """Return the signed distances, positive inside, of two `masks`. A shape tapers to a point toward an empty one."""
    distances = [
        np.clip(_compute_distances(~mask, pixel_mm) - _compute_distances(mask, pixel_mm), -1e3, 1e3) for mask in masks
    ]
    for index, other in enumerate(distances[::-1]):
        if not masks[index].any() and masks.any():
            distances[index] = other - other.max()
    return distances
