from dataclasses import replace

import numpy as np
import pytest

from GliomaSegLib import InputError, open_result
from GliomaSegLib.analysis.lesion_edits import delete_diameters, reset_diameters, set_diameters, set_target
from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.core.diameters import LesionKind
from GliomaSegLib.core.labels import Label
from GliomaSegLib.io.result_directory import LAYERS_FILE, has_user_edits, save_edits, save_result
from Testing.support.lesions import CENTRE, draw_labels, draw_result, replace_record

SHAPES = (CENTRE, (60, 30, 24), Label.ED), ((35, 47, 31), 18, Label.ET), ((62, 47, 31), 12, Label.ET)
CORONAL_ENDS = np.array([[(35, 47, 25), (35, 47, 37)], [(27, 47, 31), (43, 47, 31)]], float)


@pytest.fixture(scope="module")
def result():
    return replace_record(draw_result(*SHAPES), reviewed_mask=None)


def measure_with_record(result, record):
    return measure_lesions(replace(result, record=record))


def test_drawn_pair_replaces_only_its_lesions(result):
    first = set_diameters(result, CORONAL_ENDS + 1, LesionKind)
    record = set_diameters(replace(result, record=first), CORONAL_ENDS, LesionKind)
    drawn, computed = measure_with_record(result, record)
    assert len(record.drawn_diameters) == 1
    assert drawn.size_text == "16 \N{MULTIPLICATION SIGN} 12 mm, coronal, set by the reader"
    assert not computed.is_drawn
    assert reset_diameters(record, drawn) == result.record


def test_pair_on_edema_makes_the_disease_mixed(result):
    ends = np.array([[(18, 47, 31), (77, 47, 31)], [(47, 33, 31), (47, 62, 31)]], float)
    lesions = measure_with_record(result, set_diameters(result, ends, [LesionKind.NON_ENHANCING]))
    assert [(lesion.kind, lesion.is_target) for lesion in lesions] == [
        ("non-enhancing", True),
        *[("enhancing", True)] * 2,
    ]
    assert sum(lesion.volumes_ml["WT"] for lesion in lesions) == pytest.approx(result.volumes_ml["WT"], abs=0.003)


def test_skewed_line_counts_by_its_perpendicular_width(result):
    ends = CORONAL_ENDS.copy()
    ends[0, 1, 0] += 6
    (pair,) = set_diameters(result, ends, LesionKind).drawn_diameters
    assert (pair.longest_mm, pair.perpendicular_mm) == (16, 12)


@pytest.mark.parametrize(
    ("index", "offset", "message"),
    [
        (..., (0, 30, 0), "do not lie on tumour"),
        (0, (0, 4, 0), "different slices"),
        ((0, 1), (0, 0, -12), "shorter than"),
        ((0, 1), (10, 0, -9), "far from perpendicular"),
    ],
)
def test_invalid_pair_is_refused(result, index, offset, message):
    ends = CORONAL_ENDS.copy()
    ends[index] += offset
    with pytest.raises(InputError, match=message):
        set_diameters(result, ends, LesionKind)


def test_choices_follow_their_lesions_through_renumbering(result):
    lesions = measure_lesions(result)
    record = delete_diameters(set_target(result.record, lesions, lesions[0], False), lesions[0])
    edited = replace(result, labels=draw_labels(*SHAPES, ((64, 47, 31), 30, Label.ET)))
    grown, deleted = measure_with_record(edited, record)
    assert (grown.is_target, deleted.is_target) == (True, False)
    assert (deleted.diameters, deleted.measurability) == (None, "not measurable")
    with pytest.raises(InputError, match="needs diameters"):
        set_target(record, [grown, deleted], deleted, True)


@pytest.mark.parametrize("edit", ["draw", "delete", "no target"])
def test_edits_are_saved_and_protected(result, tmp_path, edit):
    lesion = measure_lesions(result)[0]
    record = {
        "draw": set_diameters(result, CORONAL_ENDS, LesionKind),
        "delete": delete_diameters(result.record, lesion),
        "no target": set_target(result.record, [lesion], lesion, False),
    }[edit]
    save_result(result, tmp_path)
    layers_inode = (tmp_path / LAYERS_FILE).stat().st_ino
    assert not has_user_edits(tmp_path)
    save_edits(replace(result, record=record), tmp_path)
    assert open_result(tmp_path).record == record
    assert has_user_edits(tmp_path)
    assert (tmp_path / LAYERS_FILE).stat().st_ino == layers_inode
