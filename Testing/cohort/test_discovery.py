"""Every study of a cohort gets an entry, and every other path a reason."""

import os
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.cohort.discovery import discover_studies
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io import sequence_names
from Testing.cohort.helpers import ALL_SEQUENCES, create_images, describe_studies
from Testing.support.dicom import write_dicom_study
from Testing.support.studies import create_empty_files

DICOM_VOLUMES = dict.fromkeys(("t1", "t2"), Volume(np.ones((10, 4, 4)), Grid.create_canonical((10, 4, 4))))


def test_study_directory_with_result(tmp_path):
    create_images(tmp_path, "a/t1 a/t2 b/t1 b/t2 b/segmentation c/t1 c/t2 c/out/segmentation c/out/tumour")
    create_images(tmp_path, "c/out/layers/automatic c/out/layers/brain c/out/layers/flair")
    create_empty_files(tmp_path, "a/measurements.json", "b/measurements.json", "b/review.npz", "c/out/review.npz")
    assert describe_studies(tmp_path) == dict.fromkeys("abc", "t1 t2")


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        ("P1_T1 P1_T1c P1_T2 P1_T2_FLAIR P1_brain_mask", {"P1": ALL_SEQUENCES}),
        ("P1_T1_pre P1_T1_post P1_ax_T2 P1_FLAIR_reg", {"P1": ALL_SEQUENCES}),
        ("sub-1_T1w sub-1_ce-gad_T1w sub-1_T2w sub-1_FLAIR", {"sub-1": ALL_SEQUENCES}),
        ("P1_ax_T1 P1_ax_T2 P10_T1 P10_FLAIR", {"P1_ax": "t1 t2", "P10": "flair t1"}),
        ("P1_pre_t1c P1_pre_t2 P1_post_t1c P1_post_t2", {"P1_pre": "t1ce t2", "P1_post": "t1ce t2"}),
        ("P1_t1_t2 P1_t1_flair P1_t2_t2 P1_t2_flair", {"P1_t1": "flair t2", "P1_t2": "flair t2"}),
        ("T1_P1 T2_P1 FLAIR_P2", {"P1": "t1 t2", "P2": "flair"}),
        ("T2-trial_1_t1 T2-trial_1_t2", {"T2-trial_1": "t1 t2"}),
    ],
)
def test_flat_layout_grouping(tmp_path, stems, expected):
    assert describe_studies(create_images(tmp_path, stems)) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["P2_0000.nii", "P2_0001.nii"], "No name clearly says"),
        (["P2/scans.zip"], "Unpack or convert"),
        (["P2/t1.hdr", "P2/t1.img"], "Unpack or convert"),
        (["P2_t1.nii", "P2_t2.nii", "P2_axial7_flair.nii"], "P2_axial7_flair.nii appears to be the FLAIR"),
        (["P2_t1.nii", "P2_t2.nii", "P2_flair.mgz"], "P2_flair.mgz appears to be the FLAIR"),
        (["P2/t1.nii", "P2/t2.nii", "P2/extra/flair.nii"], "flair.nii appears to be the FLAIR"),
    ],
)
def test_unusable_files_fail_study(tmp_path, files, expected):
    studies = describe_studies(create_empty_files(tmp_path, "P1_t1.nii", "P1_t2.nii", *files))
    assert studies["P1"] == "t1 t2"
    assert expected in studies["P2"]


def test_unreadable_directory_fails_study(tmp_path, monkeypatch):
    create_images(tmp_path, "a/t1 a/t2 b/t1 b/t2")
    scandir = os.scandir

    def scan_unless_denied(path):
        if Path(path).name == "b":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_unless_denied)
    assert describe_studies(tmp_path) == {"a": "t1 t2", "b": f"{tmp_path / 'b'} cannot be read. Check its permissions."}


def test_dicom_merged_only_if_single_study(tmp_path):
    create_images(tmp_path, "a/t1 a/t2 site/template_t1 site/template_t2")
    for number, directory in enumerate(("a/dicom", "site/b", "site/c")):
        write_dicom_study(DICOM_VOLUMES, tmp_path / directory, StudyInstanceUID=f"1.2.{number}")
    assert describe_studies(tmp_path) == dict.fromkeys(("a", "site", "site_b", "site_c"), "t1 t2")


def test_unused_paths_reported(tmp_path):
    create_images(tmp_path, "sub-1/anat/T1w sub-1/dwi/dwi derivatives/sub-1/T1w template .old/t1 out/x/t1")
    create_empty_files(tmp_path, "README.txt")
    (tmp_path / "sub-2").mkdir()
    (tmp_path / "sub-1/loop").symlink_to(tmp_path)
    unused = {}
    assert [entry.name for entry in discover_studies(tmp_path, tmp_path / "out", unused.__setitem__)] == ["sub-1"]
    expected = ["sub-1/dwi", "derivatives", "template.nii.gz", ".old", "README.txt", "sub-2", "sub-1/loop"]
    assert set(unused) == {tmp_path / name for name in expected}


@pytest.mark.parametrize("directory", [".", "site"])
def test_flat_layout_linear_complexity(tmp_path, monkeypatch, directory):
    call_counts = []
    for study_count in (10, 100):
        stems = (f"{directory}/S{index:03}_{name}" for index in range(study_count) for name in ("t1", "t2"))
        monkeypatch.setattr(sequence_names, "normalize_name", spy := Mock(wraps=sequence_names.normalize_name))
        discover_studies(create_images(tmp_path / str(study_count), " ".join(stems)), tmp_path / "out")
        call_counts.append(spy.call_count)
    assert call_counts[1] <= 11 * call_counts[0]


def test_reserved_and_undecodable_names(tmp_path):
    for name in ("CON", "nul.1", "volumes.csv", os.fsdecode(b"M\xfcller")):
        create_images(tmp_path / name, "t1 t2")
    assert set(describe_studies(tmp_path)) == {"CON_", "nul_.1", "volumes.csv_", "Müller"}


def discover_sequences(cohort):
    return {entry.name: sorted(entry.find_sources().scans) for entry in discover_studies(cohort, cohort / "out")}


def test_directory_layouts(tmp_path):
    for name in [
        "HGG/case1/case1_t1ce.nii.gz",
        "HGG/case1/case1_flair.nii.gz",
        "HGG/case1/case1_seg.nii.gz",
        "flat_7_t2.nii",
        "flat_7_t1.nii",
        "sub-1/ses-1/anat/sub-1_ses-1_FLAIR.nii.gz",
        "sub-1/ses-1/dwi/sub-1_ses-1_dwi.nii.gz",
        "out/x/x_t1.nii.gz",
        "sub-1/ses-2/anat/sub-1_ses-2_ce-gad_T1w.nii.gz",
        "derivatives/sub-1/anat/sub-1_T1w.nii.gz",
        "p/T2/a.nii",
        "p/T1/a.nii",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    write_dicom_study(DICOM_VOLUMES, tmp_path / "scanner/one")
    assert discover_sequences(tmp_path) == {
        "flat_7": ["t1", "t2"],
        "HGG_case1": ["flair", "t1ce"],
        "p": ["t1", "t2"],
        "sub-1_ses-1": ["flair"],
        "sub-1_ses-2": ["t1ce"],
        "scanner_one": ["t1", "t2"],
    }
    write_dicom_study(DICOM_VOLUMES, tmp_path / "scanner/one", StudyInstanceUID="1.2.3")
    assert len([name for name in discover_sequences(tmp_path) if name.startswith("scanner_one_")]) == 2


def test_damaged_dicom_fails_one_study(tmp_path):
    write_dicom_study(DICOM_VOLUMES, tmp_path / "site/a")
    (tmp_path / "site/a/mask.nii.gz").touch()
    file = write_dicom_study(DICOM_VOLUMES, tmp_path / "site/b", StudyInstanceUID="1.2.3")["t1"][0]
    file.write_bytes(file.read_bytes()[:400])
    intact, damaged = discover_studies(tmp_path, tmp_path / "out")
    assert (intact.name, list(intact.find_sources().scans)) == ("site_a", ["t1", "t2"])
    with pytest.raises(InputError, match="truncated"):
        damaged.find_sources()
