import csv

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from GliomaSegLib import InputError
from GliomaSegLib.cli import run_command
from GliomaSegLib.core.labels import Label
from GliomaSegLib.export import exporters
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.export.interface import Exporter
from GliomaSegLib.io.result_directory import save_result


class VoxelCountExporter(Exporter):
    suffix = ".count.csv"
    description = "Voxel count"

    def write(self, result, path, options):
        path.write_text(str(np.count_nonzero(result.labels.array)))


def test_registered_format_available_in_cli(edited_result, tmp_path, monkeypatch):
    monkeypatch.setattr(exporters, "EXPORTERS", (*exporters.EXPORTERS, VoxelCountExporter()))
    save_result(edited_result, tmp_path / "result")
    command = ["export", str(tmp_path / "result"), str(tmp_path / "mask.count.csv")]
    assert run_command(command) == 0
    assert int((tmp_path / "mask.count.csv").read_text()) == np.count_nonzero(edited_result.labels.array)
    assert (run_command(command), run_command([*command, "--overwrite"])) == (2, 0)


@pytest.mark.parametrize(("name", "message"), [("mask.xyz", "names no format"), ("mask.dcm", "not made from DICOM")])
def test_unavailable_format_rejected(edited_result, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        export_result(edited_result, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_nifti_enhancing_label(edited_result, tmp_path):
    export_result(edited_result, tmp_path / "mask.nii.gz", enhancing_label=4)
    labels, exported_labels = edited_result.labels.array, np.asarray(nibabel.load(tmp_path / "mask.nii.gz").dataobj).T
    assert np.array_equal(exported_labels, np.where(labels == Label.ET.value, 4, labels))


def test_csv_columns(edited_result, tmp_path):
    export_result(edited_result, tmp_path / "table.csv")
    lines = (tmp_path / "table.csv").read_text("utf-8-sig").splitlines()
    assert lines[0].startswith(
        "lesion,side,WT_ml,TC_ml,ET_ml,ED_ml,NCR_ml,at_least,longest_mm,perpendicular_mm,product_mm2,measurable,"
    )
    total, lesion = csv.DictReader(lines)
    assert float(total["WT_ml"]) == float(lesion["WT_ml"]) == edited_result.volumes_ml["WT"]
    assert total["overrides"] == "It <b>looked</b> swapped."
    with pytest.raises(InputError, match="exists"):
        export_result(edited_result, tmp_path / "table.csv")


@pytest.mark.parametrize("name", ["M.NII.GZ", "M.Nii", "M.SEG.NRRD"])
def test_upper_case_suffix(edited_result, tmp_path, name):
    export_result(edited_result, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    image = sitk.ReadImage((tmp_path / name).rename(tmp_path / name.lower()))
    assert np.array_equal(sitk.GetArrayFromImage(image), edited_result.labels.array)


@pytest.mark.parametrize(
    ("name", "format_name", "expected_format"),
    [("a.dcm", None, "seg"), ("a.SR.dcm", None, "sr"), ("a.dcm", "RTSTRUCT", "rtstruct"), ("RS001", "sr", "sr")],
)
def test_dicom_format_selection(name, format_name, expected_format):
    assert exporters.get_exporter(name, format_name).format_name == expected_format


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.dcm", {"margin_mm": 5}, "--margin applies to none.*RTSTRUCT"),
        ("a.dcm", {"format": "rtstruct", "margin_mm": float("nan")}, "--margin is nan"),
        ("a.dcm", {"format": "rtdose"}, "must be one of seg, rtstruct, sr"),
        ("a.dcm", {"series": "dwi"}, "--series is 'dwi'"),
        ("a.nii", {"format": "seg"}, r"applies to a \.dcm file"),
        ("a.nii", {"series": 3}, "--series applies to none"),
        ("a.nii", {"align": "t2"}, "neither is given"),
        ("a.csv", {"grid": "t2"}, "--grid applies to none"),
    ],
)
def test_inapplicable_option_refused(edited_result, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        export_result(edited_result, tmp_path / name, **options)


def test_failed_export_writes_no_file(edited_result, tmp_path):
    with pytest.raises(InputError, match="earlier release"):
        export_result(edited_result, [tmp_path / "a.csv", tmp_path / "a.nii"], grid="t2")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "expected"),
    [("out/RTSTRUCT.dcm", "rtstruct"), ("a.rtstruct.dcm", "rtstruct"), ("sr.dcm", "sr"), ("usr.dcm", "seg")],
)
def test_file_name_selects_dicom_format(name, expected):
    assert exporters.get_exporter(name).format_name == expected
    assert exporters.get_exporter(name, "seg").format_name == "seg"
