"""Voxel-wise overlap and Hausdorff distance between a prediction and a reference."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..imaging.bounding_box import find_bounding_box
from ..imaging.overlap import compute_dice

EMPTY_PENALTY_MM = 373.13
"""BraTS 2020's HD95 if exactly one mask is empty: the diagonal of the BraTS grid."""


@dataclass(frozen=True)
class Scores:
    dice: float
    sensitivity: float
    specificity: float
    hd95_2018: float | None
    """The larger of the two directed 95th percentiles. None if a mask is empty: BraTS 2018 omitted such cases."""
    hd95_2020: float
    """The 95th percentile of both directions' distances, pooled."""


def compute_scores(prediction: np.ndarray, reference: np.ndarray, spacing: np.ndarray) -> Scores:
    """Score two boolean masks. `spacing` is in mm. The sensitivity of two empty masks is 1."""
    predicted_count, positive_count = int(np.count_nonzero(prediction)), int(np.count_nonzero(reference))
    negative_count = reference.size - positive_count
    true_positive_count = int(np.count_nonzero(prediction & reference))
    true_negative_count = negative_count - (predicted_count - true_positive_count)
    hd95_2018, hd95_2020 = None, EMPTY_PENALTY_MM if positive_count or predicted_count else 0.0
    if positive_count and predicted_count:
        distances = compute_border_distances(prediction, reference, spacing)
        hd95_2018 = max(float(np.percentile(directed_distances, 95)) for directed_distances in distances)
        hd95_2020 = float(np.percentile(np.concatenate(distances), 95))
    return Scores(
        dice=compute_dice(prediction, reference),
        sensitivity=true_positive_count / positive_count if positive_count else float(not predicted_count),
        specificity=true_negative_count / negative_count if negative_count else 1.0,
        hd95_2018=hd95_2018,
        hd95_2020=hd95_2020,
    )


def compute_border_distances(first: np.ndarray, second: np.ndarray, spacing: np.ndarray) -> list[np.ndarray]:
    """Return, for each mask, the distance in mm from each of its border voxels to the other mask's border."""
    box = find_bounding_box(first | second)
    borders = [np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box])) * spacing for mask in (first, second)]
    return [KDTree(target).query(source)[0] for source, target in (borders, borders[::-1])]
