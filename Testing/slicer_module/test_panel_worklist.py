"""From a directory of studies to one reviewed table."""

import csv
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer
from GliomaSegSlicer.mrml.images import read_node
from GliomaSegSlicer.mrml.nodes import get_nodes_by_class
from GliomaSegSlicer.mrml.scene_result import SceneResult
from GliomaSegSlicer.parameter_node import RESULT, ParameterNode

from GliomaSegLib import open_result
from GliomaSegLib.cohort import worklist
from GliomaSegLib.core.result import Result
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.result_directory import pack_result_layers, save_result
from GliomaSegLib.worker.messages import CohortRequest, DoneEvent, ErrorEvent
from Testing.support.mrml import open_scene_v1
from Testing.support.panel import (
    answer_file_dialogs,
    click_row,
    draw_edit,
    get_cell_texts,
    open_worklist,
    press_key,
    process_events,
    show_step,
    wait_until,
)
from Testing.support.studies import write_study
from Testing.support.workers import InProcessWorker

UNCERTAINTIES = {"A": 0.1, "B": 0.3, "C": 0.2}


@pytest.fixture(scope="module")
def batch(shared_scene, tmp_path_factory):
    """Return a directory with a cohort of three studies and its batch's output, and each study's result."""
    root, parameter_node = tmp_path_factory.mktemp("batch"), ParameterNode(shared_scene)
    open_scene_v1(shared_scene)
    saved = SceneResult(parameter_node[RESULT])
    current, results = saved.to_result(), {}
    scans = {sequence: read_node(node, saved.reference) for sequence, node in parameter_node.volumes.items()}
    for name, uncertainty in UNCERTAINTIES.items():
        record = replace(current.record, reviewed_mask=None, drawn_diameters=[], uncertainty=uncertainty)
        results[name] = replace(current, labels=current.automatic, record=record)
        write_study(scans, root / "cohort" / name, ".nii")
        save_result(results[name], root / "cohort_gliomaseg" / name)
    shared_scene.Clear(0)
    worklist.Worklist(root / "cohort").write_tables()
    return root, results


@pytest.fixture
def results(batch, tmp_path):
    shutil.copytree(batch[0] / "cohort", tmp_path / "cohort")
    return batch[1]


@pytest.fixture
def worker_results(panel, in_process_worker, tmp_path):
    """The worker writes the tables. It answers a study's request once this has its result or its error message."""
    outcomes = {}

    def answer(request):
        if not isinstance(request, CohortRequest):
            return None
        if isinstance(outcome := outcomes.get(request.name), Result):
            save_result(outcome, request.output_directory / request.name)
            return [DoneEvent()]
        return [ErrorEvent(outcome)] if outcome else []

    panel.logic.create_worker = lambda: InProcessWorker(tmp_path, answer)
    return outcomes


@pytest.fixture
def output_directory(batch, results, worker_results, tmp_path):
    return shutil.copytree(batch[0] / "cohort_gliomaseg", tmp_path / "cohort_gliomaseg")


def add_new_result(panel, result):
    """Add and select `result`, as a run on the selected scans does."""
    logic, layers = panel.logic, pack_result_layers(result)
    added = SceneResult.add(logic.scene, result, layers=layers, inputs=logic.parameter_node.volumes, name="New")
    logic.select_result(added.node)
    panel.refresh()


def get_open_name(panel):
    return panel.logic.result and panel.logic.result.node.GetName()


def read_rows(directory):
    with (directory / "volumes.csv").open(encoding="utf-8-sig") as file:
        return {row["study"]: row for row in csv.DictReader(file)}


def test_one_key_for_each_study_gives_one_reviewed_table(panel, output_directory, tmp_path, monkeypatch):
    step, names, node_counts = open_worklist(panel, tmp_path / "cohort", monkeypatch), [], set()
    edited = draw_edit(panel)
    while name := get_open_name(panel):
        names.append(name)
        assert (panel.current_step.title, len(panel.logic.parameter_node.volumes)) == ("Review", 4)
        node_counts.add(len(get_nodes_by_class(panel.logic.scene, "vtkMRMLStorableNode")))
        show_step(panel, "Correct")
        assert press_key(panel, "Ctrl+Return")
    assert (names, len(node_counts), panel.current_step) == (["B", "C", "A"], 1, step)
    wait_until(lambda: panel.ui.worklistLabel.text == "3 of 3 reviewed. volumes.csv is up to date.")
    rows = read_rows(output_directory)
    assert [rows[name]["review_state"] for name in "ABC"] == ["accepted", "corrected", "accepted"]
    assert float(rows["B"]["WT_ml"]) == np.count_nonzero(edited) / 1000
    assert np.array_equal(open_result(output_directory / "B").labels.array, edited)
    assert get_nodes_by_class(panel.logic.scene, "vtkMRMLScalarVolumeNode") == []


@pytest.mark.parametrize("action", ["autosave", "other study", "close scene", "quit"])
def test_edits_reach_the_result_directory_unreviewed(panel, output_directory, monkeypatch, action):
    step = open_worklist(panel, output_directory, monkeypatch)
    edited = draw_edit(panel)
    show_step(panel, "Worklist")
    {
        "autosave": panel.autosave,
        "other study": lambda: click_row(panel.ui.worklistTable, 2),
        "close scene": lambda: panel.logic.scene.Clear(0),
        "quit": panel.close,
    }[action]()
    assert np.array_equal(open_result(output_directory / "B").labels.array, edited)
    wait_until(lambda: not step.worklist or step.worklist.is_table_current)
    assert read_rows(output_directory)["B"]["review_state"] == "edited"
    assert panel.storage.list_recovery_directories() == []


def test_output_directory_remembers_its_scans(panel, output_directory, tmp_path, monkeypatch):
    open_worklist(panel, output_directory, monkeypatch)
    assert (get_open_name(panel), panel.logic.result.reference) == ("B", None)
    open_worklist(panel, tmp_path / "cohort", monkeypatch, "cohortButton")
    open_worklist(panel, output_directory, monkeypatch)
    assert panel.logic.result.reference.GetName() == "B T1ce"


def test_studies_open_as_the_background_worker_finishes_them(panel, results, worker_results, tmp_path, monkeypatch):
    step, table = open_worklist(panel, tmp_path / "cohort", monkeypatch), panel.ui.worklistTable
    wait_until(lambda: [row[1] for row in get_cell_texts(table)] == ["Segmenting", "Waiting", "Waiting"])
    worker_results |= {"A": "The T2 and FLAIR look swapped.", "B": results["B"]}
    wait_until(lambda: get_open_name(panel) == "B")
    panel.ui.nextButton.click()
    assert (get_open_name(panel), panel.current_step) == (None, step)
    worker_results["C"] = results["C"]
    wait_until(lambda: get_open_name(panel) == "C")
    show_step(panel, "Worklist")
    assert get_cell_texts(table) == [["B", "Reviewed", "30%"], ["C", "To review", "20%"], ["A", "Failed", ""]]
    wait_until(lambda: step.worklist.is_table_current)
    assert read_rows(tmp_path / "cohort_gliomaseg")["A"]["cause"] == "The T2 and FLAIR look swapped."

    click_row(table, 2)
    assert (panel.current_step.title, panel.ui.runMessage.text) == ("Study", "The T2 and FLAIR look swapped.")
    add_new_result(panel, results["A"])
    panel.ui.nextButton.click()
    wait_until(lambda: step.worklist.is_table_current)
    assert read_rows(tmp_path / "cohort_gliomaseg")["A"]["review_state"] == "accepted"


def test_result_of_other_scans_is_not_shown_on_them(panel, results, output_directory, tmp_path, monkeypatch):
    layer = results["B"].layers["t1ce"]
    write_study({"t1ce": Volume(layer.array[::-1, :, ::-1].copy(), layer.grid)}, tmp_path / "cohort" / "B", ".nii")
    open_worklist(panel, tmp_path / "cohort", monkeypatch)
    assert get_open_name(panel) == "C"
    show_step(panel, "Worklist")
    wait_until(lambda: get_cell_texts(panel.ui.worklistTable)[2] == ["B", "Segmenting", ""])
    panel.close()
    row = read_rows(output_directory)["B"]
    assert (row["status"], row["WT_ml"], row["cause"].startswith("The scans have changed")) == ("failed", "", True)


def test_new_result_replaces_an_edited_one_only_if_confirmed(panel, results, output_directory, tmp_path, monkeypatch):
    open_worklist(panel, tmp_path / "cohort", monkeypatch)
    edited = draw_edit(panel)
    add_new_result(panel, results["B"])
    for is_confirmed, expected, open_name in ((False, edited, "New"), (True, results["B"].labels.array, "C")):
        monkeypatch.setattr(slicer.util, "confirmYesNoDisplay", lambda _, answer=is_confirmed: answer)
        panel.ui.nextButton.click()
        stored = open_result(output_directory / "B")
        assert np.array_equal(stored.labels.array, expected)
        assert (stored.reviewed, get_open_name(panel)) == (is_confirmed, open_name)


def test_saving_as_the_studys_own_directory_is_no_conflict(panel, output_directory, monkeypatch):
    open_worklist(panel, output_directory, monkeypatch)
    edited = draw_edit(panel)
    show_step(panel, "Export")
    panel.ui.saveAsButton.click()
    assert np.array_equal(open_result(output_directory / "B").labels.array, edited)
    assert panel.storage.is_up_to_date(panel.logic.result)


def test_released_results_open_with_their_states(panel, worker_results, tmp_path, monkeypatch):
    directory = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "results_v1", tmp_path / "results")
    step = open_worklist(panel, directory, monkeypatch)
    contents = {file: file.read_bytes() for file in directory.glob("*/*")}
    for item in step.worklist.items:
        step.open_item(item)
        expected = open_result(item.directory)
        assert np.array_equal(panel.logic.result.to_result().labels.array, expected.labels.array)
        assert (item.state == "Reviewed") == expected.reviewed
    step.close_item()
    assert [file for file, content in contents.items() if file.read_bytes() != content] == []


def test_window_responds_during_discovery(panel, output_directory, tmp_path, monkeypatch):
    is_released, discover = threading.Event(), worklist.discover_studies
    monkeypatch.setattr(worklist, "discover_studies", lambda *paths: is_released.wait(20) and discover(*paths))
    step = show_step(panel, "Worklist")
    answer_file_dialogs(monkeypatch, tmp_path / "cohort")
    panel.ui.openWorklistButton.click()
    process_events()
    assert panel.ui.worklistLabel.text == "Looking for studies in cohort..."
    show_step(panel, "Study")
    is_released.set()
    wait_until(lambda: step.worklist)
    assert (len(step.worklist.items), panel.current_step.title, panel.logic.result) == (3, "Study", None)


def test_failed_discovery_is_shown(panel, tmp_path, monkeypatch):
    open_worklist(panel, tmp_path, monkeypatch)
    assert "holds no studies" in panel.ui.worklistMessage.text


def test_damaged_result_is_listed_and_skipped(panel, output_directory, monkeypatch):
    (output_directory / "B" / "review.npz").write_bytes(b"damaged")
    open_worklist(panel, output_directory, monkeypatch)
    assert get_open_name(panel) == "C"
    show_step(panel, "Worklist")
    click_row(panel.ui.worklistTable, 2)
    assert "review.npz is missing or damaged" in panel.ui.worklistMessage.text
    assert get_open_name(panel) == "C"


def test_study_stays_open_if_it_cannot_be_saved(panel, results, output_directory, monkeypatch):
    open_worklist(panel, output_directory, monkeypatch)
    edited = draw_edit(panel)
    save_result(results["B"].mark_reviewed(), output_directory / "B")  # a second reader
    panel.ui.nextButton.click()
    assert ("changed by another program" in panel.ui.summaryMessage.text, get_open_name(panel)) == (True, "B")
    panel.autosave()
    (recovery_file,) = panel.storage._recovery_root.glob("*/measurements.json")
    assert np.array_equal(open_result(recovery_file.parent).labels.array, edited)
    show_step(panel, "Export")
    answer_file_dialogs(monkeypatch, output_directory.parent)
    panel.ui.saveAsButton.click()
    assert np.array_equal(open_result(output_directory.parent / "B").labels.array, edited)
