from dataclasses import replace

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.analysis.slice_filling import fill_between_slices
from GliomaSegLib.core.labels import Label
from GliomaSegLib.imaging.overlap import compute_dice
from Testing.support.corrections import GRID, create_oblique_grid
from Testing.support.studies import create_mask_result, draw_spheres

CENTRE = (20, 22, 20)
EDEMA, CORE = (CENTRE, 17, Label.ED), (CENTRE, 12, Label.NCR)


def correct_slices(automatic, expected, axis, indices):
    """Return a result of `automatic` in which the slices `indices` along `axis` are those of `expected`."""
    labels = automatic.array.copy()
    np.moveaxis(labels, axis, 0)[indices] = np.moveaxis(expected.array, axis, 0)[indices]
    return replace(create_mask_result(automatic), labels=replace(automatic, array=labels))


def fill_labels(result):
    return fill_between_slices(result).apply_to_labels(result.labels.array)


@pytest.mark.parametrize("axis", range(3))
def test_core_is_filled_along_detected_axis(axis):
    expected = draw_spheres(GRID, EDEMA, CORE)
    result = correct_slices(
        draw_spheres(GRID, EDEMA), expected, axis, CENTRE[2 - axis] + np.array([-11, -7, -2, 3, 7, 11])
    )
    filled = fill_labels(result)
    assert compute_dice(filled == Label.NCR, expected.array == Label.NCR) > 0.95
    assert np.array_equal(filled > 0, expected.array > 0)


def test_thick_oblique_slices():
    grid = create_oblique_grid()
    expected = draw_spheres(grid, EDEMA)
    result = correct_slices(draw_spheres(grid, (CENTRE, 8, Label.ED)), expected, 0, [2, 4, 6, 8])
    assert compute_dice(fill_labels(result)[2:9] > 0, expected.array[2:9] > 0) > 0.95


def test_removed_core_becomes_edema():
    expected = draw_spheres(GRID, EDEMA)
    filled = fill_labels(correct_slices(draw_spheres(GRID, EDEMA, CORE), expected, 0, [14, 20, 26]))
    assert np.array_equal(filled[14:27], expected.array[14:27])
    assert (filled[13] == Label.NCR).any()


def test_other_lesion_and_3d_edit_are_kept():
    other_lesion, painted = ((48, 22, 20), 3, Label.ED), ((20, 22, 20), 3, Label.ET)
    result = correct_slices(draw_spheres(GRID, EDEMA, other_lesion), draw_spheres(GRID, EDEMA, CORE), 0, [14, 26])
    is_painted = draw_spheres(GRID, painted).array > 0
    result.labels.array[is_painted] = Label.ET
    filled = fill_labels(result)
    assert np.array_equal(filled == Label.ET, is_painted)
    assert np.array_equal(filled[..., 42:], result.automatic.array[..., 42:])
    assert (filled[14:27, 22, 28] == Label.NCR).all()


@pytest.mark.parametrize("indices", [[], [20], [20, 21], [4, 36]])
def test_nothing_to_fill(indices):
    result = correct_slices(draw_spheres(GRID), draw_spheres(GRID, EDEMA), 0, indices)
    with pytest.raises(InputError, match="nothing to fill"):
        fill_between_slices(result)
