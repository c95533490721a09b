"""Overlap between masks."""

import numpy as np


def compute_dice(prediction: np.ndarray, reference: np.ndarray) -> float:
    """Return the Dice similarity coefficient of two masks, which is 1 if both are empty."""
    total_count = np.count_nonzero(prediction) + np.count_nonzero(reference)
    return float(2 * np.count_nonzero(prediction & reference) / total_count) if total_count else 1.0
