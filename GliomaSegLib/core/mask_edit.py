"""A change to a mask that has not been applied yet."""

from dataclasses import dataclass, replace

import numpy as np

from ..imaging.bounding_box import BoundingBox, find_bounding_box
from ..imaging.grid import Grid
from ..imaging.volume import Volume
from .labels import Label
from .result import Result


@dataclass(frozen=True, eq=False)
class MaskEdit:
    """New labels for a set of voxels.

    Attributes:
        grid: The grid of the whole mask.
        box: The part of `grid` that `mask` and `labels` cover.
        mask: The voxels that change.
        labels: Their new labels. The values outside `mask` have no meaning.
        volume_ml: The volume of `mask`.
        region: `mask` with its geometry, for display.
    """

    grid: Grid
    box: BoundingBox
    mask: np.ndarray
    labels: np.ndarray

    @classmethod
    def create(cls, grid: Grid, box: BoundingBox, mask: np.ndarray, labels: np.ndarray | Label) -> "MaskEdit":
        """Return the edit, cropped to the bounding box of `mask`, or to one voxel if `mask` is empty."""
        inner_box = find_bounding_box(mask) or (slice(0, 1),) * 3
        sides = zip(box, inner_box, strict=True)
        cropped_box = tuple(slice(outer.start + inner.start, outer.start + inner.stop) for outer, inner in sides)
        return cls(
            grid, cropped_box, mask[inner_box], np.broadcast_to(np.asarray(labels, np.uint8), mask.shape)[inner_box]
        )

    @property
    def volume_ml(self) -> float:
        return int(np.count_nonzero(self.mask)) * self.grid.voxel_ml

    @property
    def region(self) -> Volume:
        return Volume(self.mask, self.grid.crop(self.box))

    def apply_to_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return an edited copy of `labels`, an array on `grid`."""
        edited = labels.copy()
        np.copyto(edited[self.box], self.labels, where=self.mask)
        return edited

    def apply_to_result(self, result: Result) -> Result:
        """Return an edited copy of `result`."""
        return replace(result, labels=replace(result.labels, array=self.apply_to_labels(result.labels.array)))
