"""Similarity measures for aligned, normalized images."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

SLICE_COUNT = 12
SAME_SCAN_CORRELATION = 0.985
"""The `compute_detail_correlation` above which two images are one acquisition."""
MIN_ANATOMY_SIMILARITY = 0.16
"""In the training cases, aligned scans of one brain reach 0.2, and registered scans of two stay under 0.14."""


def select_shared_slices(images: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the same `SLICE_COUNT` axial slices of each image, evenly spaced where their common area is largest."""
    areas = np.logical_and.reduce([image[:, ::4, ::4] != 0 for image in images]).sum(axis=(1, 2))
    slice_indices = np.flatnonzero(areas >= 0.6 * areas.max())
    return [image[slice_indices[np.linspace(0, len(slice_indices) - 1, SLICE_COUNT).astype(int)]] for image in images]


def compute_detail_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the normalized cross-correlation of the high-pass filtered images."""
    first, second = (slices[::3] for slices in select_shared_slices([first, second]))
    interior = _compute_interior_mask(first, second, 9)
    first, second = ((image - compute_local_mean(image, 9))[interior] for image in (first, second))
    return float((first * second).sum() / (np.sqrt((first * first).sum() * (second * second).sum()) + 1e-6))


def compute_gradient_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Return the agreement of gradient orientations, ignoring their sign: 1 if all are parallel, 0 by chance."""
    first, second = (
        (slices[:, :-1:2, :-1:2] + slices[:, 1::2, :-1:2] + slices[:, :-1:2, 1::2] + slices[:, 1::2, 1::2])
        for slices in select_shared_slices([first, second])
    )
    interior = _compute_interior_mask(first, second, 9)
    if not interior.any():
        return 0.0
    orientations = []
    for image in (first, second):
        row_gradient, column_gradient = (gradient[interior] for gradient in np.gradient(image, axis=(1, 2)))
        squared_magnitude = row_gradient**2 + column_gradient**2
        orientations.append(
            (row_gradient + 1j * column_gradient) ** 2 / (squared_magnitude + 0.5 * np.median(squared_magnitude) + 1e-9)
        )
    agreement = orientations[0] * orientations[1].conj()  # its phase is twice the angle between the two gradients
    return float(agreement.real.sum() / (np.abs(agreement).sum() + 1e-9))


def group_by_similarity[Name: str](
    images: Mapping[Name, np.ndarray], min_similarity: float = MIN_ANATOMY_SIMILARITY
) -> list[set[Name]]:
    """Return the names of `images` in single-linkage clusters at `min_similarity`, largest first."""
    groups = {name: {name} for name in images}
    for first, second in combinations(images, 2):
        if first not in groups[second] and compute_gradient_similarity(images[first], images[second]) >= min_similarity:
            merged_group = groups[first] | groups[second]
            groups |= dict.fromkeys(merged_group, merged_group)
    unique_groups = {min(group): group for group in groups.values()}
    return sorted(unique_groups.values(), key=len, reverse=True)


def has_focal_hyperintensity(image: np.ndarray, baseline: np.ndarray) -> bool:
    """Return whether the local positive residuals of `image` against `baseline` clearly exceed the negative ones."""
    from scipy import ndimage

    interior = ndimage.minimum_filter((image != 0) & (baseline != 0), 7)
    if interior.sum() < 1000:
        return False
    smoothed_image, smoothed_baseline = (ndimage.gaussian_filter(array, 1) for array in (image, baseline))
    coefficients = np.polyfit(smoothed_baseline[interior][::9], smoothed_image[interior][::9], 1)
    residual = (smoothed_image - np.polyval(coefficients, smoothed_baseline)) * interior
    local_residual = residual - ndimage.uniform_filter(residual, 21)
    low_percentile, high_percentile = np.percentile(local_residual[interior], (0.1, 99.9))
    return bool(high_percentile > max(0.8, -1.6 * low_percentile))


def _compute_interior_mask(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    """Return the common foreground without its border, which is similar in any two skull-stripped brains."""
    return compute_local_mean(((first != 0) & (second != 0)).astype(np.float32), size) > 0.97


def compute_local_mean(slices: np.ndarray, size: int) -> np.ndarray:
    """Return the mean over squares of the odd `size`, with zeros beyond the border of each of `slices`."""
    rows, columns = (
        (np.abs(np.arange(length)[:, None] - np.arange(length)) <= size // 2) / np.float32(size)
        for length in slices.shape[1:]
    )
    return rows @ slices @ columns
