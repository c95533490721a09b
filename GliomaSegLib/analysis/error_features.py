"""The features from which the error model predicts a voxel's label. Any change invalidates `weights/errors.npz`."""

import numpy as np

from ..core.labels import LABEL_SCHEMA
from ..core.result import Result
from ..imaging.bounding_box import BoundingBox
from ..imaging.grid import Grid
from ..imaging.pooling import compute_masked_mean, downsample_mean, sum_neighbourhood, upsample_nearest
from ..imaging.resampling import resample_volume
from .feature_maps import (
    FeatureMaps,
    LinearDiscriminant,
    compute_coarse_distances,
    compute_weighted_mean,
    crop_images,
    crop_logits,
    to_even_box,
)

MARGIN_MM = 10
"""The voxels within this distance of the automatic tumour are scored."""


class ErrorFeatures(FeatureMaps):
    """The feature maps of the automatic mask on `grid`, a crop of the working grid with even sides.

    Attributes:
        labels: The automatic mask.
        logits: The networks' logits, or zeros for a result without them.
        mask: The voxels to score.
    """

    def __init__(self, result: Result, grid: Grid) -> None:
        super().__init__(grid.shape)
        self.labels = resample_volume(result.automatic, grid, nearest=True)
        images, logits = crop_images(result, grid), crop_logits(result, grid)
        self.logits = np.zeros((3, *grid.shape), np.float32) if logits is None else logits
        masks = LABEL_SCHEMA.compute_masks(self.labels)
        fractions, coarse = downsample_mean(masks), downsample_mean(images)
        is_brain = resample_volume(result.layers["brain"], grid) != 0
        distances = compute_coarse_distances(fractions[0] > 0)
        self.mask = masks[0] | is_brain & upsample_nearest(distances <= MARGIN_MM)
        self.fine += [*images, *self.logits, *masks, *sum_neighbourhood(masks.view(np.uint8))]
        self.coarse += [np.log1p(distances), *sum_neighbourhood(sum_neighbourhood(fractions))]
        self.constants += [float(logits is None), *np.log(fractions.sum(axis=(1, 2, 3)) + 10)]
        wt, tc, et = fractions
        surroundings = downsample_mean(self.mask) - wt
        smoothed_logits = compute_masked_mean(downsample_mean(self.logits), wt + surroundings, 2)
        self.coarse += list(smoothed_logits)
        for outer, inner in ((surroundings, wt - tc), (wt - tc, tc - et), (wt - et, et)):
            discriminant = LinearDiscriminant(coarse, outer**2, compute_weighted_mean(coarse, inner**2))
            projection = discriminant.project_images(coarse)
            self.fine.append(discriminant.project_images(images))
            self.coarse += [
                projection,
                compute_masked_mean(projection, outer, 2),
                compute_masked_mean(projection, inner, 2),
            ]


def find_tumour_grid(result: Result, tumour_box: BoundingBox) -> Grid:
    """Return the crop of the working grid, with even sides, around `tumour_box` of the automatic mask."""
    working_grid = result.layers["brain"].grid
    box = working_grid.find_enclosing_box(result.automatic.grid.crop(tumour_box).get_corners())
    return working_grid.crop(to_even_box(tuple(slice(side.start - MARGIN_MM, side.stop + MARGIN_MM) for side in box)))
