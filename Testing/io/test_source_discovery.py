import shutil

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.result_directory import RESULT_FILES
from GliomaSegLib.io.source_discovery import find_sources
from Testing.support.dicom import PROTOCOLS, write_dicom_study, write_series
from Testing.support.studies import create_empty_files, write_study

GRID = Grid.create_canonical((10, 12, 12))
VOLUMES = {name: Volume(np.full(GRID.shape, value, np.int16), GRID) for value, name in enumerate(("t1", "t2", "flair"))}


def find_scan_names(study_directory, **scan_paths):
    return {sequence: file.name for sequence, file in find_sources(study_directory, scan_paths).scans.items()}


def test_explicit_sequences(tmp_path):
    images = write_study(VOLUMES, tmp_path / "images")
    write_dicom_study(VOLUMES, tmp_path / "dicom")
    assert find_sources(images).read().explicit_sequences == set()
    assert find_sources(images, {"t1": images / "scan_t1.nii.gz"}).read().explicit_sequences == {"t1"}
    assert find_sources(tmp_path / "dicom", series={"t2": 4}).read().explicit_sequences == {"t2"}
    assert find_sources(images / "scan_t2.nii.gz", order=["T2w"]).read().explicit_sequences == {"t2"}


def test_unused_file_reasons(tmp_path):
    used = ["t1.mhd", "t1.raw", "t1ce.nii", "t2.nii", "flair.nii", "other_t2.nii"]
    create_empty_files(tmp_path, *used, "adc.nii", "scan9.nii", "t1.json", "t2.mgz", "old/t1.nii", ".DS_Store")
    assert find_sources(tmp_path, {"t2": tmp_path / "other_t2.nii"}).unused_inputs == {
        "adc.nii": "it is not a T1, T1ce, T2 or FLAIR",
        "scan9.nii": "neither its name nor its tags identify a sequence",
        "t2.nii": "another scan is the T2",
        "t1.json": "it is not a scan",
        "t2.mgz": "its format is not NIfTI, NRRD, MHA or DICOM",
        "old": "every sequence was found outside this directory",
    }


def test_unused_series_reasons(tmp_path):
    files = write_dicom_study(VOLUMES, tmp_path)
    shutil.copy(files["t2"][0], tmp_path / "0 copy")
    write_series(VOLUMES["t2"], tmp_path / "b", **PROTOCOLS["t2"] | {"SeriesNumber": 7})
    write_series(VOLUMES["t2"], tmp_path / "c", SeriesNumber=8, SeriesDescription="DWI")
    unused = find_sources(tmp_path, series={"t2": 4}).unused_inputs
    assert {name.partition(" (")[0]: reason for name, reason in unused.items()} == {
        "series 7 'AX TSE'": "another scan is the T2",
        "series 8 'DWI'": "it is a diffusion image",
        "0 copy": "it is no slice of a DICOM series, or is a copy of one",
    }


@pytest.mark.parametrize("location", ["dicom", "elsewhere"])
def test_explicit_paths_combine_with_dicom(tmp_path, location):
    write_dicom_study(dict.fromkeys(PROTOCOLS, VOLUMES["t2"]), tmp_path / "dicom")
    create_empty_files(tmp_path / location, "t2.nii", "flair.nii")
    scan_paths = {sequence: tmp_path / location / f"{sequence}.nii" for sequence in ("t2", "flair")}
    scans = find_sources(tmp_path / "dicom", scan_paths).scans
    assert (scans.pop("t1").number, scans.pop("t1ce").number, scans) == (3, 9, scan_paths)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("later/t1ce.nii.gz", "t1ce.nii.gz appears to be the T1ce.*--t1ce FILE"),
        ("t1ce.mgz", "t1ce.mgz appears to be the T1ce.*convert"),
        ("t1c.nii (1).gz", "appears to be the T1ce.*Unpack"),
    ],
)
def test_omitted_sequence_refused(tmp_path, name, expected):
    with pytest.raises(InputError, match=expected):
        find_sources(create_empty_files(tmp_path, "t1.nii", "t2.nii", "flair.nii", name))


def test_sequence_in_other_format_refused(tmp_path):
    write_dicom_study({"t1": VOLUMES["t1"], "t2": VOLUMES["t2"]}, tmp_path)
    with pytest.raises(InputError, match=r"flair.nii appears to be the FLAIR"):
        find_sources(create_empty_files(tmp_path, "flair.nii"))
    with pytest.raises(InputError, match=r"series 3 .* appears to be the T1.*--series t1=3"):
        find_sources(create_empty_files(tmp_path, "t2.nii"))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"order": ["t1", "t2"]}, "--order names the volumes of a 4-D file"),
        ({"series": {"t1": 3}}, "holds none"),
        ({"series": {"T1w": 3}}, "not a sequence"),
        ({"series": {"t1": 3}, "scan_paths": {"t1": "t1.nii"}}, "Both --t1 and --series"),
    ],
)
def test_ineffective_argument_refused(tmp_path, arguments, expected):
    with pytest.raises(InputError, match=expected):
        find_sources(create_empty_files(tmp_path, "t1.nii", "t2.nii"), **arguments)


def test_other_files_and_results_ignored(tmp_path):
    names = ["a_t1.nii.gz", "a_t1ce.nii.gz", "a_flair.nii.gz", "._a_t1.nii.gz", "a_seg.nii.gz", "a_dwi.nii.gz"]
    create_empty_files(tmp_path, *(f"anat/{name}" for name in names), *(f"out/{name}" for name in RESULT_FILES))
    assert find_scan_names(tmp_path) == {"t1": "a_t1.nii.gz", "t1ce": "a_t1ce.nii.gz", "flair": "a_flair.nii.gz"}


def test_ambiguous_files_need_explicit_path(tmp_path):
    create_empty_files(tmp_path, "t2.nii.gz", "ax_flair.nii.gz", "cor_flair.nii.gz")
    with pytest.raises(InputError, match=r"ax_flair\.nii\.gz; cor_flair\.nii\.gz.*--flair"):
        find_scan_names(tmp_path)
    assert find_scan_names(tmp_path, flair=tmp_path / "ax_flair.nii.gz") == {
        "t2": "t2.nii.gz",
        "flair": "ax_flair.nii.gz",
    }


def test_unidentified_file_in_incomplete_study_refused(tmp_path):
    with pytest.raises(InputError, match=r"T1ce.*nach_Injektion"):
        find_scan_names(create_empty_files(tmp_path, "t1.nii.gz", "t2.nii.gz", "flair.nii.gz", "nach_Injektion.nii.gz"))


def test_cohort_directory_refused(tmp_path):
    with pytest.raises(InputError, match=r"101 scans.*gliomaseg batch"):
        find_sources(create_empty_files(tmp_path, *(f"P{number}_t1.nii" for number in range(101))))


def test_mixed_sessions_refused(tmp_path):
    with pytest.raises(InputError, match="several subjects or sessions"):
        find_scan_names(create_empty_files(tmp_path, "ses-1/sub-1_ses-1_T1w.nii.gz", "ses-2/sub-1_ses-2_FLAIR.nii.gz"))
