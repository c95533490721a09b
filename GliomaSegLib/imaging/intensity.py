"""Intensity normalization of the networks' input. Any change here invalidates trained weights."""

from typing import Any

import numpy as np

NORMALIZATION_NAME = "z-score in the brain, clipped"
"""Stored in a model directory, so that weights are never used with another normalization than in training."""
INTENSITY_LIMITS = (-6.0, 10.0)


def compute_median(values: np.ndarray) -> Any:
    """Return the upper median, in the type of `values`. Sorting is faster than `np.median` where most are equal."""
    return np.sort(values, axis=None)[values.size // 2]


def normalize_intensity(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the z-score of `image` within `mask`, clipped to `INTENSITY_LIMITS`, and zero elsewhere."""
    sample = image[::2, ::2, ::2][mask[::2, ::2, ::2]].astype(np.float32)
    # Outliers must not determine the standard deviation.
    sample = np.clip(sample, *np.percentile(sample, (0.1, 99.9)))
    result = np.subtract(image, sample.mean(), dtype=np.float32)
    result *= 1 / max(float(sample.std()), 1e-30)
    np.clip(result, *INTENSITY_LIMITS, out=result)
    result *= mask
    return result
