import json
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.analysis.followup.alignment import VoxelChange, compute_change_map
from GliomaSegLib.analysis.followup.assessment import assess_visits
from GliomaSegLib.analysis.followup.changes import Change, Criterion, compute_change, find_size_criteria
from GliomaSegLib.analysis.followup.tables import create_comparison_rows, format_percent
from GliomaSegLib.analysis.lesion_measurer import create_anchor
from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.core.diameters import LesionKind, Plane
from GliomaSegLib.core.labels import Label, Region
from GliomaSegLib.core.options import Options
from GliomaSegLib.core.sequences import SEQUENCES, SequenceName
from GliomaSegLib.imaging.resampling import resample_volume
from GliomaSegLib.imaging.volume import Volume
from Testing.support.lesions import CENTRE, GRID, draw_labels, draw_result, replace_record, transform_result
from Testing.support.studies import sample_rigid_transform

ET, ED, NCR = Label.ET, Label.ED, Label.NCR
LEFT, RIGHT, FRONT = (68.2, 47.4, 31.1), (26.2, 47.4, 31.1), (47.3, 18.2, 31.4)
WIDE_EDEMA = (CENTRE, (80, 40, 36), ED)


def follow_shapes(*visits, **keywords):
    return assess_visits([draw_result(*shapes) for shapes in visits], **keywords).timepoints


def list_criteria(timepoint):
    return [threshold.criterion for threshold in timepoint.thresholds]


def get_percent(timepoint):
    return timepoint.changes["sum_of_products"].from_baseline_percent


def test_new_nodule_inside_old_edema():
    before, after = follow_shapes([WIDE_EDEMA, (LEFT, 20, ET)], [WIDE_EDEMA, (LEFT, 20, ET), (RIGHT, 17, ET)])
    assert (before.new_lesion_count, after.new_lesion_count) == (0, 1)
    assert after.sum_of_products_mm2 - before.sum_of_products_mm2 == pytest.approx(17**2, rel=0.04)
    assert Criterion.NEW_MEASURABLE_LESION in list_criteria(after)


def test_unchanged_nodules_whose_edema_merges():
    nodules = [(LEFT, 15, ET), (RIGHT, 15, ET)]
    _, after = follow_shapes([(LEFT, 24, ED), (RIGHT, 24, ED), *nodules], [WIDE_EDEMA, *nodules])
    assert (get_percent(after), after.new_lesion_count, after.thresholds) == (0, 0, [])


def test_non_enhancing_target_that_joins_edema_has_not_grown():
    shapes = [((62, 47, 31), 34, ED), ((62, 47, 31), 15, ET), ((28, 47, 31), 20, ED)]
    _, after = follow_shapes(shapes, [((42, 47, 31), (20, 5, 5), ED), *shapes])
    assert after.changes["non-enhancing_products"].from_baseline_percent == pytest.approx(0, abs=20)


def test_target_is_followed_below_10_mm():
    _, after = follow_shapes([(LEFT, 11.5, ET)], [(LEFT, 9.5, ET)])
    assert get_percent(after) == pytest.approx(-32, abs=3)


@pytest.mark.parametrize(("diameter_mm", "expected"), [(11, []), (15, [Criterion.NON_TARGET_GROWTH])])
def test_non_target_stays_out_of_the_sum(diameter_mm, expected):
    _, after = follow_shapes([(LEFT, 20, ET), (RIGHT, 9, ET)], [(LEFT, 20, ET), (RIGHT, diameter_mm, ET)])
    assert (get_percent(after), after.new_lesion_count, list_criteria(after)) == (0, 0, expected)


def test_non_target_ring_whose_wall_passes_10_mm_has_not_grown():
    ring = (RIGHT, 36, ET)
    before, after = follow_shapes(*([(LEFT, 14, ET), ring, (RIGHT, size, NCR)] for size in (19, 16)))
    assert (before.lesions[0].measurable, after.lesions[0].measurable, after.thresholds) == (False, True, [])


def test_growing_island_of_edema_meets_no_threshold():
    _, after = follow_shapes(*([WIDE_EDEMA, (LEFT, 20, ET), ((47, 12, 31), size, ED)] for size in (11, 14)))
    assert (after.lesions[1].measurable, after.thresholds) == (True, [])


def test_thinning_ring_is_never_measurable():
    timepoints = follow_shapes(*([(CENTRE, 40, ET), (CENTRE, 40 - 2 * wall_mm, NCR)] for wall_mm in (6, 5)))
    assert [(visit.sum_of_products_mm2, visit.lesions[0].measurable) for visit in timepoints] == [(0, False)] * 2
    assert timepoints[1].changes["ET"].from_baseline_percent == pytest.approx(-12, abs=1)


def test_growing_ring_without_a_nodule_is_explained():
    before, after = follow_shapes(*([(CENTRE, size, ET), (CENTRE, size - 10, NCR)] for size in (28, 38)))
    assert (after.thresholds, after.sum_of_products_mm2) == ([], 0)
    assert "has no nodule of 10 mm" in before.notes[0]
    assert "enhancing tumour has grown from 8.4 to 17.2 mL" in after.notes[0]


def test_new_nodule_on_a_large_ring_is_growth():
    ring = [(CENTRE, 40, ET), (CENTRE, 32, NCR)]
    _, after = follow_shapes(ring, [*ring, (CENTRE + np.array([17, 0, 0]), 15, ET)])
    assert after.changes["ET"].from_baseline_percent < 10
    assert list_criteria(after) == [Criterion.NON_TARGET_GROWTH]


def test_products_of_a_target_that_turns_necrotic_are_noted():
    rings = ([(CENTRE, 28, ET), (CENTRE, 28 - 2 * wall_mm, NCR)] for wall_mm in (3, 5))
    _, necrotic, thickened = follow_shapes([(CENTRE, 24, ET)], *rings)
    assert "need not be shrinkage" in necrotic.notes[0]
    assert "no lesion in it is measurable" in thickened.notes[0]


def test_regrowth_in_the_baseline_extent_of_a_target_is_no_new_lesion():
    remnant = ((30, 47, 31), 12, ET)
    *_, last = follow_shapes([(CENTRE, (50, 16, 14), ET)], [remnant], [remnant, ((62, 47, 31), 12, ET)])
    assert (last.new_lesion_count, len(last.lesions), len(last.lesions[0].pairs)) == (0, 1, 2)
    assert Criterion.PRODUCTS_UP_25 in list_criteria(last)


def test_new_non_enhancing_lesion_with_a_small_focus_is_measured_whole():
    _, after = follow_shapes([(LEFT, 20, ED)], [(LEFT, 20, ED), (RIGHT, 26, ED), (RIGHT, 4, ET)])
    assert after.sum_of_products_mm2 == pytest.approx(20**2 + 26**2, rel=0.04)
    assert Criterion.NEW_MEASURABLE_LESION in list_criteria(after)


def test_nadir_rates_disappearance_and_reappearance():
    dates = [date(2026, 1, 1), date(2026, 3, 2), None, date(2026, 7, 1), date(2026, 9, 1)]
    visits = follow_shapes(*([(LEFT, size, ET)] * bool(size) for size in (24, 12, 15, 0, 12)), dates=dates)
    assert [visit.day for visit in visits] == [0, 60, None, 181, 243]
    assert [list_criteria(visit) for visit in visits[1:]] == [
        ["products_down_50", "volume_down_65"],
        ["products_up_25", "volume_up_40", "products_down_50", "volume_down_65"],
        ["disappearance", "products_down_50", "volume_down_65"],
        ["reappearance", "products_down_50", "volume_down_65"],
    ]
    volume = visits[1].changes["ET"]
    assert (volume.per_month, volume.doubling_days) == pytest.approx((-3.21, -20), rel=0.03)
    assert visits[2].changes["ET"].per_month is None
    assert "2026" not in json.dumps([visit.to_json() for visit in visits])


def test_new_lesion_enters_the_sum_once_measurable_and_is_counted_once():
    visits = follow_shapes(*([(LEFT, 14, ET)] + [(RIGHT, size, ET)] * bool(size) for size in (0, 6, 12, 8)))
    assert [visit.new_lesion_count for visit in visits] == [0, 1, 0, 0]
    assert [visit.sum_of_products_mm2 for visit in visits] == pytest.approx([196, 196, 340, 260], rel=0.05)
    assert ["new_measurable_lesion" in list_criteria(visit) for visit in visits] == [False, False, True, False]


def test_merged_targets_are_measured_once_and_regain_their_identity():
    apart = [((38, 47, 31), 14, ET), ((57, 47, 31), 12, ET)]
    merged = [*apart, ((47, 47, 31), (12, 4, 4), ET)]
    before, during, after = follow_shapes(apart, merged, apart, targets=[1])
    assert [lesion.merged_with for lesion in during.lesions] == [[2], [1]]
    assert during.sum_of_products_mm2 == during.lesions[0].product_mm2
    assert [lesion.volume_ml for lesion in after.lesions] == [lesion.volume_ml for lesion in before.lesions]
    assert (get_percent(after), during.new_lesion_count, after.new_lesion_count) == (0, 0, 0)


def test_parts_of_a_split_target_are_summed():
    _, after = follow_shapes([(CENTRE, (50, 20, 16), ET)], [((35, 47, 31), 14, ET), ((60, 47, 31), 12, ET)])
    assert (after.new_lesion_count, len(after.lesions[0].pairs)) == (0, 2)
    assert after.sum_of_products_mm2 == pytest.approx(14**2 + 12**2, rel=0.05)


def test_later_visits_keep_the_plane():
    _, after = follow_shapes([(CENTRE, (24, 12, 20), ET)], [(CENTRE, (24, 30, 20), ET)])
    assert after.lesions[0].diameters.plane is Plane.CORONAL
    assert get_percent(after) == pytest.approx(0, abs=5)


def test_rise_of_the_products_alone_is_noted():
    _, after = follow_shapes([(CENTRE, (20, 20, 18), ET)], [(CENTRE, (24, 24, 13), ET)])
    assert list_criteria(after) == ["products_up_25"]
    assert "Check the diameters" in after.notes[0]


@pytest.mark.parametrize("degrees", [12, 90])
def test_moved_head_is_unchanged(degrees):
    shapes = [(LEFT, (30, 22, 14), ET), (RIGHT, 6, ET)]
    before, transform = draw_result(*shapes), sample_rigid_transform(np.random.default_rng(1), CENTRE, degrees)
    moved = transform_result(before, transform)
    grid = GRID.apply_transform(sample_rigid_transform(np.random.default_rng(2), CENTRE, 10, max_shift_mm=1))
    scan = moved.layers["t1ce"].crop((slice(1, 32), slice(0, 48), slice(0, 48)))
    after = transform_result(draw_result(*shapes, grid=grid), transform)
    _, visit = assess_visits([before, replace(after, layers={**after.layers, "t1ce": scan})]).timepoints
    assert visit.to_baseline @ transform == pytest.approx(np.eye(4), abs=0.7)
    assert (get_percent(visit), visit.new_lesion_count) == (pytest.approx(0, abs=3), 0)


@pytest.mark.parametrize(
    ("keywords", "expected_regions", "expected_word"),
    [
        ({"sequences": SEQUENCES[:3]}, {"ET", "TC", "NCR"}, "no FLAIR"),
        ({"sequences": [SequenceName.T1, SequenceName.T2, SequenceName.FLAIR]}, set(), "no T1ce"),
        ({"model": "other"}, set(), "different models"),
        ({"at_least": [Region.WT, Region.ED]}, {"ET", "TC", "NCR"}, "end of the scans"),
    ],
)
def test_no_change_is_given_for_what_is_not_comparable(keywords, expected_regions, expected_word):
    later = draw_result((LEFT, 30, ED), (LEFT, 20, ET), (RIGHT, 12, ED), **keywords)
    followup = assess_visits([draw_result((LEFT, 24, ED), (LEFT, 12, ET)), later])
    visit, rows = followup.timepoints[1], create_comparison_rows(followup)
    assert {row["name"] for row in rows[:5] if row["difference"] is not None} == expected_regions
    assert (get_percent(visit) is not None) == bool(visit.thresholds) == bool(expected_regions)
    assert visit.new_lesion_count == {"no FLAIR": 0, "end of the scans": 1}.get(expected_word)
    assert expected_word in " ".join(visit.notes)


def test_visits_without_t1ce_follow_the_whole_tumour():
    results = [draw_result((LEFT, size, ED), sequences=[SequenceName.FLAIR]) for size in (20, 16)]
    visit = assess_visits(results).timepoints[1]
    assert list_criteria(visit) == ["products_down_25", "volume_down_40"]
    assert visit.lesions[0].to_json()["measurability"] == measure_lesions(results[1])[0].measurability


def test_nadir_skips_a_visit_of_another_method():
    first, second, third = (draw_result((LEFT, size, ET)) for size in (20, 11, 20))
    second = replace_record(second, provenance=replace(second.record.provenance, options=Options(method="fast")))
    last = assess_visits([first, second, third]).timepoints[2]
    assert (last.changes["sum_of_products"].nadir_visit, last.thresholds) == (1, [])


def test_readers_targets_and_pairs_are_used():
    result = draw_result((LEFT, 20, ET), (RIGHT, 12, ET))
    small = measure_lesions(result)[1]
    anchor = create_anchor(small.measured_mask, small.kind)
    pair = replace(small.diameters, longest_lps=[[19, 47, 31], [33, 47, 31]])
    edits = {"target_lesions": [anchor]}, {"drawn_diameters": [pair]}, {"unmeasured_lesions": [anchor]}
    visits = assess_visits([replace_record(result, **edit) for edit in edits]).timepoints
    expected = [small.diameters.product_mm2, pair.product_mm2, None]
    assert [visit.sum_of_products_mm2 for visit in visits] == pytest.approx(expected, abs=0.1)
    assert "set by the reader at visit 2 and computed at visit 1" in visits[1].notes[0]
    assert "Lesion 2 has no diameters" in visits[2].notes[0]


@pytest.mark.parametrize(
    ("create_second", "keywords", "message"),
    [
        (lambda: replace_record(draw_result(), reviewed_mask=None), {}, "visit 2 is not marked as reviewed"),
        (partial(draw_result, seed=1), {}, "same brain"),
        (draw_result, {"dates": [date(2026, 2, 1), date(2026, 1, 1)]}, "visit 2 comes before visit 1"),
        (draw_result, {"dates": [date(2026, 2, 1)]}, "2 visits but 1 dates"),
        (draw_result, {"targets": [1]}, "Target 1 is no lesion"),
    ],
)
def test_refusals(create_second, keywords, message):
    with pytest.raises(InputError, match=message):
        assess_visits([draw_result(), create_second()], **keywords)


@pytest.mark.parametrize("seed", range(6))
def test_thresholds_of_drawn_lesions(seed):
    rng, label = np.random.default_rng(seed), (ET, ED)[seed % 2]
    sizes = 20 * np.array([1, *rng.choice([0.6, 0.8, 0.92, 1.25], 2)])
    visits = follow_shapes(*([(CENTRE + rng.uniform(-1, 1, 3), size, label)] for size in sizes))
    for index in (1, 2):
        from_nadir, from_baseline = sizes[index] / sizes[:index].min(), sizes[index] / sizes[0]
        expected = {
            "products_up_25": from_nadir**2 >= 1.25,
            "volume_up_40": from_nadir**3 >= 1.4,
            "products_down_50": from_baseline**2 <= 0.5,
            "volume_down_65": from_baseline**3 <= 0.35,
            "products_down_25": label == ED and 0.5 < from_baseline**2 <= 0.75,
            "volume_down_40": label == ED and 0.35 < from_baseline**3 <= 0.6,
        }
        assert list_criteria(visits[index]) == [criterion for criterion, is_met in expected.items() if is_met]


@pytest.mark.parametrize(
    ("products", "volume", "expected"),
    [
        (125, 140, ["products_up_25", "volume_up_40"]),
        (124.9, 139.9, []),
        (75.1, 60.1, []),
        (75, 60, ["products_down_25", "volume_down_40"]),
        (50.1, 35.1, ["products_down_25", "volume_down_40"]),
        (50, 35, ["products_down_50", "volume_down_65"]),
    ],
)
def test_thresholds_at_their_limits(products, volume, expected):
    changes = (compute_change([100, value], [None, None], [0]) for value in (products, volume))
    assert find_size_criteria(*changes, LesionKind.NON_ENHANCING) == expected


@pytest.mark.parametrize("seed", range(20))
def test_nadir_is_the_smallest_comparable_earlier_value(seed):
    rng = np.random.default_rng(seed)
    values, comparable = rng.integers(1, 9, 7).tolist(), np.flatnonzero(rng.random(6) < 0.4).tolist()
    change = compute_change(values, [None] * 7, comparable)
    if not comparable:
        assert change == Change(values[-1])
        return
    assert change.nadir == values[change.nadir_visit - 1] == min(values[index] for index in comparable)
    assert change.from_nadir_percent == pytest.approx(100 * (values[-1] / change.nadir - 1), abs=0.051)
    assert (change.from_baseline is not None) == (0 in comparable)


def test_change_map_marks_growth_and_shrinkage():
    earlier, later = draw_labels((LEFT, 20, ET), (RIGHT, 10, ET)), draw_labels((LEFT, 12, ET), (FRONT, 10, ET))
    transform = sample_rigid_transform(np.random.default_rng(0), CENTRE)
    moved = Volume(earlier.array, GRID.apply_transform(transform))
    changes = resample_volume(compute_change_map(moved, later, np.linalg.inv(transform), Region.ET), GRID)
    assert np.array_equal(changes == VoxelChange.GROWTH, (later.array > 0) & (earlier.array == 0))
    assert np.array_equal(changes == VoxelChange.SHRINKAGE, (later.array == 0) & (earlier.array > 0))


def test_change_that_rounds_to_zero_has_no_sign():
    assert list(map(format_percent, (-0.04, 0.04, 0.06, -10.0))) == ["0.0%", "0.0%", "+0.1%", "-10.0%"]
