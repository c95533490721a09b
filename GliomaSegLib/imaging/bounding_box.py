"""Bounding boxes of arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np

BoundingBox = tuple[slice, ...]


def find_bounding_box(mask: np.ndarray, margin: int = 0) -> BoundingBox | None:
    """Return the bounding box of the 3-D `mask`, expanded by `margin` within its shape, or None if it is empty."""
    projection = np.asarray(mask.any(axis=0))
    if not projection.any():
        return None
    profiles = (mask.any(axis=(1, 2)), projection.any(axis=1), projection.any(axis=0))
    box = tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in map(np.flatnonzero, profiles))
    return expand_bounding_box(box, margin, mask.shape)


def expand_bounding_box(box: BoundingBox, margin: int, shape: tuple[int, ...]) -> BoundingBox:
    """Return `box` expanded by `margin` voxels on each side and clipped to `shape`."""
    return tuple(
        slice(min(max(side.start - margin, 0), size), max(min(side.stop + margin, size), 0))
        for side, size in zip(box, shape, strict=True)
    )


def align_bounding_box(box: BoundingBox, multiple: int, shape: tuple[int, ...]) -> BoundingBox:
    """Return `box` expanded so that its starts and stops are multiples of `multiple`, and clipped to `shape`."""
    aligned = tuple(slice(side.start - side.start % multiple, side.stop + -side.stop % multiple) for side in box)
    return expand_bounding_box(aligned, 0, shape)


def to_relative_box(box: BoundingBox, outer_box: BoundingBox) -> BoundingBox:
    """Return `box` in the indices of an array that was cropped to `outer_box`. Stops are clipped at 0."""
    return tuple(
        slice(side.start - outer.start, max(0, side.stop - outer.start))
        for side, outer in zip(box, outer_box, strict=True)
    )


def to_spatial_index(box: Iterable[slice]) -> Any:
    """Return `box` as an index into the last axes of an array or tensor."""
    return (..., *box)


def crop_or_pad(array: np.ndarray, box: BoundingBox) -> np.ndarray:
    """Return a copy of `box` of the last three axes, zero-padded where `box` exceeds `array`."""
    result = np.zeros((*array.shape[:-3], *(side.stop - side.start for side in box)), array.dtype)
    source = expand_bounding_box(box, 0, array.shape[-3:])
    if all(side.stop > side.start for side in source):
        result[to_spatial_index(to_relative_box(source, box))] = array[to_spatial_index(source)]
    return result
