from itertools import pairwise

import numpy as np
import pytest

from GliomaSegLib import InputError, apply_click, open_result
from GliomaSegLib.analysis.click_correction import preview_click
from GliomaSegLib.analysis.click_regions import EXTENTS
from GliomaSegLib.core.labels import Label
from GliomaSegLib.imaging.overlap import compute_dice
from GliomaSegLib.io.result_directory import save_result
from Testing.support.corrections import GRID, create_drawn_result, create_oblique_grid
from Testing.support.studies import draw_spheres

CENTRE, MISSED_CENTRE = (18, 22, 20), (38, 22, 20)
TUMOUR = [(CENTRE, 13, Label.ED), (CENTRE, 8, Label.ET), (CENTRE, 5, Label.NCR)]
MISSED = (MISSED_CENTRE, 9, Label.ED)


@pytest.fixture(scope="module")
def result():
    return create_drawn_result([MISSED, *TUMOUR], TUMOUR)


def compute_best_dice(result, position, label, expected):
    """Return the best Dice, over the extents, between the voxels that change and the mask `expected`."""
    preview, before = preview_click(result, position, label), result.labels.array
    return max(compute_dice(preview.get_edit(extent).apply_to_labels(before) != before, expected) for extent in EXTENTS)


@pytest.mark.parametrize(
    "options",
    [{}, {"has_logits": False}, {"sequences": ("t1", "flair")}, {"grid": create_oblique_grid()}],
    ids=["default", "release_0.1", "no_t1ce", "thick_oblique"],
)
def test_click_follows_missed_edema(options):
    result = create_drawn_result([MISSED, *TUMOUR], TUMOUR, **options)
    expected = (draw_spheres(result.labels.grid, MISSED).array > 0) & (result.labels.array == 0)
    assert compute_best_dice(result, np.add(MISSED_CENTRE, (5, 2, 0)), "ED", expected) > 0.85


def test_click_follows_cavity():
    cavity = (MISSED_CENTRE, 7, Label.CAVITY)
    result = create_drawn_result([*TUMOUR, cavity], TUMOUR)
    expected = (draw_spheres(GRID, cavity).array > 0) & (result.labels.array == 0)
    assert compute_best_dice(result, np.add(MISSED_CENTRE, (3, 0, 0)), "cavity", expected) > 0.85
    edited = apply_click(result, MISSED_CENTRE, "cavity")
    assert edited.volumes_ml == result.volumes_ml
    assert edited.segments[-1].label == Label.CAVITY
    assert apply_click(edited, MISSED_CENTRE, "remove").labels.sample_nearest(np.array([MISSED_CENTRE])) == 0


@pytest.mark.parametrize("seed", range(6))
def test_regions_are_nested_and_change_only_clicked_label(seed):
    rng = np.random.default_rng(seed)
    result = create_drawn_result([MISSED, *TUMOUR], TUMOUR, grid=create_oblique_grid() if seed % 2 else GRID)
    before = result.labels.array
    source, target = rng.permutation(4)[:2]
    index = rng.choice(np.argwhere(before == source))
    preview = preview_click(result, result.labels.grid.index_to_lps(index), Label(target))
    changes = [preview.get_edit(extent).apply_to_labels(before) != before for extent in EXTENTS]
    assert changes[0][tuple(index)]
    assert all((larger >= smaller).all() for smaller, larger in pairwise(changes))
    assert changes[-1].sum() > changes[0].sum()
    assert set(before[changes[-1]]) == {source}
    assert set(preview.get_edit(6).apply_to_labels(before)[changes[-1]]) == {target}


def test_extent_1_is_local_in_uniform_error(result):
    region = preview_click(result, MISSED_CENTRE, "ED").get_edit(1).region
    distances = np.linalg.norm(region.grid.index_to_lps(np.argwhere(region.array)) - MISSED_CENTRE, axis=1)
    assert 3 < distances.max() <= 4


def test_click_after_reopening_is_identical(result, tmp_path):
    save_result(result, tmp_path)
    edited = apply_click(open_result(tmp_path), MISSED_CENTRE, "ED", extent=2)
    assert np.array_equal(edited.labels.array, apply_click(result, MISSED_CENTRE, "ED", extent=2).labels.array)
    assert edited.edited and not result.edited


def test_click_on_own_label_changes_nothing(result):
    assert not apply_click(result, CENTRE, "NCR", extent=6).edited


@pytest.mark.parametrize(("label", "expected"), [("remove", Label.ED), ("background", Label.BACKGROUND)])
def test_removed_core(result, label, expected):
    assert apply_click(result, CENTRE, label).labels.sample_nearest(np.array([CENTRE])) == expected


def test_scribble_covers_its_line_and_spares_other_labels(result):
    line = np.linspace((28, 22, 20), (52, 22, 20), 25)
    edited = apply_click(result, line[[0, -1]], "ET", extent=1)
    expected = np.where(result.labels.sample_nearest(line) == 0, Label.ET, Label.ED)
    assert np.array_equal(edited.labels.sample_nearest(line), expected)


def test_core_label_without_t1ce_is_whole_tumour():
    result = create_drawn_result([MISSED, *TUMOUR], TUMOUR, sequences=("flair",))
    assert apply_click(result, MISSED_CENTRE, "ET").volumes_ml["WT"] > result.volumes_ml["WT"]
    assert not apply_click(result, CENTRE, "ET").edited


def test_click_on_empty_mask_and_at_corner():
    result = create_drawn_result([MISSED], [])
    assert compute_best_dice(result, MISSED_CENTRE, "ED", draw_spheres(GRID, MISSED).array > 0) > 0.85
    assert apply_click(result, (0, 0, 0), "ED", extent=1).labels.array[0, 0, 0] == Label.ED


@pytest.mark.parametrize(
    ("position", "label", "extent", "message"),
    [
        (CENTRE, "tumour", 3, "label must be"),
        (CENTRE, "WT", 3, "label must be"),
        (CENTRE, "ED", 0, "extent must be"),
        (CENTRE, "ED", 2.5, "extent must be"),
        ((1, 2), "ED", 3, "three finite coordinates"),
        ((1, 2, np.nan), "ED", 3, "three finite coordinates"),
        ("centre", "ED", 3, "three finite coordinates"),
        ((-18, -22, 20), "ED", 3, "outside the scan"),
    ],
)
def test_invalid_arguments(result, position, label, extent, message):
    with pytest.raises(InputError, match=message):
        apply_click(result, position, label, extent)
