import numpy as np
import pytest
from matplotlib.path import Path
from scipy import ndimage

from GliomaSegLib.export.contours import trace_contours


@pytest.mark.parametrize("density", [0.3, 0.6, 0.75, 0.9, 1.0])
@pytest.mark.parametrize("seed", range(2))
def test_each_polygon_encloses_one_component(seed, density):
    mask = np.random.default_rng(seed).random((23, 31)) < density
    centres = np.argwhere(np.ones_like(mask))
    fills = [Path(polygon).contains_points(centres).reshape(mask.shape) for polygon in trace_contours(mask)]
    assert len(fills) == ndimage.label(mask)[1]
    assert np.array_equal(np.sum(fills, axis=0), mask)


def test_island_in_hole_and_area():
    distances = np.linalg.norm(np.indices((61, 61)) - 30, axis=0)
    mask = (distances < 5) | ((distances > 12) & (distances < 28))
    polygons = trace_contours(mask)
    areas = [
        abs(np.sum(rows * np.roll(columns, 1) - columns * np.roll(rows, 1))) / 2
        for rows, columns in map(np.transpose, polygons)
    ]
    assert len(polygons) == 2
    assert sum(areas) == pytest.approx(mask.sum(), rel=0.003)
