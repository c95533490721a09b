from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.export.figures import DIAMETERS, create_lesion_figure
from GliomaSegLib.export.slice_renderer import PANEL_PIXELS, SliceRenderer
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from Testing.support.studies import create_mask_result, draw_spheres


@pytest.fixture(scope="module", params=[0, 150])
def renderer(request):
    """A lesion at the left, front and top of a head that is rotated against its header by the parameter's degrees."""
    grid = Grid.create_canonical((60, 60, 60))
    result = create_mask_result(draw_spheres(grid, ((42, 18, 42), 8, 3)))
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_rotvec((0, 0, request.param), degrees=True).as_matrix()
    grid = grid.apply_transform(transform)
    labels = Volume(result.labels.array, grid)
    layers = {name: Volume(layer.array, grid) for name, layer in result.layers.items()}
    return SliceRenderer(replace(result, labels=labels, automatic=labels, layers=layers))


def find_pixels(image, colour):
    return np.argwhere((np.asarray(image)[:PANEL_PIXELS, :PANEL_PIXELS] == colour).all(axis=2))


@pytest.mark.parametrize(("axis", "expected_signs"), [(0, [-1, 1]), (1, [-1, 1]), (2, [-1, -1])])
def test_radiological_orientation_and_scale(renderer, axis, expected_signs):
    point = renderer.result.labels.grid.index_to_lps(np.array([42, 18, 42]))
    image = renderer.render_slice("t1ce", renderer.create_head_grid(point, axis))
    outline = find_pixels(image, renderer.key_entries[-1].colour)
    assert image.size == (PANEL_PIXELS, PANEL_PIXELS)
    assert np.sign(outline.mean(axis=0) - PANEL_PIXELS / 2).tolist() == expected_signs
    bar_pixels = np.count_nonzero(find_pixels(image, 255)[:, 0] == PANEL_PIXELS - 10)
    assert 20 * np.ptp(outline[:, 1]) / bar_pixels == pytest.approx(17, abs=1)  # the bar is 20 mm long


def test_diameters_span_the_outline(renderer):
    image = create_lesion_figure(renderer, measure_lesions(renderer.result)[0])
    lines, outline = (find_pixels(image, entry.colour) for entry in (DIAMETERS, renderer.key_entries[-1]))
    line_radius, outline_radius = (np.linalg.norm(p - outline.mean(axis=0), axis=1).max() for p in (lines, outline))
    assert line_radius == pytest.approx(outline_radius, rel=0.1)
