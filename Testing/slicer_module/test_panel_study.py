"""The panel follows the study, and never applies one patient's selection to another."""

import numpy as np
import pytest
import slicer
from GliomaSegSlicer.display import views
from GliomaSegSlicer.mrml.images import write_node
from GliomaSegSlicer.parameter_node import MASK

from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from Testing.support.mrml import add_dicom_hierarchy, add_volumes
from Testing.support.panel import get_cell_texts, process_events, select_node
from Testing.support.studies import draw_spheres

SCAN = draw_spheres(Grid.create_canonical((12, 12, 12)), ((6, 6, 6), 4, 100))


def load_scans(scene, directory, names, prefix="next_"):
    """Add the volumes in the steps of Slicer's reader, and process events after each step."""
    nodes = {}
    for name in names:
        storage = scene.AddNewNodeByClass("vtkMRMLVolumeArchetypeStorageNode")
        storage.SetFileName(str(directory / f"{prefix}{name}.nii.gz"))
        nodes[name] = node = add_volumes(scene, {name: SCAN}, prefix)[name]
        process_events()
        node.SetAndObserveStorageNodeID(storage.GetID())
        views.set_background(scene, node)
        process_events()
    return nodes


@pytest.fixture
def first_directory(panel, saved_result, tmp_path):
    for sequence, node in panel.logic.parameter_node.volumes.items():
        node.GetStorageNode().SetFileName(str(tmp_path / "first" / f"{sequence}.nii.gz"))
    return tmp_path / "first"


@pytest.mark.parametrize("directory_name", ["second", "first"])
@pytest.mark.parametrize("sequences", [SEQUENCES, ("t1ce", "flair")])
def test_loading_the_next_patient_replaces_the_selection(
    panel, saved_result, first_directory, directory_name, sequences
):
    ui, parameter_node = panel.ui, panel.logic.parameter_node
    first_inputs, labels = parameter_node.volumes, saved_result.read_labels().array
    assert "Will use the brain mask 'synthetic_brain'" in ui.statusLabel.text
    nodes = load_scans(panel.logic.scene, first_directory.with_name(directory_name), sequences)
    assert parameter_node.volumes == nodes
    assert (ui.t1ceInput.currentNode(), ui.maskInput.currentNode()) == (nodes["t1ce"], None)
    assert parameter_node.read_study().brain_mask is None
    assert (get_cell_texts(ui.volumesTable), ui.findingsText.plainText, panel.current_step.title) == ([], "", "Study")
    assert not saved_result.node.GetDisplayVisibility()

    select_node(ui.resultInput, saved_result.node)
    assert parameter_node.volumes == first_inputs
    assert (saved_result.read_labels().array == labels).all()


def test_next_patient_from_dicom_replaces_the_selection(panel, saved_result):
    scene, parameter_node = panel.logic.scene, panel.logic.parameter_node
    add_dicom_hierarchy(scene, parameter_node.volumes, "1")
    nodes = add_dicom_hierarchy(scene, add_volumes(scene, dict.fromkeys(["t2", "flair"], SCAN)), "2")
    process_events()
    assert (parameter_node.volumes, parameter_node[MASK], panel.logic.result) == (nodes, None, None)


def test_derived_volume_and_series_of_the_same_study_keep_the_result(panel, saved_result):
    scene, parameter_node = panel.logic.scene, panel.logic.parameter_node
    inputs = parameter_node.volumes
    add_dicom_hierarchy(scene, inputs | {"second": add_volumes(scene, {"flair": SCAN})["flair"]}, "1")
    add_volumes(scene, {"filtered": SCAN})
    process_events()
    assert (parameter_node.volumes, panel.logic.result.node) == (inputs, saved_result.node)


@pytest.mark.parametrize("directory_name", ["second", "first"])
@pytest.mark.parametrize("confirmed", [False, True])
def test_segment_asks_when_the_views_show_an_unselected_scan(
    panel, first_directory, monkeypatch, directory_name, confirmed
):
    questions = []
    monkeypatch.setattr(
        slicer.util, "confirmYesNoDisplay", lambda text: questions.append(text) or confirmed, raising=False
    )
    load_scans(panel.logic.scene, first_directory.with_name(directory_name), ["series_a", "series_b"])
    assert get_cell_texts(panel.ui.volumesTable) == []
    panel.ui.segmentButton.click()
    (question,) = questions
    assert "'next_series_b'" in question
    assert "T1ce: synthetic_t1ce" in question
    assert panel.logic.is_running == confirmed


def test_selecting_another_scan_closes_the_result_and_clears_the_brain_mask(panel, saved_result):
    node = add_volumes(panel.logic.scene, {"unnamed": SCAN})["unnamed"]
    process_events()
    panel.logic.parameter_node.swap_sequences("t2", "flair")
    assert panel.logic.parameter_node[MASK]
    select_node(panel.ui.t1ceInput, node)
    assert (panel.logic.parameter_node[MASK], get_cell_texts(panel.ui.volumesTable)) == (None, [])


def test_brain_mask_does_not_outlive_deleted_scans(panel, saved_result, tmp_path):
    for node in panel.logic.parameter_node.volumes.values():
        panel.logic.scene.RemoveNode(node)
    nodes = load_scans(panel.logic.scene, tmp_path, SEQUENCES)
    assert (panel.logic.parameter_node.volumes, panel.logic.parameter_node[MASK]) == (nodes, None)


def test_infer_inputs_skips_other_results_inputs(panel, first_directory):
    nodes = load_scans(panel.logic.scene, first_directory, ["t1ce", "flair"])
    panel.logic.parameter_node.set_inputs({})
    select_node(panel.ui.flairInput, nodes["flair"])
    assert panel.logic.parameter_node.volumes == nodes


def test_sequential_load_ignores_common_prefix(panel, tmp_path):
    nodes = load_scans(panel.logic.scene, tmp_path, ["flair", "t1ce", "t1", "t2"], prefix="post_07_")
    assert panel.logic.parameter_node.volumes == nodes


def test_volume_is_selected_once_it_has_voxels(panel):
    node = panel.logic.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "flair")
    process_events()
    assert panel.logic.parameter_node.volumes == {}
    write_node(node, SCAN)
    process_events()
    assert panel.logic.parameter_node.volumes == {"flair": node}


@pytest.mark.parametrize("is_chosen_by_hand", [False, True])
def test_later_series_replaces_a_lower_ranked_one_unless_the_user_chose(panel, is_chosen_by_hand):
    scene = panel.logic.scene
    thick, fine = (
        Volume(np.ones((120 // mm, 60, 60), np.uint8), Grid.create_canonical((120 // mm, 60, 60), (mm, 1, 1)))
        for mm in (6, 1)
    )
    nodes = add_dicom_hierarchy(scene, add_volumes(scene, {"t2": SCAN, "ax flair": thick}), "1")
    process_events()
    if is_chosen_by_hand:
        select_node(panel.ui.t2Input, None)
    thin = add_dicom_hierarchy(scene, add_volumes(scene, {"3d flair": fine}), "1")["3d flair"]
    process_events()
    assert panel.logic.parameter_node["flair"] is (nodes["ax flair"] if is_chosen_by_hand else thin)
