"""The functions that turn logits into probabilities."""

import numpy as np


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    denominator = np.negative(logits)
    np.exp(np.minimum(denominator, 80, out=denominator), out=denominator)  # float32 overflows at 88
    denominator += 1
    return np.reciprocal(denominator, out=denominator)


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Return the softmax along the first axis."""
    scores = np.exp(logits - logits.max(axis=0))
    scores /= scores.sum(axis=0)
    return scores
