"""Detecting where a scan's field of view truncates the head."""

from dataclasses import dataclass

import numpy as np

from ..imaging.grid import Grid
from ..imaging.volume import Volume

MIN_TRUNCATED_AREA_CM2 = 12
"""A scan whose last slice has a larger area is truncated. The brain stem's section is smaller."""
CAP_CM2_PER_MM = 6
MAX_CAP_RATIO = 0.7
"""A brain's own last thick slice shows up to this area per mm of thickness, and this fraction of the slice before."""


@dataclass(frozen=True)
class Coverage:
    grid: Grid
    truncated_faces: tuple[tuple[int, int], ...]
    """The axis and the slice index of each face that truncates the anatomy."""

    @classmethod
    def from_volume(cls, volume: Volume) -> "Coverage":
        """Return the coverage of `volume`, which must be cropped to its nonzero voxels."""
        grid = volume.grid
        truncated_faces = [
            (axis, end) for axis in range(3) for end in (0, grid.shape[axis] - 1) if _is_truncated(volume, axis, end)
        ]
        return cls(grid, tuple(truncated_faces))

    def is_truncated_at(self, points: np.ndarray) -> np.ndarray:
        """Return whether each of `points`, in LPS, is in a truncating slice, within 1.5 mm of its face, or beyond."""
        index = self.grid.lps_to_index(points)
        is_truncated = np.zeros(len(points), bool)
        for axis, end in self.truncated_faces:
            depth = 0.5 + (end - index[:, axis] if end else index[:, axis])
            is_truncated |= depth < max(1, 1.5 / self.grid.spacing[axis])
        return is_truncated


def _is_truncated(volume: Volume, axis: int, end: int) -> bool:
    spacing = volume.grid.spacing[axis]
    slices = np.moveaxis(volume.array, axis, 0)
    last, previous = (
        np.count_nonzero(slices[index]) * volume.grid.voxel_ml * 10 / spacing
        for index in (end, end - 1 if end else min(1, len(slices) - 1))
    )
    return bool(last > MIN_TRUNCATED_AREA_CM2 and (last > CAP_CM2_PER_MM * spacing or last > MAX_CAP_RATIO * previous))
