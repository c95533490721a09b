import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest

from GliomaSegLib import open_result
from GliomaSegLib.cohort import batch_files, stored_outcome
from GliomaSegLib.cohort.batch import segment_cohort
from GliomaSegLib.cohort.study_runner import run_study
from GliomaSegLib.cohort.worklist import Worklist
from GliomaSegLib.core.options import Options
from GliomaSegLib.io.label_maps import write_label_map
from GliomaSegLib.io.result_directory import save_result
from GliomaSegLib.utils.tables import write_table
from Testing.cohort.helpers import GRID, read_rows, write_scans
from Testing.support.studies import create_empty_files, draw_spheres

SMALL_MASK = draw_spheres(GRID, ((9, 9, 9), 3, 3))
SMALL_ML = str(SMALL_MASK.array.astype(bool).sum() / 1000)


@pytest.fixture
def batch_output(cohort, output_directory):
    write_scans(cohort / "007", seed=1)
    create_empty_files(cohort, "bad/scans.zip")
    segment_cohort(cohort, output_directory, Options())
    return output_directory


def read_column(directory, column, table="volumes.csv"):
    return {row["study"]: row[column] for row in read_rows(directory / table)}


def test_cohort_is_segmented_study_by_study(cohort):
    write_scans(cohort / "b", seed=1)
    worklist = Worklist(cohort)
    assert [study.status for study in worklist.list_studies()] == ["pending", "pending"]
    assert not worklist.output_directory.exists()
    run_study(worklist.get_entry("b"), worklist.output_directory, Options())
    assert [(study.name, study.status) for study in worklist.list_studies()] == [("b", "done"), ("a", "pending")]
    worklist.save_result("b", open_result(worklist.get_result_directory("b")).mark_reviewed())
    assert read_column(cohort.with_name("cohort_gliomaseg"), "reviewstate") == {"a": "", "b": "accepted"}
    assert [study.name for study in Worklist(worklist.output_directory).list_studies()] == ["a", "b"]


def test_least_certain_study_first(batch_output):
    for name, uncertainty in (("007", 0.1), ("a", 0.3)):
        result = open_result(batch_output / name)
        save_result(replace(result, record=replace(result.record, uncertainty=uncertainty)), batch_output / name)
    studies = Worklist(batch_output).list_studies()
    assert [(study.name, study.uncertainty) for study in studies] == [("a", 0.3), ("007", 0.1), ("bad", None)]


def test_save_measures_one_study_and_keeps_other_rows(batch_output, tmp_path, monkeypatch):
    copy = shutil.copytree(batch_output, tmp_path / "copy", copy_function=shutil.copyfile)
    before = read_rows(copy / "volumes.csv")
    monkeypatch.setattr(stored_outcome, "open_result", Mock(side_effect=AssertionError))
    Worklist(copy).save_result("a", replace(open_result(copy / "a"), labels=SMALL_MASK).mark_reviewed())
    first, saved, failed = read_rows(copy / "volumes.csv")
    assert [first, failed] == [before[0], before[2]]
    assert (saved["status"], saved["reviewstate"], saved["wtml"]) == ("kept", "corrected", SMALL_ML)
    assert read_column(copy, "etml", "lesions.csv")["a"] == SMALL_ML


@pytest.mark.parametrize("has_cache", [True, False])
def test_external_edit_reaches_table(batch_output, has_cache):
    if not has_cache:
        (batch_output / "a" / stored_outcome.CACHE_FILE).unlink()
    write_label_map(SMALL_MASK, batch_output / "a/segmentation.nii.gz")
    Worklist(batch_output).write_tables()
    assert read_column(batch_output, "wtml")["a"] == SMALL_ML
    assert read_column(batch_output, "reviewstate")["a"] == "edited"


def test_two_worklists_keep_each_others_saves(batch_output):
    for name, worklist in {"a": Worklist(batch_output), "007": Worklist(batch_output)}.items():
        worklist.save_result(name, open_result(batch_output / name).mark_reviewed())
    assert list(read_column(batch_output, "status").values()) == ["kept", "kept", "failed"]


def test_locked_table_has_one_alternative(batch_output, monkeypatch):
    def write_unless_locked(path, *arguments, **keywords):
        if path.name == "volumes.csv":
            raise PermissionError
        write_table(path, *arguments, **keywords)

    worklist = Worklist(batch_output, on_message=(on_message := Mock()))
    with monkeypatch.context() as patch:
        patch.setattr(batch_files, "write_table", write_unless_locked)
        for name in ("a", "007"):
            worklist.save_result(name, open_result(batch_output / name).mark_reviewed())
    assert [path.name for path in batch_output.glob("volumes-*")] == ["volumes-2.csv"]
    assert "volumes-2.csv" in on_message.call_args.args[0]
    worklist.write_tables()
    assert list(read_column(batch_output, "status").values()) == ["kept", "kept", "failed"]


@pytest.mark.parametrize(("max_count", "expected"), [(2, "1"), (1, "")])
def test_few_outdated_results_are_measured(batch_output, monkeypatch, max_count, expected):
    monkeypatch.setattr("GliomaSegLib.cohort.worklist.MAX_MEASURED_COUNT", max_count)
    monkeypatch.setattr(stored_outcome, "__version__", "later")
    write_label_map(SMALL_MASK, batch_output / "a/segmentation.nii.gz")
    Worklist(batch_output).write_tables()
    assert read_column(batch_output, "lesioncount") == {"'007": expected, "a": "1", "bad": ""}
    assert read_column(batch_output, "wtml") == {"'007": "0.515", "a": SMALL_ML, "bad": ""}
