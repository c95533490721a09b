"""The Segment Editor in the panel: when its tools are active, and what they do to nested labels."""

import numpy as np
import pytest
from GliomaSegSlicer.mrml.images import volume_to_image

from GliomaSegLib.core.labels import Label
from GliomaSegLib.imaging.volume import Volume
from Testing.support.mrml import paint_segment
from Testing.support.panel import get_cell_texts, get_editor_logic, press_key, process_events, select_node, show_step
from Testing.support.studies import draw_spheres

ACROSS_CORE = ((26, 24, 20), 12, 1)


@pytest.fixture
def editor(panel, saved_result):
    show_step(panel, "Correct")
    press_key(panel, "B")
    assert panel.ui.editor.activeEffect().name == "Paint"
    return get_editor_logic(panel)


def modify_segment(editor, segment_id, mask, mode):
    editor.SaveStateForUndo()
    editor.ModifySegmentByLabelmap(editor.GetSegmentationNode(), segment_id, volume_to_image(mask), mode, False, False)
    process_events()


def test_saved_scene_opens_without_an_active_tool(panel, saved_result):
    assert (press_key(panel, "B"), panel.ui.editor.activeEffect()) == (False, None)


@pytest.mark.parametrize("action", ["Review", "Measure", "close result", "leave module"])
def test_no_tool_is_active_outside_correct(panel, editor, action):
    ui = panel.ui
    {
        "Review": lambda: show_step(panel, "Review"),
        "Measure": lambda: show_step(panel, "Measure"),
        "close result": lambda: select_node(ui.resultInput, None),
        "leave module": panel.exit,
    }[action]()
    assert (press_key(panel, "B"), ui.editor.activeEffect()) == (False, None)


@pytest.mark.parametrize("protect_inner", [True, False])
def test_edema_stroke_across_the_core(panel, saved_result, editor, protect_inner):
    assert panel.ui.protectInput.checked
    if not protect_inner:
        panel.ui.protectInput.click()
    before = saved_result.read_labels()
    stroke = draw_spheres(before.grid, ACROSS_CORE)
    assert set(before.array[stroke.array > 0]) == {0, Label.NCR, Label.ED, Label.ET, Label.CAVITY}
    paint_segment(editor, "ED", stroke)
    process_events()
    painted = (stroke.array > 0) & ((before.array == 0) | (not protect_inner))
    assert np.array_equal(saved_result.read_labels().array, np.where(painted, Label.ED.value, before.array))
    assert get_cell_texts(panel.ui.volumesTable)[2][1] == saved_result.to_result().volume_texts["ET"]
    protected_ml = (
        np.count_nonzero(np.isin(before.array, (Label.NCR, Label.ET, Label.CAVITY)) & (stroke.array > 0)) / 1000
    )
    assert (f"Protected {protected_ml:.2f} mL" in panel.ui.editLabel.text) == protect_inner


def test_smoothing_the_core_leaves_edema_and_is_one_undo_step(panel, saved_result, editor):
    panel.ui.smoothButton.click()
    before = saved_result.read_labels()
    smoothed = draw_spheres(before.grid, ((22, 24, 20), 8, 1))
    smoothed.array[before.array != Label.ET.value] = 0
    modify_segment(editor, "ET", smoothed, editor.ModificationModeSet)
    expected = np.where((before.array == Label.ET.value) & (smoothed.array == 0), Label.ED.value, before.array)
    assert np.count_nonzero(expected != before.array) > 1000
    assert np.array_equal(saved_result.read_labels().array, expected)
    for keys, labels in (("Ctrl+Z", before.array), ("Ctrl+Y", expected)):
        press_key(panel, keys)
        assert np.array_equal(saved_result.read_labels().array, labels)


def test_undoing_a_core_stroke_leaves_no_edema(panel, saved_result, editor):
    before = saved_result.read_labels()
    paint_segment(editor, "ET", draw_spheres(before.grid, ((44, 36, 20), 3, 1)))
    process_events()
    show_step(panel, "Review")
    show_step(panel, "Correct")
    press_key(panel, "Ctrl+Z")
    assert np.array_equal(saved_result.read_labels().array, before.array)


def test_erase_all_segments_clears_the_core(panel, saved_result, editor):
    press_key(panel, "0")
    settings = editor.GetSegmentEditorNode()
    assert (settings.GetActiveEffectName(), settings.GetAttribute("Erase.EraseAllSegments")) == ("Erase", "1")
    before = saved_result.read_labels()
    stroke = draw_spheres(before.grid, ACROSS_CORE)
    modify_segment(editor, "ET", stroke, editor.ModificationModeRemoveAll)
    assert np.array_equal(saved_result.read_labels().array, before.array * (stroke.array == 0))


def test_scissors_cut_the_core_to_edema_or_all_labels_to_background(panel, saved_result, editor):
    settings, before = editor.GetSegmentEditorNode(), saved_result.read_labels()
    prism = np.zeros_like(before.array)
    prism[:, :24] = 1
    panel.ui.scissorsButton.click()
    for keys, all_segments, mode, expected in (
        ("3", "0", editor.ModificationModeRemove, np.where(prism & (before.array == 3), 2, before.array)),
        ("0", "1", editor.ModificationModeRemoveAll, before.array * (prism == 0)),
    ):
        press_key(panel, keys)
        names = ("Operation", "SliceCutMode", "ApplyToAllVisibleSegments")
        assert settings.GetActiveEffectName() == "Scissors"
        assert [settings.GetAttribute(f"Scissors.{name}") for name in names] == [
            "EraseInside",
            "Unlimited",
            all_segments,
        ]
        modify_segment(editor, editor.GetCurrentSegmentID(), Volume(prism, before.grid), mode)
        assert not np.array_equal(expected, before.array)
        assert np.array_equal(saved_result.read_labels().array, expected)


def test_level_tracing_follows_the_shown_scan_and_cannot_erase(panel, editor):
    ui, scans = panel.ui, panel.logic.parameter_node.volumes
    ui.levelButton.click()
    assert (ui.editor.activeEffect().name, editor.GetSourceVolumeNode()) == ("Level tracing", scans["t1ce"])
    press_key(panel, "Q")
    assert (ui.editor.activeEffect().name, editor.GetSourceVolumeNode()) == ("Level tracing", scans["t2"])
    press_key(panel, "0")
    assert (ui.editor.activeEffect(), ui.levelButton.enabled, ui.clickButton.checked) == (None, False, True)


def test_fill_between_slices_uses_the_strokes_since_the_last_3d_edit(panel, saved_result, editor):
    before = saved_result.read_labels()
    index = tuple(before.grid.lps_to_index(np.array([48, 36, 20])).round().astype(int))
    column = np.zeros_like(before.array)
    column[index[0] - 3 : index[0] + 4, index[1] - 3 : index[1] + 4, index[2] - 3 : index[2] + 4] = 1
    assert not before.array[column > 0].any()
    press_key(panel, "F")
    assert "nothing to fill" in panel.ui.correctMessage.text
    for offset in (-3, 3):
        stroke = np.zeros_like(column)
        stroke[index[0] + offset] = column[index[0] + offset]
        paint_segment(editor, "ED", Volume(stroke, before.grid))
        process_events()
    two_slices = saved_result.read_labels().array
    for _ in range(2):  # the baseline returns with the undo
        press_key(panel, "F")
        assert np.array_equal(saved_result.read_labels().array, before.array + column * Label.ED.value)
        press_key(panel, "Ctrl+Z")
        assert np.array_equal(saved_result.read_labels().array, two_slices)


def test_core_labels_are_unavailable_without_t1ce(panel, saved_result, editor):
    press_key(panel, "3")
    assert editor.GetCurrentSegmentID() == "ET"
    select_node(panel.ui.resultInput, panel.logic.scene.GetFirstNode("GliomaSeg", "vtkMRMLSegmentationNode"))
    assert (press_key(panel, "3"), editor.GetCurrentSegmentID()) == (False, "WT")
    press_key(panel, "4")
    assert editor.GetCurrentSegmentID() == "Cavity"
