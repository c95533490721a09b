"""From DICOM series, in Slicer's database or in a worklist, to DICOM exports."""

from types import SimpleNamespace

import highdicom
import numpy as np
import pydicom
import pytest
import slicer
import vtk
from GliomaSegSlicer.mrml.dicom import list_dicom_files
from GliomaSegSlicer.self_test import wait_for_result
from scipy.spatial.transform import Rotation

from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.result_directory import save_result
from Testing.support.dicom import PROTOCOLS, STUDY, write_dicom_study, write_series
from Testing.support.panel import draw_edit, open_worklist, process_events, select_item, show_step


def load_series(scene, files):
    """Load a series as Slicer's DICOM module does: with ITK's reader, and with its UIDs in the subject hierarchy."""
    header, file_list = pydicom.dcmread(files[0], stop_before_pixels=True), vtk.vtkStringArray()
    for file in files:
        file_list.InsertNextValue(str(file))
    node = slicer.modules.volumes.AddArchetypeScalarVolume(str(files[0]), "Unnamed Series", 0, file_list)
    node.SetAttribute("DICOM.instanceUIDs", " ".join(file.name for file in files))
    hierarchy = scene.GetSubjectHierarchyNode()
    study = hierarchy.GetItemByUID("DICOM", header.StudyInstanceUID)
    if not study:
        study = hierarchy.CreateStudyItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "patient"), "study")
        hierarchy.SetItemUID(study, "DICOM", header.StudyInstanceUID)
    hierarchy.SetItemUID(hierarchy.CreateItem(study, node), "DICOM", header.SeriesInstanceUID)
    return node


@pytest.fixture
def series_files(synthetic, tmp_path, monkeypatch):
    """An oblique study of 4 mm slices in the database. Its first series is a FLAIR of lower rank."""
    directory, rotation = tmp_path / "cohort" / "P1", np.eye(4)
    rotation[:3, :3] = Rotation.from_euler("x", 12, degrees=True).as_matrix()
    scans = {}
    for sequence in ("t1ce", "flair"):
        volume = synthetic[0][sequence]
        grid = volume.grid.apply_transform(rotation)
        scans[sequence] = Volume(volume.array[::4], Grid(volume.array[::4].shape, grid.affine * (4, 1, 1, 1)))
    partial = scans["flair"].crop((slice(12, 18), slice(0, 156), slice(0, 128)))
    files = {"partial": write_series(partial, directory, **PROTOCOLS["flair"] | {"SeriesNumber": 2})}
    monkeypatch.setattr(slicer, "dicomDatabase", SimpleNamespace(fileForInstance=directory.joinpath), raising=False)
    return files | write_dicom_study(scans, directory)


def assert_seg_has_labels(path, labels, source_files):
    seg = highdicom.seg.segread(path)
    uids = [pydicom.dcmread(file, stop_before_pixels=True).SOPInstanceUID for file in source_files]
    frames = seg.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True, combine_segments=True)
    assert np.array_equal(frames, labels)
    assert seg.StudyInstanceUID == STUDY["StudyInstanceUID"]


def test_edited_mask_is_exported_to_its_series(
    panel, series_files, export_to, in_process_worker, tmp_path, monkeypatch
):
    logic, ui = panel.logic, panel.ui
    nodes = {}
    for name, files in series_files.items():
        nodes[name] = load_series(logic.scene, files)
        process_events()
    assert logic.parameter_node.volumes == {name: node for name, node in nodes.items() if name != "partial"}
    select_item(ui.methodInput, "fast")
    monkeypatch.setattr("GliomaSegLib.validation.content_checks.check_content", lambda *_: [])
    logic.start_segmentation()
    result = wait_for_result(logic)
    panel.refresh()
    edited, current = draw_edit(panel), result.to_result()
    assert current.record.scans["flair"].series == "5"

    assert export_to(".dcm", tmp_path / "seg") == ""
    assert_seg_has_labels(tmp_path / "seg.dcm", edited, series_files["t1ce"])

    assert export_to(".sr.dcm", tmp_path / "sr.dcm") == ""
    elements = pydicom.dcmread(tmp_path / "sr.dcm").iterall()
    numbers = [float(element.value) for element in elements if element.keyword == "NumericValue"]
    assert pytest.approx(np.count_nonzero(edited) * 0.004, abs=0.01) in numbers

    select_item(ui.exportScanInput, "flair")
    ui.marginInput.value = 10
    assert export_to(".rtstruct.dcm", tmp_path / "rt.dcm") == ""
    rtstruct = pydicom.dcmread(tmp_path / "rt.dcm")
    referenced_series = {element.value for element in rtstruct.iterall() if element.keyword == "SeriesInstanceUID"}
    assert pydicom.dcmread(series_files["flair"][0]).SeriesInstanceUID in referenced_series
    assert sum("10" in roi.ROIName for roi in rtstruct.StructureSetROISequence) == 2

    save_result(current, tmp_path / "cohort_gliomaseg" / "P1")
    logic.scene.Clear(0)
    process_events()
    open_worklist(panel, tmp_path / "cohort", monkeypatch)
    assert len(logic.parameter_node.volumes) == 2
    show_step(panel, "Export")
    select_item(ui.exportScanInput, "")
    assert export_to(".dcm", tmp_path / "from_worklist.dcm") == ""
    assert_seg_has_labels(tmp_path / "from_worklist.dcm", edited, series_files["t1ce"])


def test_scan_from_dicom_has_no_files_without_a_database(scene):
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    node.SetAttribute("DICOM.instanceUIDs", "1.2.3")
    assert list_dicom_files(node) == []
