"""A 3-D image with its geometry."""

from dataclasses import dataclass

import numpy as np

from .bounding_box import BoundingBox
from .grid import Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3-D array and its position in patient space.

    Attributes:
        array: The voxel values.
        grid: The geometry, whose `shape` is that of `array`.
        has_orientation: False if the source file has no orientation, in which case the axes of `grid` are assumed.
    """

    array: np.ndarray
    grid: Grid
    has_orientation: bool = True

    def crop(self, box: BoundingBox) -> "Volume":
        """Return the part within `box`, a tuple of three slices inside the grid. The array is a view."""
        return Volume(self.array[box], self.grid.crop(box))

    def subsample(self, spacing_mm: float) -> np.ndarray:
        """Return a view of every n-th voxel along each axis, so that they are about `spacing_mm` apart."""
        return self.array[tuple(slice(None, None, max(1, round(spacing_mm / size))) for size in self.grid.spacing)]

    def sample_nearest(self, points: np.ndarray) -> np.ndarray:
        """Sample the array by nearest neighbour.

        Args:
            points: LPS coordinates in mm, of shape (N, 3).

        Returns:
            One value for each point inside the grid. Points outside it are omitted.
        """
        indices = np.round(self.grid.lps_to_index(points)).astype(int)
        return self.array[tuple(indices[((indices >= 0) & (indices < self.grid.shape)).all(axis=1)].T)]
