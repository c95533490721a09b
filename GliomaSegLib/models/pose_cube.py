"""The input and output of the pose network: a small UNet that regresses each voxel's canonical coordinates."""

from itertools import product

import numpy as np

SOURCE_SPACING_MM = 3.0
CUBE_SPACING_MM = 6.0
CUBE_SIDE = 40
COORDINATE_UNIT_MM = 50.0
"""The unit of the network's superior and posterior outputs. Left is not an output: a head is nearly symmetric."""


def get_cube_offsets(side: int = CUBE_SIDE) -> np.ndarray:
    """Return each voxel's offset from the centre of the network's input, in mm, with shape (z, y, x, 3)."""
    axis = (np.arange(side, dtype=np.float32) - (side - 1) / 2) * CUBE_SPACING_MM
    return np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1)


def sample_cube(image: np.ndarray, positions_mm: np.ndarray) -> np.ndarray:
    """Return `image`, at `SOURCE_SPACING_MM`, averaged around `positions_mm` from the centre of its array."""
    smoothed = np.pad(image.astype(np.float32) / 8, 2)
    smoothed = smoothed[:-1] + smoothed[1:]
    smoothed = smoothed[:, :-1] + smoothed[:, 1:]
    smoothed = smoothed[:, :, :-1] + smoothed[:, :, 1:]
    # Trilinear interpolation. The outermost planes of `smoothed` are zero, so positions beyond them are clipped.
    first_index, weights = np.zeros(positions_mm.shape[:-1], np.intp), []
    for coordinates, size in zip(np.moveaxis(positions_mm, -1, 0), smoothed.shape, strict=True):
        index = np.clip(coordinates / SOURCE_SPACING_MM + (size - 1) / 2, 0, size - 1)
        lower = np.minimum(np.floor(index), size - 2)
        first_index = first_index * size + lower.astype(np.intp)
        weights.append((1 - (index - lower), index - lower))
    cube = np.zeros(first_index.shape, np.float32)
    for z, y, x in product((0, 1), repeat=3):
        values = smoothed.ravel()[np.ravel_multi_index((z, y, x), smoothed.shape) :].take(first_index)
        cube += values * weights[0][z] * weights[1][y] * weights[2][x]
    return cube


def normalize_cube(cube: np.ndarray) -> np.ndarray:
    """Scale `cube` so that the mean of its foreground is 1."""
    cube = cube.clip(min=0)
    foreground = cube[cube > cube.mean()]
    return (cube * (foreground.size / (foreground.sum() + 1e-20))).clip(max=3)


def restore_signal(normalized: np.ndarray) -> np.ndarray:
    """Return a normalized, skull-stripped 1 mm image at `SOURCE_SPACING_MM`, with brain brighter than background."""
    step = int(SOURCE_SPACING_MM)
    image = normalized[1::step, 1::step, 1::step].astype(np.float32)
    return np.maximum(image + 3, 0.3) * (image != 0)
