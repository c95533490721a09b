"""A study with two equal candidates fails, and each remedy works."""

import shutil

import numpy as np
import pytest

from GliomaSegLib.cohort.batch import segment_cohort
from GliomaSegLib.core.options import Options
from GliomaSegLib.imaging.volume import Volume
from Testing.cohort.helpers import GRID, write_scans
from Testing.support.dicom import write_dicom_study


def write_ambiguous_study(directory, seed=0):
    """Write a T1ce, and two T2 series with the numbers 21 and 22."""
    rng = np.random.default_rng(seed)
    for sequence, number in (("t1ce", 5), ("t2", 21), ("t2", 22)):
        volume = Volume(rng.integers(2, 250, GRID.shape, np.uint8), GRID)
        tags = {"SeriesNumber": number, "SeriesDescription": f"t2 {number}"} if sequence == "t2" else {}
        write_dicom_study({sequence: volume}, directory / str(number), **tags)


def run_table(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    return segment_cohort(tmp_path / "list.csv", tmp_path / "out", Options())[0]


@pytest.mark.parametrize(("title", "cell"), [("t2_series", "21"), ("T2 SeriesNumber", "21.0"), ("T2", "21")])
def test_table_chooses_series(tmp_path, stub_pipeline, title, cell):
    write_ambiguous_study(tmp_path / "a")
    outcome = run_table(tmp_path, f"directory,{title},T2 series date\na,{cell},20240101\n")
    assert (outcome.status, outcome.cause) == ("done", "")
    assert "t2=21" in outcome.to_row()["series"]


def test_series_choice_is_kept_for_same_scans_only(tmp_path, stub_pipeline):
    write_ambiguous_study(tmp_path / "cohort/a")
    (outcome,) = segment_cohort(tmp_path / "cohort", tmp_path / "out", Options())
    assert "'t2_series'" in outcome.cause
    assert "--" not in outcome.cause.replace(str(tmp_path), "")
    run_table(tmp_path, "directory,t2_series\ncohort/a,22\n")
    (outcome,) = segment_cohort(tmp_path / "cohort", tmp_path / "out", Options())
    assert "t2=22" in outcome.series
    shutil.rmtree(tmp_path / "cohort/a")
    write_ambiguous_study(tmp_path / "cohort/a", seed=1)
    assert segment_cohort(tmp_path / "cohort", tmp_path / "out", Options())[0].status == "failed"


def test_file_choice_is_kept(cohort, tmp_path):
    write_scans(tmp_path / "other", seed=1)
    (tmp_path / "other/scan_t2.nii.gz").rename(cohort / "a/scan_t2_b.nii.gz")
    assert segment_cohort(cohort, tmp_path / "out", Options())[0].status == "failed"
    run_table(tmp_path, "directory,t2\ncohort/a,cohort/a/scan_t2_b.nii.gz\n")
    (outcome,) = segment_cohort(cohort, tmp_path / "out", Options())
    assert (outcome.scan_files["t2"].name, list(outcome.unused_inputs)) == ("scan_t2_b.nii.gz", ["scan_t2.nii.gz"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("directory,t2,t2_series\na,a.nii,3", "'t2' and 't2_series' both give the T2"),
        ("study,t1,t2_series\na,a.nii,3", "Give the study's directory"),
        ("directory,t2_series\n.,axial", "'axial' is not a series"),
    ],
)
def test_invalid_series_cell_fails_row(tmp_path, text, cause):
    assert cause in run_table(tmp_path, text).cause
