import subprocess
import sys
import time
from unittest.mock import Mock

import numpy as np
import pytest
import slicer
from GliomaSegSlicer.logic import SegmentationLogic
from GliomaSegSlicer.mrml.segments import show_surfaces
from GliomaSegSlicer.paths import ROOT
from GliomaSegSlicer.self_test import run_self_test, wait_for_result
from GliomaSegSlicer.worker_client import WorkerClient
from vtk.util.numpy_support import vtk_to_numpy

from GliomaSegLib import ContentError, InputError, segment
from GliomaSegLib.core.labels import LABEL_SCHEMA, TUMOUR_SEGMENTS, Label, Region
from GliomaSegLib.core.options import Options
from GliomaSegLib.worker import run_cache, server
from GliomaSegLib.worker.messages import SegmentationRequest, deserialize_event, serialize_request
from Testing.support.lesions import draw_result

BLOCKED_WORKER = """input(); print('{"event": "progress", "stage": "Blocked"}', flush=True); input()"""


def list_node_ids(scene):
    return [node.GetID() for node in scene.GetNodes()]


def wait_until_stage(logic, stage):
    deadline = time.monotonic() + 100
    while logic.stage != stage:
        assert logic.poll_result() is None
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_second_run_reuses_worker_and_keeps_first_result(logic, synthetic, monkeypatch):
    monkeypatch.setattr("GliomaSegSlicer.self_test.create_phantom", lambda: synthetic)
    first, worker = run_self_test(logic), logic.worker
    edited = first.read_labels().array * (first.read_labels().array != Label.ED.value)
    first.set_labels(edited)
    logic.parameter_node.set_option("method", "fast")
    logic.start_segmentation(override_checks=True)
    second = wait_for_result(logic)
    assert logic.worker is worker
    assert not list(worker.temporary_directory.iterdir())
    assert np.array_equal(first.read_labels().array, edited)
    assert (logic.result.node, second.record.provenance.options.method) == (second.node, "fast")


@pytest.mark.parametrize(
    ("change", "expected_counts"), [(None, [1, 1]), ("voxel", [2, 2]), ("option", [1, 2]), ("checks", [1, 2])]
)
def test_speculative_run_is_reused_unless_changed(
    logic, inputs, in_process_worker, monkeypatch, change, expected_counts
):
    stages = {"load_study": Mock(), "segment_loaded_study": Mock(return_value=draw_result(((20, 20, 20), 8, Label.ED)))}
    for name, stage in stages.items():
        monkeypatch.setattr(run_cache, name, stage)
    worker = logic.ensure_worker()
    for _ in range(2):
        logic.start_speculative_run()
    assert (stages["segment_loaded_study"].call_count, list(worker.temporary_directory.iterdir())) == (1, [])
    if change == "voxel":  # without `Modified`, as a script can
        vtk_to_numpy(inputs["t2"].GetImageData().GetPointData().GetScalars())[0] += 1
    if change == "option":
        logic.parameter_node.set_option("small_enhancing", "keep")
    logic.start_segmentation(accepted_checks=["contrast"] * (change == "checks"))
    assert wait_for_result(logic).read_labels().array.any()
    logic.start_speculative_run()  # the selection has its result
    assert [stage.call_count for stage in stages.values()] == expected_counts
    logic.parameter_node.set_option("fusion", "paper")
    logic.start_speculative_run()
    assert stages["segment_loaded_study"].call_count == expected_counts[1] + 1


def test_repeated_run_reuses_the_result(logic, inputs, in_process_worker, monkeypatch):
    segment_loaded_study = Mock(return_value=draw_result(((20, 20, 20), 8, Label.ED)))
    monkeypatch.setattr(run_cache, "load_study", Mock())
    monkeypatch.setattr(run_cache, "segment_loaded_study", segment_loaded_study)
    results = []
    for _ in range(2):
        logic.start_segmentation()
        results.append(wait_for_result(logic))
    assert segment_loaded_study.call_count == 1
    assert results[0].node is not results[1].node
    assert results[1].read_labels().array.any()


@pytest.mark.parametrize("has_changed", [False, True])
def test_changed_option_cancels_speculative_run(logic, inputs, in_process_worker, monkeypatch, has_changed):
    requests, completed_stages = [], []

    def load_study(study, options, progress):
        logic.parameter_node.set_option("method", "fast" if has_changed else options.method)
        logic.start_segmentation()
        progress("Normalizing the scans")
        completed_stages.append("Normalizing the scans")

    monkeypatch.setattr(run_cache, "load_study", load_study)
    logic.ensure_worker().send_request = requests.append
    logic.start_speculative_run()
    server.handle_request(requests[0], None)
    assert completed_stages == ([] if has_changed else ["Normalizing the scans"])
    assert [request.study_directory.exists() for request in requests] == [False, True]


def test_real_study_matches_library_after_swap(logic, data, in_process_worker):
    directory = data / "original" / "BraTS-GLI-00001-000"
    for file in directory.iterdir():
        slicer.modules.volumes.AddArchetypeVolume(str(file), file.name.removesuffix(".nii.gz"))
    logic.parameter_node.infer_inputs()
    logic.parameter_node.set_option("method", "fast")
    logic.parameter_node.swap_sequences("t2", "flair")
    logic.start_segmentation()
    with pytest.raises(ContentError, match="swapped") as raised:
        wait_for_result(logic)
    logic.parameter_node.swap_sequences(*raised.value.swap)
    logic.start_segmentation()
    result, expected = wait_for_result(logic), segment(directory, method="fast")
    assert {row[0]: float(row[2]) for row in result.get_table_rows()} == pytest.approx(expected.volumes_ml, abs=0.003)
    show_surfaces(result.node)
    segmentation = result.node.GetSegmentation()
    assert segmentation.GetSegmentIDs() == ("NCR", "ED", "ET")
    for definition in TUMOUR_SEGMENTS:
        assert segmentation.GetSegment(definition.id).GetRepresentation("Closed surface").GetNumberOfPoints() > 100
        assert definition.code.value in segmentation.GetSegment(definition.id).GetTerminology()
    view = logic.scene.GetFirstNodeByClass("vtkMRMLSliceNode").GetSliceToRAS()
    index = expected.labels.grid.lps_to_index(np.array([view.GetElement(axis, 3) for axis in range(3)]) * (-1, -1, 1))
    assert expected.labels.array[tuple(index.round().astype(int))] in LABEL_SCHEMA.get_labels(Region.TC)


@pytest.mark.parametrize("interruption", ["cancel", "kill", "remove an input"])
def test_interrupted_run_leaves_no_nodes_or_files(logic, inputs, interruption):
    logic.create_worker = lambda: WorkerClient([sys.executable, "-c", BLOCKED_WORKER])
    logic.start_segmentation(override_checks=True)
    worker = logic.worker
    wait_until_stage(logic, "Blocked")
    if interruption == "remove an input":
        logic.scene.RemoveNode(inputs["t2"])
    before = list_node_ids(logic.scene)
    if interruption == "cancel":
        logic.stop_worker()
    else:
        if interruption == "kill":
            worker.process.kill()
        with pytest.raises(InputError, match="ended unexpectedly" if interruption == "kill" else "was removed"):
            wait_for_result(logic)
    assert (logic.is_running, list_node_ids(logic.scene)) == (False, before)
    assert worker.process.wait(10) is not None
    assert not list(worker.temporary_directory.glob("*/*"))


def test_worker_exits_with_launcher(scene, inputs):
    launcher = [sys.executable, "-c", "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]])"]
    logic = SegmentationLogic(scene, lambda: WorkerClient(launcher))
    logic.start_segmentation(override_checks=True)
    wait_until_stage(logic, "Running the 3D UNet")
    search = ["pgrep", "-f", str(logic.worker.temporary_directory)]
    assert len(subprocess.check_output(search).split()) == 2
    logic.stop_worker()
    deadline = time.monotonic() + 20
    while subprocess.run(search, capture_output=True).stdout:
        assert time.monotonic() < deadline


def test_worker_without_standard_error_reports_an_unexpected_error(tmp_path):
    command = ["sh", "-c", 'exec "$0" -m GliomaSegLib.worker "$1" 2>&-', sys.executable, tmp_path / "temporary"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        (tmp_path / "study.json").write_text("{}")
        process.stdin.write(serialize_request(SegmentationRequest(tmp_path, Options())))
        _, event = (deserialize_event(process.stdout.readline()) for _ in range(2))
        assert ("KeyError" in event.message, "unpack_study" in event.traceback, process.poll()) == (True, True, None)


def test_worker_that_cannot_start_names_the_cause():
    worker = WorkerClient([sys.executable, "-c", "import missing_package"])
    worker.process.wait()
    (event,) = worker.read_events()
    worker.close()
    assert event.message.endswith("No module named 'missing_package'")
