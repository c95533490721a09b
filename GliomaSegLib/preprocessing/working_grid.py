"""The 1 mm grid on which the networks run: along the head's own axes, and on the reference's voxels if possible."""

from collections.abc import Sequence

import numpy as np

from ..imaging.grid import Grid
from ..imaging.head_frame import compute_head_frame
from ..imaging.volume import Volume
from ..models.backend import NETWORK_STRIDE

MAX_FIELD_MM = 320
MAX_TILT_DEGREES = 10
"""A stripped brain within this angle of the scan's axes, as one in an atlas's space is, is not resampled."""
MAX_FRAME_DEGREES = 20
"""A brain's shape that differs by more from the estimated pose is incomplete, and defines no grid."""
HEAD_GRID_MARGIN = 7
"""The mask may still be extended over a lesion."""
HEAD_RADIUS_MM = 125
UPRIGHT_AXES = Grid.create_canonical((1, 1, 1)).affine[:3, :3]


def create_working_grid(grids: Sequence[Grid], spacing: float = 1.0) -> Grid:
    """Return the first grid's axes, closest to upright, over all that the other `grids` add around it."""
    return _cover_grids(grids[0].to_canonical_orientation().change_spacing(spacing), grids)


def create_posed_grid(
    grids: Sequence[Grid], axes: np.ndarray, centre: np.ndarray, max_tilt_degrees: float = MAX_TILT_DEGREES
) -> Grid | None:
    """Return a grid along the head's `axes` around `centre`, or None if `create_working_grid` is near enough.

    If the first grid's axes, in any order, are within `max_tilt_degrees` of `axes`, its voxel lattice is kept.
    """
    to_head = np.eye(4)
    to_head[:3, :3] = UPRIGHT_AXES @ np.linalg.inv(axes)
    nearest = grids[0].apply_transform(to_head).to_canonical_orientation().apply_transform(np.linalg.inv(to_head))
    if compute_angle_degrees(get_axes(nearest), axes) <= max_tilt_degrees:
        is_unchanged = np.allclose(get_axes(nearest), get_axes(grids[0].to_canonical_orientation()), atol=1e-3)
        return None if is_unchanged else _cover_grids(nearest.change_spacing(1.0), grids)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes, centre
    grid = Grid((1, 1, 1), affine)
    box = grid.find_enclosing_box(np.concatenate([other.get_corners() for other in grids]))
    return grid.crop(tuple(slice(max(side.start, -HEAD_RADIUS_MM), min(side.stop, HEAD_RADIUS_MM)) for side in box))


def create_head_grid(brain: Volume) -> Grid:
    """Return the grid around the upright mask `brain` that moves with the head, to a fraction of a voxel.

    A UNet's output changes with its input's offset from the network's stride. So the grid starts a multiple of the
    stride from the brain's centroid, and the same head in another pose gives nearly the same input.
    """
    indices, frame, affine = np.argwhere(brain.array[::2, ::2, ::2]) * 2, compute_head_frame(brain), np.eye(4)
    if not len(indices) or compute_angle_degrees(frame.axes, get_axes(brain.grid)) > MAX_FRAME_DEGREES:
        return brain.grid
    affine[:3, :3], affine[:3, 3] = frame.axes, frame.centre_lps
    grid = Grid((1, 1, 1), affine)
    box = grid.find_enclosing_box(brain.grid.index_to_lps(indices))
    starts = ((side.start - HEAD_GRID_MARGIN) // NETWORK_STRIDE * NETWORK_STRIDE for side in box)
    return grid.crop(tuple(slice(start, side.stop + HEAD_GRID_MARGIN) for start, side in zip(starts, box, strict=True)))


def get_axes(grid: Grid) -> np.ndarray:
    """Return the unit vectors of the array's axes in LPS, as columns."""
    return grid.affine[:3, :3] / grid.spacing


def compute_angle_degrees(first_axes: np.ndarray, second_axes: np.ndarray) -> float:
    """Return the angle of the rotation between two sets of axes."""
    return float(np.degrees(np.arccos(np.clip((np.trace(first_axes.T @ second_axes) - 1) / 2, -1, 1))))


def _cover_grids(grid: Grid, grids: Sequence[Grid]) -> Grid:
    box = grid.find_enclosing_box(np.concatenate([other.get_corners() for other in grids]))
    own_box = grid.find_enclosing_box(grids[0].get_corners())
    limit = int(MAX_FIELD_MM / grid.spacing[0].round(3))
    margins = [max(0, limit - (side.stop - side.start)) // 2 for side in own_box]
    sides = zip(box, own_box, margins, strict=True)
    return grid.crop(tuple(slice(max(a.start, b.start - n), min(a.stop, b.stop + n)) for a, b, n in sides))
