"""The head's own axes, from the shape of the brain mask alone, so that they move with the head."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .bounding_box import find_bounding_box
from .pooling import compute_block_means, sum_neighbourhood
from .volume import Volume

SAMPLE_SPACING_MM = 3
SMOOTHING_COUNT = 3
LONG_AXIS_PITCH = np.radians(20)
"""The mean angle from the brain's longest principal axis to the axial plane of the SRI24 atlas."""
MIN_SKEWNESS = 0.02
"""Below this in every direction, as in an ellipsoid, a shape defines no axes."""
MIN_AXIS_RATIO = 0.55
"""Below this ratio of the shortest to the longest principal axis, the scans cover only a slab of the brain."""


@dataclass(frozen=True)
class HeadFrame:
    centre_lps: np.ndarray
    axes: np.ndarray
    """The unit vectors toward superior, posterior and left, as columns in LPS."""


@lru_cache(maxsize=2)
def compute_head_frame(brain: Volume) -> HeadFrame:
    """Return the frame of `brain`, whose grid must be within about 25 degrees of the head's axes.

    The sagittal plane is the plane of symmetry, and the pitch follows the longest principal axis. If the shape does
    not determine an angle, the grid's is kept.
    """
    grid_axes = brain.grid.affine[:3, :3] / brain.grid.spacing
    strides = np.maximum(1, np.round(SAMPLE_SPACING_MM / brain.grid.spacing)).astype(int)
    samples = compute_block_means(brain.array != 0, strides)  # subsampling would move the axes by 0.3 degrees
    if (box := find_bounding_box(samples)) is None:
        return HeadFrame(brain.grid.get_corners().mean(axis=0), grid_axes)
    samples, steps = np.pad(samples[box], 3), brain.grid.affine[:3, :3] * strides
    indices = np.argwhere(samples)
    weights = samples[tuple(indices.T)] / samples.sum(dtype=float)
    centre_index = weights @ indices
    centre = brain.grid.index_to_lps((centre_index - 3 + [side.start for side in box]) * strides + (strides - 1) / 2)
    points = (indices - centre_index) @ steps.T
    variances, principal_axes = np.linalg.eigh((points.T * weights) @ points + np.eye(3))
    standardized = points @ principal_axes / np.sqrt(variances)
    skewness = (np.square(standardized).T * weights) @ standardized
    if np.abs(skewness).max() < MIN_SKEWNESS:
        return HeadFrame(centre, grid_axes)
    left = _fit_symmetry_normal(samples, centre_index, steps, grid_axes)
    long_axis = principal_axes[:, 2] * np.sign(principal_axes[:, 2] @ grid_axes[:, 1])
    is_whole_brain = variances[0] > MIN_AXIS_RATIO**2 * variances[2] and long_axis @ grid_axes[:, 1] > 0.5
    direction, pitch = (long_axis, LONG_AXIS_PITCH) if is_whole_brain else (grid_axes[:, 1], 0.0)
    direction = _normalize_vector(direction - (direction @ left) * left)
    posterior = np.cos(pitch) * direction + np.sin(pitch) * np.cross(left, direction)
    return HeadFrame(centre, np.column_stack([np.cross(left, posterior), posterior, left]))


def find_midsagittal_plane(brain: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Return a point and the leftward normal of the plane of symmetry of `brain`."""
    frame = compute_head_frame(brain)
    return frame.centre_lps, frame.axes[:, 2]


def _fit_symmetry_normal(mask: np.ndarray, centre_index: np.ndarray, steps: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return the normal of the plane through `centre_index` that best mirrors the surface of `mask`, by Gauss-Newton.

    `steps` holds the LPS vector of one index step along each axis of `mask`, as columns.
    """
    field = mask
    for _ in range(SMOOTHING_COUNT):
        field = sum_neighbourhood(field, 2) / 64
    surface = np.argwhere(np.abs(field - 0.5) < 0.25)[::3]
    points, to_index = (surface - centre_index) @ steps.T, np.linalg.inv(steps)
    values = _sample_quadratic_spline(field, surface.T)

    weights = np.sqrt(0.25 - np.abs(field[tuple(surface.T)] - 0.5))  # a sample enters the fit gradually

    def compute_normal(tilt: np.ndarray) -> np.ndarray:
        return _normalize_vector(axes[:, 2] + axes[:, :2] @ tilt)

    def compute_residuals(tilt: np.ndarray) -> np.ndarray:
        normal = compute_normal(tilt)
        mirrored = points - 2 * np.outer(points @ normal, normal)
        indices = to_index @ mirrored.T + centre_index[:, None]
        return weights * (_sample_quadratic_spline(field, indices) - values)

    tilt = np.zeros(2)
    for iteration in range(25):
        residuals = compute_residuals(tilt)
        if iteration % 2 == 0:
            jacobian = np.column_stack(
                [(compute_residuals(tilt + step) - residuals) / 0.01 for step in np.eye(2) / 100]
            )
        update = np.linalg.lstsq(jacobian, -residuals)[0]
        tilt = np.clip(tilt + 1.5 * update, -0.6, 0.6)  # over-relaxed, since the residuals do not vanish
        if np.abs(update).max() < 5e-4:
            break
    return compute_normal(tilt)


def _sample_quadratic_spline(field: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `field` at `indices`, of shape (3, N), blurred equally wherever they lie between its voxels.

    Linear interpolation would favour the grid's planes, and importing scipy would take longer than the whole fit.
    """
    indices = indices.clip(1, np.array(field.shape)[:, None] - 2)
    nearest = indices.round().astype(int)
    offsets = np.float32(indices - nearest)
    weights = np.stack([(offsets - 0.5) ** 2 / 2, 0.75 - offsets**2, (offsets + 0.5) ** 2 / 2], axis=1)
    neighbours = np.ravel_multi_index(tuple(np.indices((3, 3, 3))), field.shape)[..., None]
    values = field.take(neighbours + np.ravel_multi_index(tuple(nearest - 1), field.shape))
    for axis_weights in weights[::-1]:
        values = (values * axis_weights).sum(axis=-2)
    return values


def _normalize_vector(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)
