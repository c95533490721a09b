"""Opening results and masks, saving, and recovering edits."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer
from GliomaSegSlicer.mrml.images import write_node

from GliomaSegLib import open_result
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.image_files import write_volume
from GliomaSegLib.io.label_maps import remove_cavity, write_label_map
from GliomaSegLib.io.result_directory import save_result
from Testing.support.panel import answer_file_dialogs, draw_edit, get_cell_texts, press_key, process_events, show_step
from Testing.support.studies import permute_axes

FIXTURES = Path(__file__).parents[1] / "fixtures" / "results_v1"


def click_with_file(panel, button, path, monkeypatch):
    show_step(panel, "Study")
    answer_file_dialogs(monkeypatch, path)
    button.click()
    process_events()
    return panel.ui.runMessage.text


@pytest.mark.parametrize("name", ["plain", "reviewed", "without_t1ce"])
def test_result_directory_opens_whole_and_saves_in_place(panel, name, tmp_path, monkeypatch):
    directory = shutil.copytree(FIXTURES / name, tmp_path / name)
    expected = open_result(directory)
    assert click_with_file(panel, panel.ui.openResultButton, directory, monkeypatch) == ""
    opened = panel.logic.result.to_result()
    assert (panel.logic.result.node.GetName(), opened.record) == (name, expected.record)
    assert np.array_equal(opened.labels.array, expected.labels.array)
    edited = draw_edit(panel)
    show_step(panel, "Export")
    panel.ui.saveButton.click()
    assert np.array_equal(open_result(directory).labels.array, edited)


def test_save_keeps_what_another_program_wrote(panel, tmp_path, monkeypatch):
    directory = shutil.copytree(FIXTURES / "plain", tmp_path / "plain")
    click_with_file(panel, panel.ui.openResultButton, directory, monkeypatch)
    edited, other = draw_edit(panel), open_result(directory).labels
    write_label_map(replace(other, array=other.array * (other.array == 2)), directory / "segmentation.nii.gz")
    show_step(panel, "Export")
    panel.ui.saveButton.click()
    assert "changed by another program" in panel.ui.exportMessage.text
    assert set(np.unique(open_result(directory).labels.array)) == {0, 2}
    answer_file_dialogs(monkeypatch, tmp_path / "mine")
    panel.ui.saveAsButton.click()
    assert np.array_equal(open_result(tmp_path / "mine" / "plain").labels.array, edited)


@pytest.mark.parametrize("is_same_patient", [True, False])
def test_opened_result_takes_the_selected_scans_only_if_they_match(
    panel, saved_result, tmp_path, monkeypatch, is_same_patient
):
    save_result(saved_result.to_result(), tmp_path / "out")
    inputs = panel.logic.parameter_node.volumes
    if not is_same_patient:
        layer = saved_result.layers["t1ce"]
        write_node(inputs["t1ce"], Volume(layer.array[::-1, :, ::-1].copy(), layer.grid))
    click_with_file(panel, panel.ui.openResultButton, tmp_path / "out", monkeypatch)
    assert panel.logic.result.node.GetName() == "out"
    assert panel.logic.parameter_node.volumes == (inputs if is_same_patient else {})


@pytest.mark.parametrize("ending", ["crash", "quit", "close scene"])
def test_edits_are_recovered(create_panel, panel, saved_result, tmp_path, monkeypatch, ending):
    assert panel.autosave_timer.interval <= 30_000
    panel.autosave()
    assert not list(panel.storage._recovery_root.glob("*"))
    draw_edit(panel)
    panel.autosave()
    edited = draw_edit(panel, 3)
    if ending == "crash":
        panel.autosave()
        monkeypatch.setattr(panel, "autosave", lambda: None)
    if ending == "close scene":
        panel.logic.scene.Clear(0)
    panel.close()
    panel.logic.scene.Clear(0)
    panel = create_panel()
    assert (panel.ui.recoveryFrame.visible, panel.ui.recoveryInput.count) == (True, 1)
    panel.ui.restoreButton.click()
    assert np.array_equal(panel.logic.result.read_labels().array, edited)
    show_step(panel, "Export")
    answer_file_dialogs(monkeypatch, tmp_path)
    panel.ui.saveAsButton.click()
    assert np.array_equal(open_result(tmp_path / "GliomaSeg_1").labels.array, edited)
    assert not list(panel.storage._recovery_root.glob("*"))


@pytest.mark.parametrize("action", ["delete result", "undo", "save scene"])
def test_autosave_is_deleted_once_it_is_not_needed(panel, saved_result, action):
    draw_edit(panel)
    panel.autosave()
    assert list(panel.storage._recovery_root.glob("*"))
    {
        "delete result": lambda: panel.logic.scene.RemoveNode(saved_result.node),
        "undo": panel.editor.undo,
        "save scene": lambda: panel.storage.handle_file_saved({"fileName": "scene.mrb"}),
    }[action]()
    process_events()
    panel.autosave()
    assert not list(panel.storage._recovery_root.glob("*"))


def test_failed_autosave_is_shown(panel, saved_result):
    saved_result.node.GetSegmentation().GetSegment("ED").SetName("Cavity")
    process_events()
    panel.autosave()
    assert "were not autosaved" in panel.ui.summaryMessage.text


@pytest.mark.parametrize("values", [(0, 1, 2, 3, 0, 0), (0, 1, 2, 4, 0, 0), (0, 1, 2, 3, 0, 4)])
def test_mask_is_a_starting_point_in_one_undo_step(panel, saved_result, tmp_path, monkeypatch, values):
    monkeypatch.setattr(slicer.util, "confirmYesNoDisplay", lambda _: True, raising=False)
    before = saved_result.read_labels()
    shifted = np.roll(before.array, 2, axis=1)
    mask = Volume(np.array(values, np.uint8)[shifted], before.grid)
    write_volume(permute_axes(mask, (2, 0, 1), (0,)), tmp_path / "mask.nii.gz")
    assert click_with_file(panel, panel.ui.startMaskButton, tmp_path / "mask.nii.gz", monkeypatch) == ""
    assert np.array_equal(saved_result.read_labels().array, shifted if values[5] else remove_cavity(shifted))
    show_step(panel, "Review")
    press_key(panel, "Ctrl+Z")
    assert np.array_equal(saved_result.read_labels().array, before.array)


def test_binary_mask_is_the_whole_tumour(panel, saved_result, tmp_path, monkeypatch):
    before = saved_result.read_labels()
    is_tumour = remove_cavity(before.array) > 0
    half = is_tumour & (np.indices(is_tumour.shape)[0] < 20)
    write_volume(Volume(half.astype(np.uint8), before.grid), tmp_path / "mask.nii.gz")
    click_with_file(panel, panel.ui.referenceButton, tmp_path / "mask.nii.gz", monkeypatch)
    expected_dice = 2 * half.sum() / (half.sum() + is_tumour.sum())
    assert [row[3] for row in get_cell_texts(panel.ui.volumesTable)] == ["", "", "", "", f"{expected_dice:.3f}"]
    click_with_file(panel, panel.ui.startMaskButton, tmp_path / "mask.nii.gz", monkeypatch)
    assert np.array_equal(saved_result.read_labels().array, before.array * half)
    assert get_cell_texts(panel.ui.volumesTable)[4][3] == "1.000"
    panel.ui.referenceButton.click()
    assert panel.ui.volumesTable.columnCount == 3


def test_mask_of_another_space_is_refused(panel, saved_result, tmp_path, monkeypatch):
    before, shift = saved_result.read_labels(), np.eye(4)
    shift[0, 3] = 200
    write_label_map(Volume(before.array, before.grid.apply_transform(shift)), tmp_path / "mask.nii.gz")
    assert "outside this study's brain" in click_with_file(
        panel, panel.ui.startMaskButton, tmp_path / "mask.nii.gz", monkeypatch
    )
    assert np.array_equal(saved_result.read_labels().array, before.array)
