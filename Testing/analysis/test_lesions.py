from dataclasses import replace

import numpy as np
import pytest

from GliomaSegLib.analysis.lesions import LESION_COLUMNS, measure_lesions, sum_target_products
from GliomaSegLib.core.labels import Label, Region
from GliomaSegLib.core.sequences import SequenceName
from Testing.support.lesions import CENTRE, draw_labels, draw_result, replace_record, transform_result
from Testing.support.studies import sample_rigid_transform

EDEMA = (CENTRE, (84, 50, 44), Label.ED)
LEFT, RIGHT = (70, 47, 31), (25, 47, 31)


def test_volumes_side_and_extent_in_tilted_head():
    result = draw_result(
        ((74, 40, 30), 24, Label.ED), ((74, 40, 30), (12, 18, 14), Label.ET),
        ((47, 75, 30), 18, Label.ED), ((25, 25, 30), 8, Label.ED),
    )  # fmt: skip
    lesions = measure_lesions(transform_result(result, sample_rigid_transform(np.random.default_rng(4), CENTRE, 20)))
    assert [lesion.side for lesion in lesions] == ["left", "both sides", "right"]
    assert [lesion.volumes_ml[Region.WT] for lesion in lesions] == pytest.approx([7.24, 3.05, 0.26], rel=0.04)
    assert [lesion.description for lesion in lesions] == ["enhancing", "non-enhancing", "non-enhancing"]
    assert [lesion.measurability for lesion in lesions] == ["measurable", "measurable", "not measurable"]
    assert lesions[0].extent_mm == pytest.approx([12, 18, 14], abs=1)
    assert tuple(lesions[0].to_row()) == LESION_COLUMNS


def test_each_mass_in_shared_edema_is_a_lesion():
    result = draw_result(EDEMA, (LEFT, 20, Label.ET), (RIGHT, 17, Label.ET), ((47, 60, 31), 3, Label.ET))
    lesions = measure_lesions(result)
    assert sorted(lesion.diameters.longest_mm for lesion in lesions) == pytest.approx([3, 17, 20], abs=0.8)
    assert sum_target_products(lesions) == pytest.approx(20**2 + 17**2, rel=0.04)
    for region, volume_ml in result.volumes_ml.items():
        assert sum(lesion.volumes_ml[region] for lesion in lesions) == pytest.approx(volume_ml, abs=0.003)


def test_close_masses_stay_separate_and_absorb_satellites():
    shapes = ((40, 47, 31), 14, Label.ET), ((56.5, 47, 31), 14, Label.ET), ((40, 57.5, 31), 3, Label.ET)
    first, second = measure_lesions(draw_result(*shapes))
    assert first.centre_lps[0] == pytest.approx(40, abs=0.1)
    assert first.volumes_ml["ET"] + second.volumes_ml["ET"] == pytest.approx(draw_result(*shapes).volumes_ml["ET"])


@pytest.mark.parametrize("focus_mm", [6, (30, 9, 9)])
def test_non_enhancing_glioma_with_a_small_focus_is_measured_whole(focus_mm):
    glioma, focus = measure_lesions(draw_result(EDEMA, (CENTRE, focus_mm, Label.ET)))
    assert (glioma.size_text, glioma.is_target) == ("84 \N{MULTIPLICATION SIGN} 50 mm, axial", True)
    assert (focus.description, focus.measurability, focus.is_target) == ("enhancing", "not measurable", False)


def test_edema_of_a_ring_is_not_non_enhancing_disease():
    (lesion,) = measure_lesions(draw_result(EDEMA, (CENTRE, 40, Label.ET), (CENTRE, 38, Label.NCR)))
    assert (lesion.description, lesion.measurability) == ("enhancing", "not measurable")


def test_without_t1ce_is_not_assessable_everywhere():
    (lesion,) = measure_lesions(draw_result((CENTRE, 20, Label.ED), sequences=[SequenceName.FLAIR]))
    row = lesion.to_row()
    assert lesion.measurability == row["measurability"] == "not assessable"
    assert (row["measurable"], row["kind"], round(row["longest_mm"])) == (None, "whole tumour", 20)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([Label.ET] * 5, [1, 1, 1, 0, 0]), ([Label.ET, Label.ET, Label.ET, Label.ED, Label.ED], [1, 1, 0, 1, 1])],
)
def test_default_targets(labels, expected):
    centres = [(20, 20, 30), (50, 20, 30), (80, 20, 30), (20, 60, 30), (60, 60, 30)]
    lesions = measure_lesions(draw_result(*zip(centres, (20, 18, 16, 14, 12), labels, strict=True)))
    assert [lesion.is_target for lesion in lesions] == expected


@pytest.mark.parametrize(
    ("shapes", "is_kept"),
    [
        ([(LEFT, 22, Label.ET), (RIGHT, 9, Label.ET)], True),
        ([(LEFT, 22, Label.ED)], False),
        ([(LEFT, 22, Label.NCR)], False),
        ([(LEFT, 22, Label.NCR), (LEFT, 12, Label.ET)], False),
    ],
)
def test_dragged_pair_is_dropped_with_its_lesion(shapes, is_kept):
    result = draw_result((LEFT, 22, Label.ET))
    pair = replace(measure_lesions(result)[0].diameters, longest_lps=[[61, 47, 31], [79, 47, 31]])
    edited = replace_record(replace(result, labels=draw_labels(*shapes)), drawn_diameters=[pair])
    lesions = measure_lesions(edited)
    assert any(lesion.is_drawn for lesion in lesions) == is_kept
    assert any(lesion.diameters.longest_mm == 18 for lesion in lesions) == is_kept


def test_empty_mask_has_no_lesion():
    assert measure_lesions(draw_result()) == []


def test_island_of_edema_is_no_default_target():
    lesions = measure_lesions(draw_result(EDEMA, (LEFT, 20, Label.ET), ((47, 87, 31), 12, Label.ED)))
    assert [(lesion.measurability, lesion.is_target) for lesion in lesions] == [
        ("measurable", True),
        ("measurable", False),
    ]
