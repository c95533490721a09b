import numpy as np
import pytest

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from Testing.support.studies import permute_axes, sample_grid


@pytest.mark.parametrize("seed", range(25))
def test_canonical_orientation_ignores_axis_order(seed):
    rng = np.random.default_rng(seed)
    grid = sample_grid(rng)
    volume = Volume(rng.integers(1, 99, grid.shape), grid)
    permuted = permute_axes(volume, rng.permutation(3), tuple(np.flatnonzero(rng.random(3) < 0.5)))
    assert permuted.grid.to_canonical_orientation().matches(grid.to_canonical_orientation())
    assert np.array_equal(resample_volume(permuted, grid), volume.array)


@pytest.mark.parametrize("seed", range(25))
def test_enclosing_box_of_corners(seed):
    grid = sample_grid(np.random.default_rng(seed))
    assert grid.find_enclosing_box(grid.get_corners()) == tuple(slice(0, size) for size in grid.shape)


def test_canonical_axis_directions():
    grid = Grid((4, 5, 6), np.diag([-1.0, -2, 3, 1])).to_canonical_orientation()
    assert grid.shape == (6, 5, 4)
    assert np.array_equal(grid.affine[:3, :3], [[0, 0, 1], [0, 2, 0], [3, 0, 0]])
