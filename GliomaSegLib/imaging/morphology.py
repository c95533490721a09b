"""Binary dilation and connected components."""

from dataclasses import dataclass

import numpy as np

from .bounding_box import BoundingBox, find_bounding_box

LESION_GAP_MM = 4
"""Connected components with a gap of at most this distance form one lesion."""


def dilate_mask(mask: np.ndarray, radius: int | np.ndarray) -> np.ndarray:
    """Return `mask` dilated by a box of `radius` voxels. For an array of numbers, that is the maximum filter.

    Shifting is several times as fast as scipy's filters, and avoids their import.
    """
    result, maximum = mask.copy(), np.bitwise_or if mask.dtype == bool else np.maximum
    for axis, axis_radius in enumerate(np.broadcast_to(radius, mask.ndim)):
        view = result.swapaxes(0, axis)
        lower, upper = view[:-1], view[1:]
        for _ in range(axis_radius):
            maximum(upper, lower, out=upper)
            maximum(lower, upper, out=lower)
    return result


def dilate_by_faces(mask: np.ndarray) -> np.ndarray:
    """Return `mask` with the voxels that share a face with it."""
    result = mask.copy()
    for axis in range(mask.ndim):
        target, source = result.swapaxes(0, axis), mask.swapaxes(0, axis)
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return result


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Return `mask` with the background that it encloses, by face connectivity."""
    import cc3d

    background = cc3d.connected_components(np.pad(~mask, 1, constant_values=True), connectivity=6)
    return np.asarray(background[1:-1, 1:-1, 1:-1] != background[0, 0, 0])


@dataclass(frozen=True)
class ConnectedComponent:
    box: BoundingBox
    mask: np.ndarray
    """Cropped to `box`."""

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.mask))

    def get_indices(self) -> np.ndarray:
        return np.argwhere(self.mask) + np.array([side.start for side in self.box])


def find_connected_components(mask: np.ndarray, dilation_radius: int | np.ndarray = 0) -> list[ConnectedComponent]:
    """Return the components, largest first. Those that touch after dilation by `dilation_radius` voxels are merged."""
    import cc3d  # Slicer does not bundle it, and its panel must open before anything is installed

    outer_box = find_bounding_box(mask, int(np.max(dilation_radius)))
    if outer_box is None:
        return []
    component_ids = cc3d.connected_components(dilate_mask(mask[outer_box], dilation_radius))
    if np.any(dilation_radius):
        component_ids *= mask[outer_box]
    components = []
    for component_id, local_box in enumerate(cc3d.statistics(component_ids)["bounding_boxes"][1:], 1):
        sides = zip(outer_box, local_box, strict=True)
        # Older releases of cc3d return uint16, which wraps around when a box is expanded.
        box = tuple(slice(outer.start + int(local.start), outer.start + int(local.stop)) for outer, local in sides)
        components.append(ConnectedComponent(box, component_ids[local_box] == component_id))
    return sorted(components, key=lambda component: -component.size)


def find_lesions(tumour: np.ndarray, spacing: np.ndarray | float = 1.0) -> list[ConnectedComponent]:
    """Return the components of the mask `tumour`, largest first, merged across gaps of up to `LESION_GAP_MM`."""
    return find_connected_components(tumour, np.round(LESION_GAP_MM / 2 / np.asarray(spacing)).astype(int))
