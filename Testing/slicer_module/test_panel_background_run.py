"""A run that completes while the reader does something else."""

from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from GliomaSegSlicer.mrml.scene_result import SceneResult
from PySide6 import QtTest

from GliomaSegLib.core.options import Options
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.label_maps import write_label_map
from GliomaSegLib.io.result_directory import pack_result_layers
from GliomaSegLib.worker.messages import DoneEvent, SpeculativeRequest
from GliomaSegLib.worker.study_transfer import pack_result
from Testing.support.mrml import add_volumes
from Testing.support.panel import (
    answer_file_dialogs,
    draw_edit,
    press_key,
    process_events,
    select_node,
    show_step,
    wait_until,
)
from Testing.support.workers import InProcessWorker


@pytest.fixture
def complete_run(panel, saved_result, tmp_path):
    """Return a function that completes the pending run with the automatic mask, and returns the new result."""
    current, events = saved_result.to_result(), []
    panel.logic.create_worker = lambda: InProcessWorker(tmp_path, lambda _: events)
    show_step(panel, "Study")

    def complete():
        automatic = replace(current, labels=current.automatic)
        pack_result(automatic, pack_result_layers(automatic), panel.logic.worker.request.study_directory)
        events.append(DoneEvent())
        wait_until(lambda: panel.ui.segmentButton.text == "Segment")
        return SceneResult(panel.logic.scene.GetFirstNode("synthetic", "vtkMRMLSegmentationNode"))

    return complete


def test_completed_run_does_not_interrupt_a_correction(panel, saved_result, complete_run):
    before = saved_result.read_labels().array
    panel.ui.segmentButton.click()
    show_step(panel, "Correct")
    draw_edit(panel)
    added = complete_run()
    assert (panel.logic.result.node, added.node.GetDisplayVisibility()) == (saved_result.node, False)
    assert "'synthetic' is segmented" in panel.ui.summaryMessage.text
    press_key(panel, "Ctrl+Z")
    assert np.array_equal(saved_result.read_labels().array, before)


@pytest.mark.parametrize("is_next_study_loaded", [False, True])
def test_start_mask_goes_to_the_result_of_its_run(
    panel, saved_result, complete_run, tmp_path, monkeypatch, is_next_study_loaded
):
    automatic, parameter_node = saved_result.layers["automatic"], panel.logic.parameter_node
    mask, inputs = np.roll(automatic.array, 2, axis=1), parameter_node.volumes
    write_label_map(Volume(mask, automatic.grid), tmp_path / "mask.nii.gz")
    select_node(panel.ui.resultInput, None)
    answer_file_dialogs(monkeypatch, tmp_path / "mask.nii.gz")
    panel.ui.startMaskButton.click()
    if is_next_study_loaded:
        inputs = add_volumes(panel.logic.scene, dict.fromkeys(("t1ce", "flair"), saved_result.layers["t1"]), "next_")
        process_events()
    added = complete_run()
    assert np.array_equal(added.read_labels().array, mask)
    assert (parameter_node.volumes, panel.logic.result is None) == (inputs, is_next_study_loaded)


def test_selection_is_segmented_before_the_click(panel, inputs, monkeypatch):
    requests = []
    worker = SimpleNamespace(send_request=requests.append, close=lambda: None)
    monkeypatch.setattr("GliomaSegSlicer.logic._pack_worker_study", lambda _, study: sorted(study.scans))
    panel.logic.worker = worker
    panel.refresh()
    QtTest.QTest.qWait(2 * import_module("GliomaSegSlicer.widgets.run").SPECULATION_DELAY_MS)
    assert requests == [SpeculativeRequest(sorted(inputs), Options())]
