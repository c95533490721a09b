"""The input of the location network, which training and inference share. It needs numpy only."""

import numpy as np

from ..imaging.grid import Grid
from ..imaging.pooling import compute_block_means
from ..imaging.volume import Volume

POOLING_FACTOR = 3
"""The 1 mm layers are averaged over blocks of this side, and then interpolated onto the head frame."""
FRAME_SHAPE = (40, 48, 56)
FRAME_SPACING_MM = (4.0, 4.0, 3.0)
"""Along superior, posterior and left. The midline needs the finest spacing from left to right."""
COORDINATE_UNIT_MM = 50.0
OFFSET_UNIT_MM = 5.0
"""The unit of the output "midline offset": a voxel's signed distance from the midline, minus its left coordinate."""
INTENSITY_RANGE = (-3.0, 3.0)


def get_frame_coordinates() -> np.ndarray:
    """Return the superior, posterior and left coordinates in mm from the frame's centre: (3, *FRAME_SHAPE)."""
    axes = [(np.arange(size) - (size - 1) / 2) * step for size, step in zip(FRAME_SHAPE, FRAME_SPACING_MM, strict=True)]
    return np.stack(np.meshgrid(*axes, indexing="ij")).astype(np.float32)


def create_location_grid(working_grid: Grid, centre_lps: np.ndarray, left_normal: np.ndarray) -> Grid:
    """Return the network's grid around `centre_lps`: `working_grid`'s axes, rotated so that left is `left_normal`."""
    superior, posterior, _ = working_grid.affine[:3, :3].T
    axes, triangle = np.linalg.qr(np.column_stack([left_normal, posterior, superior]))
    affine = np.eye(4)
    affine[:3, :3] = (axes * np.sign(triangle.diagonal()))[:, ::-1] * FRAME_SPACING_MM
    affine[:3, 3] = centre_lps - affine[:3, :3] @ (np.array(FRAME_SHAPE) - 1) / 2
    return Grid(FRAME_SHAPE, affine)


def pool_volume(volume: Volume) -> Volume:
    """Return the means of blocks of `POOLING_FACTOR` voxels a side, with zero padding at the far ends."""
    array = compute_block_means(volume.array, [POOLING_FACTOR] * 3)
    to_fine = np.diag([POOLING_FACTOR] * 3 + [1.0])
    to_fine[:3, 3] = (POOLING_FACTOR - 1) / 2
    return Volume(array, Grid(array.shape, volume.grid.affine @ to_fine))
