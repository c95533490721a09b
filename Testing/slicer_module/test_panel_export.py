"""Exports keep every edit, and replace no file of the user's."""

import datetime
from pathlib import Path

import numpy as np
import pypdf
import pytest
import slicer
from GliomaSegSlicer.mrml.scene_result import SceneResult
from GliomaSegSlicer.mrml.segments import add_segments
from GliomaSegSlicer.mrml.study_names import get_study_name
from PySide6 import QtWidgets

from GliomaSegLib import InputError
from GliomaSegLib.core.labels import TUMOUR_SEGMENTS, Label
from GliomaSegLib.io.label_maps import read_label_map, read_segmentation
from Testing.support.mrml import add_dicom_hierarchy, add_volumes, paint_segment
from Testing.support.panel import (
    answer_file_dialogs,
    get_editor_logic,
    process_events,
    select_node,
)
from Testing.support.studies import draw_spheres


def test_training_case_is_refused_in_a_directory_of_scans(saved_result, export_to, tmp_path, monkeypatch):
    monkeypatch.setattr(slicer.util, "confirmYesNoDisplay", lambda _: True, raising=False)
    scan = tmp_path / f"{tmp_path.name}_t1.nii.gz"
    scan.write_bytes(b"original")
    assert "already holds images" in export_to("case", tmp_path)
    assert (scan.read_bytes(), list(tmp_path.iterdir())) == (b"original", [scan])
    (tmp_path / "empty").mkdir()
    assert export_to("case", tmp_path / "empty") == ""
    assert len(list((tmp_path / "empty").glob("*.nii.gz"))) == 5


def test_export_does_not_replace_a_loaded_scan(saved_result, export_to, tmp_path):
    scan = tmp_path / "t1ce.nii.gz"
    scan.write_bytes(b"original")
    saved_result.reference.GetStorageNode().SetFileName(str(scan))
    assert "is loaded in this scene" in export_to(".nii.gz", scan)
    assert scan.read_bytes() == b"original"


def test_export_confirms_overwrite_for_appended_suffix(saved_result, export_to, tmp_path, monkeypatch):
    monkeypatch.setattr(slicer.util, "confirmYesNoDisplay", lambda _: False, raising=False)
    (tmp_path / "volumes.csv").write_text("original")
    assert export_to(".csv", tmp_path / "volumes") == "Nothing was exported."
    assert (tmp_path / "volumes.csv").read_text() == "original"


@pytest.mark.parametrize("segment", TUMOUR_SEGMENTS, ids=lambda segment: segment.id)
def test_any_tumour_label_painted_without_t1ce_is_exported(panel, saved_result, export_to, tmp_path, segment):
    result = SceneResult(panel.logic.scene.GetFirstNode("GliomaSeg", "vtkMRMLSegmentationNode"))
    select_node(panel.ui.resultInput, result.node)
    before = result.read_labels()
    stroke = draw_spheres(before.grid, ((44, 36, 20), 3, 1))
    paint_segment(get_editor_logic(panel), result.node.GetSegmentation().AddEmptySegment("", segment.name), stroke)
    process_events()
    expected = np.where(stroke.array, Label.ED.value, before.array)
    assert result.to_result().volumes_ml["WT"] == np.count_nonzero(expected) / 1000
    assert export_to(".seg.nrrd", tmp_path / "mask") == export_to(".nii.gz", tmp_path / "mask") == ""
    assert np.array_equal(read_segmentation(tmp_path / "mask.seg.nrrd", before.grid).array, expected)
    assert np.array_equal(read_label_map(tmp_path / "mask.nii.gz").array, expected)


def test_report_omits_a_removed_island(panel, saved_result, export_to, tmp_path):
    assert export_to(".html", tmp_path / "before") == ""
    labels = saved_result.read_labels().array
    labels[..., 45:] = 0
    panel.editor.apply_labels(labels)
    assert export_to(".html", tmp_path / "after") == ""
    listed = [
        "lies apart from the main tumour" in (tmp_path / f"{name}.html").read_text("utf-8")
        for name in ("before", "after")
    ]
    assert listed == [True, False]


def test_pdf_and_copied_summary_state_the_edited_volume(panel, saved_result, export_to, tmp_path):
    labels = saved_result.read_labels().array
    labels[:20] = 0
    panel.editor.apply_labels(labels)
    expected = f"{np.isin(labels, (1, 2, 3)).sum() / 1000:.1f} mL"
    assert export_to(".pdf", tmp_path / "report") == ""
    assert panel.ui.exportLabel.text == "Wrote report.pdf."
    panel.ui.summaryButton.click()
    pdf_text = " ".join(pypdf.PdfReader(tmp_path / "report.pdf").pages[0].extract_text().split())
    for text in (pdf_text, QtWidgets.QApplication.clipboard().text()):
        assert f"Whole tumour including edema: {expected}" in text
        assert "edited, not reviewed" in text


def test_set_labels_clears_overlapping_segments(saved_result):
    before = saved_result.read_labels()
    saved_result.node.GetSegmentation().RemoveSegment("ED")
    edema = next(segment for segment in TUMOUR_SEGMENTS if segment.label == Label.ED.value)
    add_segments(saved_result.node, draw_spheres(before.grid, ((22, 24, 20), 14, Label.ED)), [edema])
    expected = saved_result.read_labels().array * (before.array != Label.ET.value)
    saved_result.set_labels(expected)
    assert np.array_equal(saved_result.read_labels().array, expected)


def test_segments_stored_as_surfaces_are_refused(saved_result):
    saved_result.node.CreateClosedSurfaceRepresentation()
    saved_result.node.SetSourceRepresentationToClosedSurface()
    with pytest.raises(InputError, match="no longer stored as voxels"):
        saved_result.read_labels()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["a/UPENN_007_t1.nii.gz", "a/UPENN_007_t1ce.nii.gz"], "UPENN_007"),
        (["anat/sub-01_ses-2_T1w.nii", "anat/sub-01_ses-2_FLAIR.nii"], "sub-01_ses-2"),
        (["case 12/t1.nrrd", "case 12/t2.nrrd"], "case 12"),
        (["Roe_Jane/Roe_1.dcm", "Roe_Jane/Roe_90.dcm"], "Study"),
    ],
)
def test_study_is_named_after_its_files(saved_result, files, expected):
    nodes = [saved_result.node.GetNodeReference(role) for role in ("GliomaSegInputt1", "GliomaSegInputt2")]
    for node, file in zip(nodes, files, strict=True):
        node.GetStorageNode().SetFileName(f"/{file}")
    assert get_study_name(nodes) == expected


def test_dicom_study_is_not_named_after_its_patient(scene, saved_result):
    scans = dict.fromkeys(("t1", "t2"), saved_result.layers["t1"])
    names = [
        get_study_name(add_dicom_hierarchy(scene, add_volumes(scene, scans, "Roe_"), uid).values()) for uid in "12"
    ]
    assert names == ["Study-6b86b2", "Study-d4735e"]  # the SHA-256 of each UID


def test_export_proposes_the_study_reader_and_date_in_the_last_directory(
    panel, saved_result, export_to, tmp_path, monkeypatch
):
    ui = panel.ui
    saved_result.set_name("P/7")
    assert export_to(".nii.gz", tmp_path / "first") == ""
    assert panel.get_export_path(".csv") == tmp_path / "P_7.csv"
    ui.readerInput.text = "AB"
    ui.dateInput.click()
    calls = answer_file_dialogs(monkeypatch, "")
    ui.exportButton.click()
    assert Path(calls[0][2]) == tmp_path / f"P_7_AB_{datetime.date.today()}.nii.gz"


def test_dicom_format_is_refused_before_a_dialog(panel, saved_result, export_to, tmp_path):
    assert "not made from DICOM" in export_to(".rtstruct.dcm", tmp_path / "rt.dcm")
    assert panel.ui.marginInput.visible
