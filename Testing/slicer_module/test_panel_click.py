"""Click and scribble correction, from the view's mouse events to the segments."""

import numpy as np
import pytest
import slicer
import vtk
from GliomaSegSlicer.display import overlays

from GliomaSegLib import open_result
from GliomaSegLib.analysis.click_correction import apply_click
from Testing.support import pythonqt
from Testing.support.mrml import add_volumes
from Testing.support.panel import (
    centre_red_view,
    press_key,
    process_events,
    read_overlay_mask,
    select_node,
    send_mouse_event,
    show_step,
)

POSITION_LPS = (22, 35, 20)
"""In the edema."""


@pytest.fixture
def before(panel, saved_result):
    show_step(panel, "Correct")
    press_key(panel, "1")
    centre_red_view(saved_result.to_ras(POSITION_LPS))
    return saved_result.to_result()


def click():
    assert not send_mouse_event("LeftButtonPress")
    assert not send_mouse_event("LeftButtonRelease")


def compute_expected(before, extent, label="NCR", points=POSITION_LPS):
    expected = apply_click(before, points, label, extent).labels.array
    assert (expected != before.labels.array).any()
    return expected


def test_wheel_sets_the_previewed_extent_and_enter_applies_one_undo_step(panel, saved_result, before):
    assert send_mouse_event("MouseWheelForward")
    click()
    for event, extent in (
        ("MouseWheelBackward", 2),
        ("MouseWheelBackward", 1),
        ("MouseWheelBackward", 1),
        ("MouseWheelForward", 2),
    ):
        assert not send_mouse_event(event)
        expected = compute_expected(before, extent)
        assert np.array_equal(read_overlay_mask(saved_result, overlays.PREVIEW), expected != before.labels.array)
    assert np.array_equal(saved_result.read_labels().array, before.labels.array)
    press_key(panel, "Return")
    assert np.array_equal(saved_result.read_labels().array, expected)
    assert overlays.find_temporary_node(saved_result, overlays.PREVIEW) is None
    press_key(panel, "Ctrl+Z")
    assert np.array_equal(saved_result.read_labels().array, before.labels.array)


def test_new_extent_sends_the_event_that_redraws_the_views(saved_result, before):
    click()
    events, preview = [], overlays.find_temporary_node(saved_result, overlays.PREVIEW)
    preview.AddObserver(preview.GetSegmentation().RepresentationModified, lambda *_: events.append(None))
    send_mouse_event("MouseWheelBackward")
    assert events


def test_drag_sets_the_extent_and_release_applies(saved_result, before):
    send_mouse_event("LeftButtonPress")
    send_mouse_event("MouseMove", 145)
    send_mouse_event("LeftButtonRelease", 145)
    assert np.array_equal(saved_result.read_labels().array, compute_expected(before, 5))


@pytest.mark.parametrize("keys", ["Esc", "Ctrl+Z"])
def test_cancelled_preview_changes_nothing(panel, saved_result, before, keys):
    click()
    press_key(panel, keys)
    show_step(panel, "Review")
    assert np.array_equal(saved_result.read_labels().array, before.labels.array)


@pytest.mark.parametrize("action", ["other step", "other tool", "other result", "next click", "next study"])
def test_pending_preview_is_not_lost(panel, saved_result, before, action):
    click()
    {
        "other step": lambda: show_step(panel, "Export"),
        "other tool": lambda: press_key(panel, "B"),
        "other result": lambda: select_node(panel.ui.resultInput, None),
        "next click": click,
        "next study": lambda: add_volumes(panel.logic.scene, {"flair": before.layers["flair"]}, "next_"),
    }[action]()
    process_events()
    assert np.array_equal(saved_result.read_labels().array, compute_expected(before, 3))
    assert ("already necrotic" in panel.ui.editLabel.text) == (action == "next click")


def test_pending_preview_is_autosaved_when_the_scene_closes(panel, before):
    click()
    panel.logic.scene.Clear(0)
    (directory,) = panel.storage.list_recovery_directories()
    assert np.array_equal(open_result(directory).labels.array, compute_expected(before, 3))


def test_scribble_draws_a_cavity(panel, saved_result, before):
    renderer = pythonqt.unwrap_qobject(slicer.app.layoutManager()).renderer
    for keys in ("4", "S"):
        press_key(panel, keys)
    send_mouse_event("LeftButtonPress")
    send_mouse_event("MouseMove", 104)
    assert renderer.GetViewProps().GetNumberOfItems() == 1
    send_mouse_event("LeftButtonRelease", 104)
    press_key(panel, "Return")
    expected = compute_expected(before, 3, "cavity", [POSITION_LPS, (26, 35, 20)])
    assert np.array_equal(saved_result.read_labels().array, expected)
    assert renderer.GetViewProps().GetNumberOfItems() == 0


def test_click_follows_the_parent_transform(panel, saved_result, before):
    node, transform = saved_result.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), vtk.vtkTransform()
    transform.Translate(30, -7, 11)
    transform.RotateZ(25)
    node.SetMatrixTransformToParent(transform.GetMatrix())
    saved_result.node.SetAndObserveTransformNodeID(node.GetID())
    centre_red_view(transform.TransformPoint(saved_result.to_ras(POSITION_LPS)))
    click()
    press_key(panel, "Return")
    assert np.array_equal(saved_result.read_labels().array, compute_expected(before, 3))


def test_views_keep_their_own_interaction(panel, before):
    assert send_mouse_event("LeftButtonPress", shift=True)
    send_mouse_event("LeftButtonPress", 0, 0)
    assert panel.ui.editLabel.text == "That is outside the scan."
    show_step(panel, "Review")
    assert send_mouse_event("LeftButtonPress")
