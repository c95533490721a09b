import os
import subprocess
import sys

import pytest
from GliomaSegSlicer.mrml.scene_format import RESULT_ATTRIBUTE
from GliomaSegSlicer.paths import ROOT
from PySide6 import QtCore, QtWidgets

from Testing.support import pythonqt
from Testing.support.mrml import add_view, add_volumes, paint_segment, save_and_reopen
from Testing.support.panel import (
    get_cell_texts,
    get_editor_logic,
    process_events,
    select_item,
    select_node,
    show_step,
    wait_until,
)
from Testing.support.studies import draw_spheres


def test_segment_disabled_for_invalid_inputs(panel, synthetic):
    ui = panel.ui
    assert (ui.segmentButton.enabled, ui.statusLabel.text) == (False, "Load a study, and choose its sequences.")
    assert "before surgery" in ui.intendedUseLabel.text
    nodes = add_volumes(panel.logic.scene, synthetic[0])
    wait_until(lambda: ui.segmentButton.enabled)
    assert ui.t1ceInput.currentNode() is nodes["t1ce"]
    select_node(ui.t2Input, None)
    assert ui.statusLabel.text == "Will run without T2."
    select_item(ui.methodInput, "multiview")
    assert (ui.segmentButton.enabled, "needs all of" in ui.statusLabel.text) == (False, True)


def test_segment_button_cancels_run(panel, inputs):
    ui = panel.ui
    panel.enter()
    ui.segmentButton.click()
    assert (ui.segmentButton.text, ui.studyGroup.enabled) == ("Cancel", False)
    ui.segmentButton.click()
    assert (ui.segmentButton.text, panel.logic.worker) == ("Segment", None)


def test_result_opens_in_review_and_survives_the_scene(panel, add_result, synthetic_result, inputs, tmp_path):
    ui, result = panel.ui, add_result(synthetic_result)
    assert (panel.current_step.title, ui.steps.isTabEnabled(2)) == ("Study", False)
    select_node(ui.resultInput, result.node)
    editor = get_editor_logic(panel)
    assert (editor.GetSegmentationNode(), editor.GetSourceVolumeNode()) == (result.node, inputs["t1ce"])
    assert panel.current_step.title == "Review"
    wait_until(lambda: result.node.GetSegmentation().ContainsRepresentation("Closed surface"))
    show_step(panel, "Export")
    ui.reviewedInput.click()
    assert result.to_result().reviewed
    paint_segment(editor, "ET", draw_spheres(synthetic_result.labels.grid, ((30, 100, 60), 7, 1)))
    process_events()
    assert (get_cell_texts(ui.volumesTable)[2][2], ui.reviewedInput.checked) == ("+1.42 mL", False)
    volumes = get_cell_texts(ui.volumesTable)
    save_and_reopen(panel.logic.scene, tmp_path / "scene.mrb")
    wait_until(lambda: editor.GetSegmentationNode() is panel.logic.result.node)
    assert get_cell_texts(ui.volumesTable) == volumes


def test_every_step_and_tool_fits_a_laptop_screen(panel, saved_result):
    ui = panel.ui
    panel.widget.resize(460, 660)  # what Slicer leaves a module at 1440 x 900
    wait_until(lambda: ui.candidatesTable.rowCount)
    minimum_width = panel.widget.minimumSizeHint.width()
    buttons = {"Study": [ui.advancedButton], "Correct": [ui.brushButton, ui.scissorsButton, ui.scribbleButton]}
    for step in panel.steps:
        show_step(panel, step.title)
        for button in (None, *buttons.get(step.title, ())):
            if button:
                button.click()
            process_events()
            area = ui.steps.currentWidget()
            assert (area.horizontalScrollBar().maximum, area.verticalScrollBar().maximum) == (0, 0), step.title
            assert panel.widget.minimumSizeHint.width() == minimum_width


def test_sequence_views_align_with_red_view(panel, add_result, synthetic_result):
    scene = panel.logic.scene
    select_node(panel.ui.resultInput, add_result(synthetic_result).node)
    red, sequence_view = (add_view(scene, "vtkMRMLSliceNode", tag) for tag in ("Red", "GliomaSegT2"))
    red.SetSliceOffset(41)
    QtCore.QTimer.singleShot(0, lambda: sequence_view.SetSliceOffset(0))  # as a new view's slider does
    panel.ui.layoutButton.click()
    assert sequence_view.GetViewGroup() != red.GetViewGroup()  # or that move would take the red view along
    wait_until(lambda: sequence_view.GetSliceOffset() == pytest.approx(41))
    QtWidgets.QApplication.processEvents()
    assert sequence_view.GetSliceOffset() == pytest.approx(41)


def test_deleted_volume_clears_selector(panel, inputs):
    panel.refresh()
    panel.logic.scene.RemoveNode(inputs["t1"])
    panel.ui.t1Input.currentNodeID = inputs["t1ce"].GetID()  # as Slicer's selector does
    wait_until(lambda: panel.ui.statusLabel.text == "Will run without T1.")
    assert panel.ui.t1Input.currentNode() is None


def test_deleted_result_removes_unshared_nodes(panel, add_result, synthetic_result):
    scene, ui = panel.logic.scene, panel.ui
    before = set(scene.GetNodesByClass("vtkMRMLStorableNode"))
    result = add_result(synthetic_result)
    select_node(ui.resultInput, result.node)
    select_item(ui.overlayInput, "disagreement")
    copy = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    copy.CopyReferences(result.node)
    scene.RemoveNode(result.node)
    QtWidgets.QApplication.processEvents()
    assert copy.GetNodeReference("GliomaSegData").GetText()
    copy.SetAttribute(RESULT_ATTRIBUTE, "{}")
    scene.RemoveNode(copy)
    wait_until(lambda: set(scene.GetNodesByClass("vtkMRMLStorableNode")) == before)


def test_scene_close_frees_volumes(panel, synthetic):
    freed = set()
    for name, node in add_volumes(panel.logic.scene, synthetic[0]).items():
        node.AddObserver("DeleteEvent", lambda *_, name=name: freed.add(name))
    del node
    wait_until(lambda: panel.ui.segmentButton.enabled)
    panel.logic.scene.Clear(0)
    assert len(freed) == 4


def test_every_control_has_a_tooltip(panel):
    widget_classes = (QtWidgets.QPushButton, QtWidgets.QCheckBox, QtWidgets.QComboBox, QtWidgets.QLineEdit)
    controls = [
        control
        for widget_class in widget_classes
        for control in pythonqt.unwrap_qobject(panel.widget).findChildren(widget_class)
    ]
    assert len(controls) > 25
    assert [control.objectName() for control in controls if not control.toolTip()] == ["qt_spinbox_lineedit"]


def test_scene_close_cancels_run(panel, inputs):
    panel.refresh()
    panel.ui.segmentButton.click()
    process = panel.logic.worker.process
    panel.logic.scene.Clear(0)
    wait_until(lambda: panel.ui.segmentButton.text == "Segment")
    assert process.poll() is not None


def test_panel_imports_without_the_packages_that_slicer_lacks():
    code = """
import sys
from unittest.mock import MagicMock
sys.modules |= {name: MagicMock() for name in ("qt", "slicer", "slicer.packaging", "vtk", "vtk.util")}
sys.modules |= dict.fromkeys(sys.argv[1:])
import GliomaSegSlicer.widgets.panel
"""
    missing = "cc3d contourpy filelock fpdf jinja2 onnxruntime openpyxl pathvalidate safetensors tqdm zlib_ng torch"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "GliomaSeg")}
    subprocess.run([sys.executable, "-c", code, *missing.split()], cwd=ROOT, env=environment, check=True)
