"""Failed checks, from the worker to the panel's buttons."""

from unittest.mock import Mock

import numpy as np
import pytest
from GliomaSegSlicer.mrml.images import write_node
from GliomaSegSlicer.parameter_node import MASK
from GliomaSegSlicer.self_test import wait_for_result
from PySide6 import QtCore

from GliomaSegLib import ContentError
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.utils.errors import CheckFailure
from GliomaSegLib.worker.messages import ErrorEvent
from GliomaSegLib.worker.study_transfer import pack_study, unpack_study
from Testing.support import pythonqt
from Testing.support.mrml import add_dicom_hierarchy, add_volumes
from Testing.support.panel import get_cell_texts, process_events, select_item, select_node, wait_until
from Testing.support.workers import InProcessWorker

pytestmark = pytest.mark.usefixtures("in_process_worker")


def run_to_completion(panel, button):
    button.click()
    assert panel.logic.is_running
    wait_until(lambda: panel.ui.segmentButton.text == "Segment")


@pytest.fixture
def mixed_inputs(logic, inputs, synthetic):
    """A study that fails two checks: its T2 is of another date, and its T1 is a label map."""
    add_dicom_hierarchy(
        logic.scene, {name: node for name, node in inputs.items() if name != "t2"}, "1.2.840.77", "20240131"
    )
    add_dicom_hierarchy(logic.scene, {"t2": inputs["t2"]}, "1.2.840.78", "20230615")
    hierarchy, t1 = logic.scene.GetSubjectHierarchyNode(), synthetic[0]["t1"]
    for node in inputs.values():
        patient = hierarchy.GetItemParent(hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)))
        hierarchy.SetItemAttribute(patient, "DICOM.PatientID", "MRN5550123")
        node.SetName(f"<b>Roe_Jane {node.GetName()}")
    write_node(inputs["t1"], Volume((t1.array + 99) // 100, t1.grid))
    logic.parameter_node.set_option("method", "fast")
    return inputs


@pytest.fixture
def refusing_worker(logic, tmp_path):
    refusal = ErrorEvent("Refused.", (CheckFailure("other_date:t2", "Refused."),))
    logic.create_worker = lambda: InProcessWorker(tmp_path, lambda _: [refusal])


def test_override_records_the_shown_failures_and_transfers_no_identifier(panel, mixed_inputs, monkeypatch):
    ui = panel.ui
    monkeypatch.setattr("GliomaSegSlicer.logic.shutil", Mock())  # keeps the temporary files
    process_events()
    run_to_completion(panel, ui.segmentButton)
    shown = ui.runMessage.text.splitlines()
    assert any("T2 ('<b>Roe_Jane scan_t2') is of another date" in line for line in shown)
    assert any("T1 ('<b>Roe_Jane scan_t1') looks like a label map" in line for line in shown)
    assert pythonqt.unwrap_qobject(ui.runMessage).textFormat() == QtCore.Qt.TextFormat.PlainText
    assert (ui.overrideButton.visible, panel.logic.result) == (True, None)

    run_to_completion(panel, ui.overrideButton)
    current = panel.logic.result.to_result()
    assert len(current.record.overridden_checks) == ui.findingsText.plainText.count("Overridden:") == len(shown)
    assert not current.record.provenance.options.override_checks
    assert "<scan" not in ui.findingsText.plainText
    assert get_cell_texts(ui.volumesTable)[-1] == ["Whole tumour", current.volume_texts["WT"], ""]
    assert (ui.overrideButton.visible, ui.runMessage.text) == (False, "")

    files = [file for file in panel.logic.worker.temporary_directory.rglob("*") if file.is_file()]
    assert {"study.json", "result.pickle"} <= {file.name for file in files}
    for identifier in (b"MRN5550123", b"20240131", b"20230615", b"1.2.840.7", b"Roe_Jane"):
        assert [file.name for file in files if identifier in file.read_bytes() + bytes(file)] == []


def test_failure_that_was_not_accepted_is_raised(logic, mixed_inputs):
    logic.start_segmentation(accepted_checks=["other_date:t2"])
    with pytest.raises(ContentError, match="label map"):
        wait_for_result(logic)


def test_content_error_cleared_on_input_change(panel, mixed_inputs, synthetic, refusing_worker):
    ui, scene, parameter_node = panel.ui, panel.logic.scene, panel.logic.parameter_node
    transform = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    changes = {
        "option": lambda: select_item(ui.methodInput, "ensemble"),
        "voxels": lambda: write_node(mixed_inputs["flair"], synthetic[0]["flair"]),
        "transform": lambda: mixed_inputs["flair"].SetAndObserveTransformNodeID(transform.GetID()),
        "removed volume": lambda: scene.RemoveNode(parameter_node["flair"]),
        "closed scene": lambda: scene.Clear(0),
    }
    process_events()
    for name, apply_change in changes.items():
        run_to_completion(panel, ui.segmentButton)
        assert ui.overrideButton.visible, name
        apply_change()
        assert panel.logic.content_error is None, name
        panel.refresh()
        assert (ui.overrideButton.visible, ui.runMessage.text) == (False, ""), name


def test_override_after_input_change_reruns_checks(panel, mixed_inputs, synthetic, refusing_worker):
    process_events()
    run_to_completion(panel, panel.ui.segmentButton)
    write_node(mixed_inputs["flair"], synthetic[0]["flair"])
    run_to_completion(panel, panel.ui.overrideButton)
    assert panel.logic.worker.request.accepted_checks == ()
    assert (panel.logic.result, panel.ui.overrideButton.visible) == (None, True)


def test_swap_button_corrects_swapped_sequences(panel, real_case):
    ui, scans = panel.ui, real_case("Brats18_CBICA_ALU_1")[0]
    nodes = add_volumes(panel.logic.scene, scans | {"t2": scans["flair"], "flair": scans["t2"]})
    process_events()
    select_item(ui.methodInput, "fast")
    brain = Volume((scans["t1"].array != 0).astype(np.uint8), scans["t1"].grid)
    mask_node = add_volumes(panel.logic.scene, {"mask": brain})["mask"]
    select_node(ui.maskInput, mask_node)
    run_to_completion(panel, ui.segmentButton)
    assert ("look swapped" in ui.runMessage.text, ui.swapButton.visible) == (True, True)
    run_to_completion(panel, ui.swapButton)
    assert (ui.t2Input.currentNode(), ui.swapButton.visible) == (nodes["flair"], False)
    assert panel.logic.result.record.overridden_checks == []
    assert panel.logic.parameter_node[MASK] is mask_node


def test_packed_study_keeps_explicit_sequences_and_equal_origins(logic, mixed_inputs, tmp_path):
    pack_study(logic.parameter_node.read_study(), tmp_path)
    study = unpack_study(tmp_path)
    t1, t2, flair = (study.scans[sequence].identity for sequence in ("t1", "t2", "flair"))
    assert (t1 == flair, t1.patient == t2.patient, t1.date == t2.date) == (True, True, False)
    assert study.explicit_sequences == set(mixed_inputs)
