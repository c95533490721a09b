"""The score of each voxel around a click, by the click model or by geodesic distance. Higher scores change first."""

from dataclasses import dataclass

import numpy as np

from ..imaging.geodesic import compute_geodesic_distance
from ..imaging.pooling import sum_neighbourhood
from .click_context import ClickContext
from .click_features import ClickFeatures
from .perceptron import Perceptron

LOGIT_THRESHOLDS = (0.8, -0.1, -0.9, -1.6, -2.5)
GEODESIC_RADII_MM = (7, 12, 20, 34, 60)
SMOOTHING_CENTRE_WEIGHT = 4


@dataclass(frozen=True, eq=False)
class ClickScores:
    values: np.ndarray
    """On the context's grid. The values outside `mask` have no meaning."""
    mask: np.ndarray
    thresholds: tuple[float, ...]
    """The least score of the region of each extent from 2 to 6."""


def compute_model_scores(
    context: ClickContext, perceptron: Perceptron, features: ClickFeatures | None = None
) -> ClickScores:
    """Return the smoothed logit that the target label is nearer to the truth than the source label."""
    features = features or ClickFeatures(context)
    logits, indices = np.zeros(context.grid.shape, np.float32), np.flatnonzero(features.mask)
    logits.put(indices, features.compute_logits(perceptron, indices))
    total, weights = (
        sum_neighbourhood(array, SMOOTHING_CENTRE_WEIGHT) for array in (logits, features.mask.view(np.uint8))
    )
    return ClickScores(total / np.maximum(weights, 1), features.mask, LOGIT_THRESHOLDS)


def compute_geodesic_scores(context: ClickContext) -> ClickScores:
    """Return the negative log of the geodesic distance, in which voxels that differ from the clicked ones cost more."""
    images = sum_neighbourhood(context.images) / 27
    images -= images[:, context.seeds].mean(axis=1)[:, None, None, None]
    costs = np.where(context.editable, 0.7 + 2 * np.square(images).sum(axis=0), np.float32(30))
    distances = compute_geodesic_distance(costs[None], context.seeds)[0]
    return ClickScores(-np.log1p(distances), context.editable, tuple(-np.log1p(GEODESIC_RADII_MM)))
