"""The sub-voxel shape of a lesion, and the distance to its border along a ray."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import ndimage

from ..imaging.bounding_box import crop_or_pad
from ..imaging.volume import Volume

BORDER_LEVEL = 0.5
"""The value of a shape field on the lesion's border. It is higher inside."""
SMOOTHING_MM = 0.7
RAY_BLOCK_SIZE = 8


def compute_shape_field(mask: Volume, smoothing_mm: float = SMOOTHING_MM) -> Volume:
    """Return `mask` smoothed and padded, so that its level set at `BORDER_LEVEL` is free of aliasing."""
    spacing = mask.grid.spacing
    box = tuple(slice(-2, size + 2) for size in mask.grid.shape)
    array = crop_or_pad(mask.array, box).astype(np.float32)
    field = ndimage.gaussian_filter(array, smoothing_mm * max(1, spacing.min()) / spacing, mode="constant", truncate=3)
    is_preserved = np.count_nonzero(field > BORDER_LEVEL) > 0.6 * np.count_nonzero(array)  # false for a speck or sheet
    return Volume(field if is_preserved else array, mask.grid.crop(box))


def interpolate_array(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the trilinear interpolation of `array` at `indices`, whose first axis has length 3."""
    return ndimage.map_coordinates(array, indices, order=1, prefilter=False)


@dataclass(frozen=True)
class LesionShape:
    """A solid lesion, in which a ray runs to the border of the shape `field`."""

    field: Volume
    MIN_STEPS_MM: ClassVar[tuple[float, float]] = (0.5, 0.5)
    """The shortest useful step along a ray, in the coarse and in the fine rounds of the search."""

    def find_seed_voxels(self) -> np.ndarray:
        """Return the flat indices of the voxels at which the search for the diameters may start."""
        return np.flatnonzero(self.field.array > BORDER_LEVEL)

    def cast_rays(self, starts: np.ndarray, steps: np.ndarray, step_mm: float) -> np.ndarray:
        """Return the length in mm of each ray, or 0 if it starts outside.

        `starts` and `steps` are in index coordinates, of shape (3, N). Each step is `step_mm` long.
        """
        previous = interpolate_array(self.field.array, starts)
        lengths, active = np.zeros(len(previous)), np.flatnonzero(previous > BORDER_LEVEL)
        offsets, previous = np.arange(1.0, RAY_BLOCK_SIZE + 1), previous[active]
        while len(active):
            block = interpolate_array(self.field.array, starts[:, active, None] + steps[:, active, None] * offsets)
            values = np.column_stack([previous, block])
            exits = (values <= BORDER_LEVEL).argmax(axis=1)  # 0 where the ray is still inside
            rows = np.flatnonzero(exits)
            inner, outer = values[rows, exits[rows] - 1], values[rows, exits[rows]]
            lengths[active[rows]] = offsets[exits[rows] - 1] - (BORDER_LEVEL - outer) / (inner - outer)
            active, previous, offsets = active[exits == 0], block[exits == 0, -1], offsets + RAY_BLOCK_SIZE
        return lengths * step_mm
