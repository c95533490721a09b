"""Estimating how the head lies from the image alone, and a coarse brain mask with it."""

from dataclasses import dataclass

import numpy as np

from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..models import pose_cube
from ..models.activations import compute_sigmoid
from ..models.config import ModelConfig
from ..models.devices import get_backend
from ..models.pose_cube import SOURCE_SPACING_MM
from .working_grid import compute_angle_degrees, get_axes

MAX_ITERATIONS = 8
FINE_TOLERANCE = 3
COARSE_TOLERANCE = 15
"""Of an iteration's update, in degrees and in mm. A pose that ends above `COARSE_TOLERANCE` is unreliable."""
MAX_RESIDUAL_MM = 9
"""A pose is used only if a rigid transform fits the predicted coordinates to within this root mean square."""


@dataclass(frozen=True)
class Pose:
    axes: np.ndarray | None
    """The head's superior, posterior and left directions in LPS, as columns. None if the estimate is unreliable."""
    centre: np.ndarray
    """The brain's centroid in LPS."""
    brain_probability: Volume


def estimate_pose(head: Volume, tolerance: float = FINE_TOLERANCE) -> Pose:
    """Return the pose of `head`, which has `SOURCE_SPACING_MM` voxels on axes that are closest to upright.

    The estimate is repeated on a cube in the estimated pose, until the update is below `tolerance`, so that it does
    not depend on the initial pose.
    """
    backend, offsets = get_backend(ModelConfig.open()), pose_cube.get_cube_offsets()
    grid_axes = get_axes(head.grid)
    grid_centre = head.grid.get_corners().mean(axis=0)
    axes, centre = grid_axes, head.grid.index_to_lps(np.argwhere(head.array > head.array.mean()).mean(axis=0))
    for _ in range(MAX_ITERATIONS):
        to_grid = np.linalg.solve(grid_axes, np.column_stack([axes, centre - grid_centre])).astype(np.float32)
        positions = offsets @ to_grid[:, :3].T + to_grid[:, 3]
        cube = pose_cube.normalize_cube(pose_cube.sample_cube(head.array, positions))
        outputs = backend.compute_logits("pose", cube[None, None])[0]
        probability = Volume(compute_sigmoid(outputs[2]), _create_cube_grid(axes, centre))
        is_brain = probability.array > 0.5
        if is_brain.sum() < 100:
            return Pose(None, centre, probability)
        points = offsets[is_brain]
        coordinates = outputs[:2][:, is_brain].T * pose_cube.COORDINATE_UNIT_MM
        rotation, residual_mm = _fit_rotation(points, coordinates)
        shift = points.mean(axis=0)
        axes, centre = axes @ rotation, centre + axes @ shift
        update = max(compute_angle_degrees(np.eye(3), rotation), float(np.linalg.norm(shift)))
        if update < tolerance:
            break
    return Pose(axes if update < COARSE_TOLERANCE and residual_mm < MAX_RESIDUAL_MM else None, centre, probability)


def estimate_stripped_pose(image: Volume) -> Pose:
    """Return the pose of a normalized, skull-stripped `image` on a working grid."""
    array = pose_cube.restore_signal(image.array)
    to_fine = np.diag([SOURCE_SPACING_MM] * 3 + [1])
    to_fine[:3, 3] = 1
    return estimate_pose(Volume(array, Grid(array.shape, image.grid.affine @ to_fine)), COARSE_TOLERANCE)


def _fit_rotation(points: np.ndarray, coordinates: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the rotation whose first two columns best map `points` to `coordinates`, and the residual in mm."""
    points, coordinates = points - points.mean(axis=0), coordinates - coordinates.mean(axis=0)
    left, _, right = np.linalg.svd(np.linalg.lstsq(points, coordinates)[0], full_matrices=False)
    directions = left @ right
    residual_mm = float(np.sqrt(np.square(points @ directions - coordinates).mean()))
    return np.column_stack([directions, np.cross(*directions.T)]), residual_mm


def _create_cube_grid(axes: np.ndarray, centre: np.ndarray) -> Grid:
    affine = np.eye(4)
    affine[:3, :3] = axes * pose_cube.CUBE_SPACING_MM
    affine[:3, 3] = centre - affine[:3, :3].sum(axis=1) * (pose_cube.CUBE_SIDE - 1) / 2
    return Grid((pose_cube.CUBE_SIDE,) * 3, affine)
