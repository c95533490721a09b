import numpy as np
import pytest

from GliomaSegLib.core.labels import LABEL_SCHEMA, Label
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.inference.fusion import assign_labels
from GliomaSegLib.models.config import Thresholds
from GliomaSegLib.postprocessing.component_filters import postprocess_regions
from Testing.support.studies import draw_spheres

GRID = Grid.create_canonical((44, 44, 70))
CENTRE = GRID.index_to_lps(np.array([22, 22, 22]))
EDEMA = (CENTRE, 18, Label.ED)


def create_probabilities(*spheres):
    return np.float32(0.01 + 0.98 * LABEL_SCHEMA.compute_masks(draw_spheres(GRID, *spheres).array))


def compute_masks(regions, fraction=0.4):
    return LABEL_SCHEMA.compute_masks(
        postprocess_regions(regions, GRID, Thresholds(ambiguous_core_fraction=fraction))[0]
    )


@pytest.mark.parametrize("core_radius", [0, 8])
def test_narrow_core_is_widened_around_itself(core_radius):
    regions = create_probabilities(EDEMA, (CENTRE, core_radius, Label.NCR))
    wt, tc, et = compute_masks(regions)
    assert tc.sum() / wt.sum() == pytest.approx(0.4, abs=0.01)
    assert np.array_equal(wt, regions[0] > 0.5)
    assert tc[regions[1] > 0.5].all()
    assert not et.any()


@pytest.mark.parametrize(
    ("sphere", "fraction"),
    [((CENTRE, 15, Label.NCR), 0.4), ((CENTRE, 4, Label.ET), 0.4), ((CENTRE, 8, Label.NCR), 0)],
    ids=["wide_core", "nodule", "model_without_fraction"],
)
def test_core_is_unchanged(sphere, fraction):
    regions = create_probabilities(EDEMA, sphere)
    assert np.array_equal(compute_masks(regions, fraction), LABEL_SCHEMA.compute_masks(assign_labels(regions)))


@pytest.mark.parametrize("uncovered_count", [22, 44])
def test_no_core_outside_t1ce(uncovered_count):
    regions = create_probabilities(EDEMA)
    regions[1:, :uncovered_count] = 0
    wt, tc, _ = compute_masks(regions)
    assert not tc[:uncovered_count].any()
    assert tc.sum() == pytest.approx(0.4 * wt[uncovered_count:].sum(), rel=0.03)


def test_core_volume_is_continuous_in_enhancement():
    fractions = []
    for length in range(5, 15):  # 80 to 224 voxels enhance
        regions = create_probabilities(EDEMA)
        regions[1:, 20:24, 20:24, 15 : 15 + length] = 0.99
        wt, tc, _ = compute_masks(regions)
        fractions.append(tc.sum() / wt.sum())
    assert (fractions[0], fractions[-1]) == pytest.approx((0.4, 0.01), abs=0.01)
    assert np.abs(np.diff(fractions)).max() < 0.07


def test_small_separate_lesion_gets_no_core():
    island = (GRID.index_to_lps(np.array([22, 22, 56])), 8, Label.ED)
    regions = create_probabilities(EDEMA, island)
    regions[1, ..., 46:] = 0.03
    assert not compute_masks(regions)[1][..., 46:].any()


@pytest.mark.parametrize("rule", ["confident", "paper"])
def test_relabelled_nodule_is_not_widened(rule):
    regions = create_probabilities(EDEMA, (CENTRE, 4, Label.ET))
    regions[2] *= 0.6
    labels, _ = postprocess_regions(regions, GRID, Thresholds(ambiguous_core_fraction=0.4), rule)
    assert np.array_equal(labels == Label.NCR.value, regions[2] > 0.5)
