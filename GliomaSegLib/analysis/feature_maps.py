"""Per-voxel features on a crop of the working grid, which a perceptron scores."""

import numpy as np
from scipy import ndimage

from ..core.result import Result
from ..core.sequences import SEQUENCES
from ..imaging.bounding_box import BoundingBox
from ..imaging.grid import Grid
from ..imaging.pooling import upsample_nearest
from ..imaging.resampling import resample_volume
from ..io.review_layers import LOGIT_LAYERS, dequantize_image, dequantize_logits
from .perceptron import Perceptron, evaluate_perceptron

COARSE_MM = 2
DISTANCE_LIMIT_MM = 88
COVARIANCE_FLOOR = 0.03
CHUNK_SIZE = 8192
"""The number of voxels whose features are held at once, which fit in the CPU's cache."""


class FeatureMaps:
    """Features at 1 mm (`fine`), at 2 mm (`coarse`), and of the whole crop (`constants`), whose sides are even."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.fine: list[np.ndarray] = []
        self.coarse: list[np.ndarray] = []
        self.constants: list[float] = []
        coarse_shape = tuple(size // 2 for size in shape)
        self._coarse_indices = upsample_nearest(np.arange(np.prod(coarse_shape), dtype=np.int32).reshape(coarse_shape))

    def gather_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the features, of shape (feature count, N), at the flat `indices` of the fine grid."""
        coarse_indices = self._coarse_indices.take(indices).astype(np.intp)
        maps = [(array, indices) for array in self.fine] + [(array, coarse_indices) for array in self.coarse]
        rows = np.empty((len(maps) + len(self.constants), len(indices)), np.float32)
        for row, (array, array_indices) in zip(rows, maps, strict=False):
            row[:] = array.take(array_indices)
        rows[len(maps) :] = np.array(self.constants)[:, None]
        return rows

    def compute_logits(self, perceptron: Perceptron, indices: np.ndarray) -> np.ndarray:
        """Return the logits of `perceptron`, of shape (output count, N), at the flat `indices` of the fine grid."""
        chunks = np.split(indices, range(CHUNK_SIZE, len(indices), CHUNK_SIZE))
        return np.hstack([evaluate_perceptron(perceptron, self.gather_rows(chunk)) for chunk in chunks])


def to_even_box(box: BoundingBox) -> BoundingBox:
    """Return `box` without the last index of each odd side."""
    return tuple(slice(side.start, side.stop - (side.stop - side.start) % 2) for side in box)


def crop_images(result: Result, grid: Grid) -> np.ndarray:
    """Return the four sequences in standard deviations on `grid`, a crop of the working grid. A missing one is zero."""
    images = np.zeros((len(SEQUENCES), *grid.shape), np.float32)
    for sequence in result.record.sequences:
        images[sequence.channel] = dequantize_image(resample_volume(result.layers[sequence], grid))
    return images


def crop_logits(result: Result, grid: Grid) -> np.ndarray | None:
    """Return the networks' logits of WT, TC and ET on `grid`, or None for an earlier result, which has none."""
    if not all(name in result.layers for name in LOGIT_LAYERS):
        return None
    return dequantize_logits(np.stack([resample_volume(result.layers[name], grid) for name in LOGIT_LAYERS]))


def compute_coarse_distances(mask: np.ndarray) -> np.ndarray:
    """Return the distance in mm to the coarse `mask`, up to `DISTANCE_LIMIT_MM`."""
    distances = ndimage.distance_transform_edt(~mask, COARSE_MM) if mask.any() else np.full(mask.shape, np.inf)
    return np.minimum(distances, DISTANCE_LIMIT_MM, dtype=np.float32)


def compute_weighted_mean(images: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean of each of `images`. If all `weights` are zero, they count as equal."""
    weights = weights.ravel() + np.float32(1e-12)
    return images.reshape(len(images), -1) @ weights / weights.sum()


class LinearDiscriminant:
    """Projects intensities to about 0 at their mean with `weights`, and to about 1 at `other_mean` if that is distinct.

    Attributes:
        separation: The squared Mahalanobis distance between the two means.
    """

    def __init__(self, images: np.ndarray, weights: np.ndarray, other_mean: np.ndarray) -> None:
        mean = compute_weighted_mean(images, weights)
        centred, weights = images.reshape(len(images), -1) - mean[:, None], weights.ravel() + np.float32(1e-12)
        covariance = (centred * weights) @ centred.T / weights.sum() + COVARIANCE_FLOOR * np.eye(len(images))
        direction = np.linalg.solve(covariance, other_mean - mean)
        self.separation = float(direction @ (other_mean - mean))
        self._direction = (direction / (self.separation + 0.5)).astype(np.float32)
        self._offset = self._direction @ mean

    def project_images(self, images: np.ndarray) -> np.ndarray:
        return np.clip(np.tensordot(self._direction, images, 1) - self._offset, -2, 3)
