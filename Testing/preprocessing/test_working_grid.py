import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.models.backend import NETWORK_STRIDE
from GliomaSegLib.preprocessing.working_grid import create_head_grid
from Testing.support.studies import sample_rigid_transform

GRID = Grid.create_canonical((170, 210, 170))
CENTRE = GRID.get_corners().mean(axis=0)


def draw_brain(transform):
    """Return a cerebrum and a cerebellum after `transform`, on `GRID`."""
    affine = (np.linalg.inv(transform) @ GRID.affine)[:3].astype(np.float32)
    indices = [np.float32(index) for index in np.ogrid[tuple(map(slice, GRID.shape))]]
    coordinates = [sum(map(np.multiply, row, indices)) + row[3] for row in affine]
    mask = np.zeros(GRID.shape, bool)
    for offset, radii in (((0, 0, 8), (65, 82, 54)), ((0, 40, -35), (48, 30, 25))):
        mask |= sum(np.square((a - b) / c) for a, b, c in zip(coordinates, CENTRE + offset, radii, strict=True)) < 1
    return Volume(mask, GRID)


@pytest.mark.parametrize("seed", range(3))
def test_head_grid_moves_with_the_head(seed):
    transform = sample_rigid_transform(np.random.default_rng(seed), CENTRE, 4, 5)
    upright_grid, brain = create_head_grid(draw_brain(np.eye(4))), draw_brain(transform)
    grid = create_head_grid(brain)
    points = upright_grid.apply_transform(transform).index_to_lps(np.array([[64, 96, 48], [96, 96, 96]]))
    offsets = grid.lps_to_index(points)
    assert (offsets + 8) % NETWORK_STRIDE - 8 == pytest.approx(0, abs=0.2)
    indices = grid.lps_to_index(GRID.index_to_lps(np.argwhere(brain.array)))
    assert ((indices >= 0) & (indices <= np.array(grid.shape) - 1)).all()


def test_head_grid_ignores_implausible_frame():
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("y", 28, degrees=True).as_matrix()
    transform[:3, 3] = CENTRE - transform[:3, :3] @ CENTRE
    assert create_head_grid(draw_brain(transform)) is GRID
    assert create_head_grid(Volume(np.zeros(GRID.shape, bool), GRID)) is GRID
