"""Evaluation of the multilayer perceptrons that score single voxels."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
Perceptron = Sequence[np.ndarray]
"""One matrix for each layer, of shape (output count, input count + 1). The last column is the bias."""


@cache
def load_perceptron(name: str) -> Perceptron:
    with np.load(WEIGHTS_DIRECTORY / f"{name}.npz") as archive:
        return list(archive.values())


def evaluate_perceptron(perceptron: Perceptron, features: np.ndarray) -> np.ndarray:
    """Return the logits, of shape (output count, N), for `features` of shape (input count, N)."""
    for index, matrix in enumerate(perceptron):
        features = matrix[:, :-1] @ (np.maximum(features, 0, out=features) if index else features)
        features += matrix[:, -1:]
    return features
