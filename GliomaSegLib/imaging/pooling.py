"""Box filters and pooling by array shifts, which are several times as fast as scipy's filters."""

from collections.abc import Sequence

import numpy as np


def downsample_mean(array: np.ndarray) -> np.ndarray:
    """Return the float32 mean of each 2x2x2 block of the last three axes, whose sizes must be even."""
    array = np.add(array[..., ::2, :, :], array[..., 1::2, :, :], dtype=np.float32)
    array = array[..., ::2, :] + array[..., 1::2, :]
    return (array[..., ::2] + array[..., 1::2]) / 8


def compute_block_means(array: np.ndarray, sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the float32 means of the blocks of `sizes` in the 3-D `array`, with zero padding at the far ends."""
    for axis, size in enumerate(sizes):
        source = array.swapaxes(0, axis)
        total = source[::size].astype(np.float32)
        for offset in range(1, size):
            planes = source[offset::size]
            total[: len(planes)] += planes
        array = total.swapaxes(0, axis)
    return np.ascontiguousarray(array / np.float32(np.prod(sizes)))


def upsample_nearest(array: np.ndarray) -> np.ndarray:
    """Return `array` with each voxel repeated in a 2x2x2 block."""
    return array.repeat(2, -1).repeat(2, -2).repeat(2, -3)


def sum_neighbourhood(array: np.ndarray, centre_weight: int = 1) -> np.ndarray:
    """Return `array`, zero-padded, convolved with (1, `centre_weight`, 1) along each of its last three axes."""
    for axis in (-3, -2, -1):
        source = array.swapaxes(0, axis)
        array = array * centre_weight
        total = array.swapaxes(0, axis)
        total[1:] += source[:-1]
        total[:-1] += source[1:]
    return array


def compute_masked_mean(array: np.ndarray, weights: np.ndarray, iteration_count: int) -> np.ndarray:
    """Return the mean of `array` around each voxel, with `weights`, after `iteration_count` 3x3x3 box filters."""
    total, weights = array * weights, weights.astype(np.float32)
    for _ in range(iteration_count):
        total, weights = sum_neighbourhood(total), sum_neighbourhood(weights)
    return total / np.maximum(weights, 1e-6)
