import warnings

import numpy as np
import pydicom
import pytest

from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.imaging.volume import Volume
from Testing.export.helpers import DICOM_FORMATS, GRID, create_study_result, export_dicom, read_seg, write_scan


def create_edited_study(study_directory, **tags):
    """Return the result of a series, whose `tags` are then set as raw values or, if None, deleted."""
    result = create_study_result({"t1ce": write_scan(study_directory)})
    with warnings.catch_warnings(action="ignore"):
        for file in (study_directory / "t1ce").iterdir():
            image = pydicom.dcmread(file)
            for keyword, value in tags.items():
                image.pop(keyword, None) if value is None else setattr(image, keyword, value)
            image.save_as(file)
    return result


def get_values(dataset, keywords):
    return {keyword: str(dataset[keyword].value or "") for keyword in keywords}


def test_deleted_attributes(tmp_path):
    keywords = ["FrameOfReferenceUID", "SliceThickness", "PatientName", "PatientID", "StudyDate", "StudyInstanceUID"]
    result = create_edited_study(tmp_path / "study", **dict.fromkeys([*keywords, "SeriesNumber"]))
    seg, rtstruct, report = (export_dicom(result, tmp_path / "study", name) for name in DICOM_FORMATS)
    assert np.array_equal(read_seg(tmp_path / "seg.dcm", GRID)[3], result.labels.array == 3)
    assert seg.FrameOfReferenceUID == rtstruct.FrameOfReferenceUID
    assert seg.StudyInstanceUID == rtstruct.StudyInstanceUID == report.StudyInstanceUID
    (note,) = export_result(result, tmp_path / "a.dcm", dicom_files=tmp_path / "study")
    assert "no FrameOfReferenceUID" in note


@pytest.mark.parametrize(
    ("format_name", "values"),
    [
        ("seg", {"PatientSex": ("U", ""), "PatientBirthDate": ("00000000", ""), "PatientName": ("ANON", "ANON")}),
        ("rtstruct", {"PatientSex": ("female", "F"), "StudyDate": ("2024-01-31", "20240131")}),
        ("rtstruct", {"StudyTime": ("10:15:00", "101500"), "PatientBirthDate": ("19700231", "")}),
        ("sr", {"AccessionNumber": ("A" * 20, ""), "StudyID": ("7\\8", ""), "StudyTime": ("NONE", "")}),
        ("seg", {"PatientIdentityRemoved": ("YES", "YES"), "LossyImageCompression": ("01", "01")}),
    ],
)
def test_invalid_values(tmp_path, format_name, values):
    result = create_edited_study(tmp_path / "study", **{keyword: pair[0] for keyword, pair in values.items()})
    dataset = export_dicom(result, tmp_path / "study", format_name)
    assert get_values(dataset, values) == {keyword: pair[1] for keyword, pair in values.items()}


@pytest.mark.parametrize("format_name", DICOM_FORMATS)
def test_invalid_uids_are_copied(tmp_path, format_name):
    uids = {"StudyInstanceUID": "1.02.3f", "FrameOfReferenceUID": "1.2." + "3" * 70}
    result = create_edited_study(tmp_path / "study", **uids)
    export_result(result, tmp_path / "a.dcm", format=format_name, dicom_files=tmp_path / "study")
    assert all(uid.encode() in (tmp_path / "a.dcm").read_bytes() for uid in uids.values())


@pytest.mark.parametrize(
    ("format_name", "character_set", "name", "encoding"),
    [
        ("seg", ["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう", "iso2022_jp"),
        ("seg", "ISO_IR 144", "Иванов^Пётр", "iso8859_5"),
        ("rtstruct", "ISO_IR 192", "王^小東", "utf-8"),
        ("sr", "ISO IR 144", "Иванов^Пётр", "iso8859_5"),
        ("rtstruct", None, "Müller^Jörg", "latin-1"),
        ("rtstruct", None, "Müller^Jörg", "utf-8"),
    ],
)
def test_character_sets(tmp_path, format_name, character_set, name, encoding):
    text = name.encode(encoding)
    result = create_edited_study(tmp_path / "study", SpecificCharacterSet=character_set, PatientName=text)
    dataset = export_dicom(result, tmp_path / "study", format_name)
    assert dataset.get_item("PatientName").value.rstrip() == text
    assert dataset.PatientName == name


@pytest.mark.parametrize(("format_name", "modality"), [("seg", "SEG"), ("rtstruct", "RTSTRUCT"), ("sr", "SR")])
def test_empty_mask(tmp_path, format_name, modality):
    labels = Volume(np.zeros(GRID.shape, np.uint8), GRID)
    result = create_study_result({"t1ce": write_scan(tmp_path / "study")}, labels)
    options = {"margin_mm": 10} if format_name == "rtstruct" else {}
    dataset = export_dicom(result, tmp_path / "study", format_name, **options)
    assert (dataset.Modality, dataset.PatientID) == (modality, "ID-4711")
