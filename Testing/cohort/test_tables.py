"""The columns of volumes.csv and lesions.csv."""

import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest

from GliomaSegLib import open_result, segment_cohort
from GliomaSegLib.analysis import location
from GliomaSegLib.cli import run_command
from GliomaSegLib.cohort import batch, stored_outcome
from GliomaSegLib.cohort.worklist import Worklist
from GliomaSegLib.core.brain_regions import BrainRegion
from GliomaSegLib.core.findings import Finding, FindingKind
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.io.label_maps import write_label_map
from GliomaSegLib.io.result_directory import save_result
from Testing.cohort.helpers import GRID
from Testing.export.helpers import create_truncated_result
from Testing.support.label_files import read_csv
from Testing.support.studies import create_mask_result, draw_spheres

WIDE_GRID = Grid.create_canonical((30, 30, 70))
TWO_LESIONS = draw_spheres(WIDE_GRID, ((52, 15, 15), 13, 2), ((52, 15, 15), 10, 3), ((10, 15, 15), 3, 3))


def write_tables(directory, result):
    save_result(result, directory / "P1_visit2")
    Worklist(directory).save_result("P1_visit2", result)
    (row,) = read_csv(directory / "volumes.csv")
    return row, read_csv(directory / "lesions.csv")


def test_study_and_lesion_columns(tmp_path):
    result = create_mask_result(TWO_LESIONS, findings=[Finding(FindingKind.ROTATED_HEAD, "Rotated.")] * 2)
    row, lesions = write_tables(tmp_path / "out", result)
    expected = {
        **{"subject": "P1", "session": "visit2", "sequences": "t1 t1ce t2 flair", "side": "left"},
        **{"lesion_count": "2", "measurable_count": "1", "diameters_of": "enhancing", "review_state": "automatic"},
        **{"findings": "2", "finding_kinds": "rotated_head", "method": "ensemble", "model_version": "abc"},
    }
    assert {column: row[column] for column in expected} == expected
    assert [float(row[column]) for column in ("longest_mm", "sum_of_products_mm2")] == pytest.approx(
        [20, 400], rel=0.06
    )
    assert [(lesion["subject"], lesion["lesion"], lesion["side"]) for lesion in lesions] == [
        ("P1", "1", "left"),
        ("P1", "2", "right"),
    ]
    assert sum(float(lesion["WT_ml"]) for lesion in lesions) == pytest.approx(float(row["WT_ml"]))
    export_result(result, tmp_path / "table.csv")
    for exported, lesion in zip(read_csv(tmp_path / "table.csv")[1:], lesions, strict=True):
        assert {column for column in lesion if lesion[column] != exported.get(column)} == {
            "study",
            "subject",
            "session",
        }


def test_location_on_request(tmp_path, monkeypatch):
    first, second = list(BrainRegion)[:2]
    lesion_locations = [location.LesionLocation("right", {region: 1.0}, False, True) for region in (first, second)]
    locate_lesions = Mock(return_value=location.Location(lesion_locations, lesion_locations[1], None))
    monkeypatch.setattr(location, "locate_lesions", locate_lesions)
    result = create_mask_result(TWO_LESIONS)
    row, _ = write_tables(tmp_path, result)
    assert (row["side"], row["lobe"], locate_lesions.call_count) == ("left", "", 0)
    for _ in range(2):
        stored_outcome.read_outcome(Worklist(tmp_path).get_entry("P1_visit2"), tmp_path / "P1_visit2", locate=True)
    assert locate_lesions.call_count == 1
    row, lesions = write_tables(tmp_path, result.mark_reviewed())
    assert [(item["side"], item["lobe"]) for item in (row, *lesions)] == [
        ("right", second),
        ("right", first),
        ("right", second),
    ]


@pytest.mark.parametrize("is_segmented", [False, True])
def test_location_flag(cohort, output_directory, monkeypatch, is_segmented):
    lesion_location = location.LesionLocation("right", {BrainRegion("insula"): 1.0})
    monkeypatch.setattr(
        location,
        "locate_lesions",
        lambda _, lesions: location.Location([lesion_location] * len(lesions), lesion_location, None),
    )
    if is_segmented:
        assert segment_cohort(cohort, output_directory)[0].to_row()["lobe"] is None
    assert run_command(["batch", str(cohort), "-o", str(output_directory), "--location"]) == 0
    assert read_csv(output_directory / "volumes.csv")[0]["lobe"] == "insula"


def test_missing_measurements_are_empty(tmp_path):
    row, _ = write_tables(tmp_path / "a", create_mask_result(TWO_LESIONS, sequences=["flair"]))
    assert [row[column] for column in ("ET_ml", "measurable_count", "sum_of_products_mm2", "diameters_of")] == [
        "",
        "",
        "",
        "whole tumour",
    ]
    row, lesions = write_tables(tmp_path / "b", create_mask_result(replace(TWO_LESIONS, array=TWO_LESIONS.array * 0)))
    assert ([row[column] for column in ("lesion_count", "side", "longest_mm")], lesions) == (["0", "", ""], [])


def test_resumed_batch_measures_nothing(cohort, output_directory, monkeypatch):
    first_outcomes = segment_cohort(str(cohort), str(output_directory), method="fast")
    monkeypatch.setattr(stored_outcome, "measure_tumour", Mock(side_effect=AssertionError))
    assert segment_cohort(cohort, output_directory, method="fast") == first_outcomes
    assert first_outcomes[0].to_row()["method"] == "fast"


def test_edit_during_batch_reaches_table(cohort, output_directory, monkeypatch):
    run_study = batch.run_study

    def run_and_edit(*arguments, **keywords):
        outcome = run_study(*arguments, **keywords)
        write_label_map(draw_spheres(GRID, ((9, 9, 9), 1, 2)), output_directory / "a/segmentation.nii.gz")
        return outcome

    monkeypatch.setattr(batch, "run_study", run_and_edit)
    segment_cohort(cohort, output_directory)
    assert [(row["status"], row["WT_ml"]) for row in read_csv(output_directory / "volumes.csv")] == [("kept", "0.007")]


def test_batch_imports_no_heavy_library():
    code = "import sys, GliomaSegLib.cohort.batch; print(*{'torch', 'matplotlib', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_numeric_keys_have_no_apostrophe(cohort, output_directory):
    expected = [("7", "000"), ("'007", "-1"), ("'123456789012", "2024-03-01"), ("P1", "'1-2"), ("P1", "'=1")]
    lines = [f"S{index},{subject},{session},a".replace("'", "") for index, (subject, session) in enumerate(expected)]
    (cohort / "list.csv").write_text("\n".join(["study,subject,session,directory", *lines]))
    segment_cohort(cohort / "list.csv", output_directory)
    Worklist(output_directory).write_tables()  # reads the sessions back from volumes.csv
    for name in ("volumes.csv", "lesions.csv"):
        keys = [(row["subject"], row["session"]) for row in read_csv(output_directory / name)]
        assert keys == expected


@pytest.mark.parametrize(("is_erased", "expected"), [(False, "WT ET"), (True, "")])
def test_lower_bounds_follow_edit(tmp_path, is_erased, expected):
    result = create_truncated_result(create_mask_result(TWO_LESIONS), (10, 15, 15), is_erased=is_erased)
    row, _ = write_tables(tmp_path / "out", result)
    export_result(open_result(tmp_path / "out/P1_visit2"), tmp_path / "table.csv")
    assert (row["at_least"], read_csv(tmp_path / "table.csv")[0]["at_least"]) == (expected, expected)
