import numpy as np

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.preprocessing.skull_stripping import find_brain_grid


def test_brain_grid_encloses_the_brain_with_a_margin_and_ignores_specks():
    grid, coarse_grid = Grid.create_canonical((240,) * 3), Grid.create_canonical((40,) * 3, (6.0,) * 3)
    probability = np.zeros(coarse_grid.shape, np.float32)
    assert find_brain_grid(grid, Volume(probability, coarse_grid)) is None
    probability[10:30, 10:30, 15:25] = probability[1, 1, 1] = 1
    cropped = find_brain_grid(grid, Volume(probability, coarse_grid))
    assert np.allclose(cropped.shape, (144, 144, 72), atol=4)
    assert np.allclose(cropped.get_corners().mean(axis=0), 117, atol=2)
