"""The scalar uncertainty of a segmentation, by which a cohort's studies are ranked for review."""

import numpy as np


def compute_uncertainty_score(uncertainty: np.ndarray, labels: np.ndarray) -> float:
    """Return the sum of the voxelwise `uncertainty`, as a fraction of itself plus the predicted `labels`' size."""
    error_count = uncertainty.sum()
    return round(float(error_count / (error_count + np.count_nonzero(labels) + 1)), 4)
