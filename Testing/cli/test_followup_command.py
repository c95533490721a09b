import json
from datetime import date, datetime

import numpy as np
import pydicom
import pytest

from GliomaSegLib import InputError
from GliomaSegLib.cli import run_command
from GliomaSegLib.core.labels import Label
from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.core.study import compute_uid_digest
from GliomaSegLib.export.followup.api import analyze_followup
from GliomaSegLib.export.followup.files import write_followup
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.io.result_directory import save_result
from GliomaSegLib.io.visit_dates import parse_date
from GliomaSegLib.utils.tables import read_table
from Testing.support.dicom import write_series
from Testing.support.lesions import draw_result

LEFT, RIGHT = (68, 47, 31), (26, 47, 31)


@pytest.fixture(scope="module")
def visit_directories(tmp_path_factory):
    root = tmp_path_factory.mktemp("visits")
    visits = [(LEFT, 24, Label.ET)], [(LEFT, 14, Label.ET)], [(LEFT, 18, Label.ET), (RIGHT, 12, Label.ET)]
    for number, shapes in enumerate(visits, 1):
        save_result(draw_result(*shapes), root / f"Doe_Jane_{number}")
    return sorted(map(str, root.glob("Doe*")))


def test_files_agree_and_identify_nobody(visit_directories, tmp_path, capsys):
    dates = ["--dates", "1999-01-12", "19990409", "1999/7/20"]
    assert run_command(["followup", *visit_directories, "-o", str(tmp_path), *dates, "--name", "<b>Trial 7"]) == 0
    assert "visit 3: a new measurable lesion, sum of products 25% or more above the nadir" in capsys.readouterr().out
    timepoints = json.loads((tmp_path / "followup.json").read_text())["timepoints"]
    assert [(visit["day"], visit["new_lesion_count"]) for visit in timepoints] == [(0, 0), (87, 0), (189, 1)]
    sums = [visit["sum_of_products_mm2"] for visit in timepoints]
    assert sums == pytest.approx([24**2, 14**2, 18**2 + 12**2], rel=0.06)
    assert [float(row["sumofproductsmm2"]) for row in read_table(tmp_path / "followup.csv", ["visit"])] == sums
    assert [row["lesion"] for row in read_table(tmp_path / "followup-lesions.csv", ["visit"])] == ["1", "1", "1", "2"]
    page = (tmp_path / "followup.html").read_text("utf-8")
    assert all(f"{value:.0f} mm²" in page for value in sums)
    assert "&lt;b&gt;Trial 7" in page
    assert page.count("<img") == 5
    assert (tmp_path / "followup.pdf").read_bytes().startswith(b"%PDF")
    text = "".join(part.partition("base64,")[0] for part in page.split('"')) + "".join(
        path.read_text("utf-8") for path in tmp_path.iterdir() if path.suffix in (".json", ".csv")
    )
    assert [word for word in ("1999-", "19990", "Doe", "progression", "partial", "stable") if word in text] == []


def test_only_unmodified_own_files_are_replaced(tmp_path):
    results = [draw_result(), draw_result(sequences=SEQUENCES[2:])]
    followup = analyze_followup(results, tmp_path)
    write_followup(followup, tmp_path)
    for name, old, new in (("followup.csv", b"visit", b"Mine"), ("followup.json", b'"visit"', b'"Mine"')):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(old, new))
    with pytest.raises(InputError, match=r"holds followup\.json and followup\.csv, which"):
        analyze_followup(results, tmp_path)
    assert b"Mine" in (tmp_path / "followup.csv").read_bytes()
    write_followup(followup, tmp_path, overwrite=True)
    assert b"Mine" not in (tmp_path / "followup.csv").read_bytes()


def test_compare_withholds_what_is_not_comparable(visit_directories, tmp_path, capsys):
    save_result(draw_result((LEFT, 12, Label.ET), sequences=SEQUENCES[:3]), tmp_path / "later")
    assert run_command(["compare", visit_directories[0], str(tmp_path / "later"), "-o", str(tmp_path / "c.csv")]) == 0
    assert "Visit 2 has no FLAIR" in capsys.readouterr().out
    percents = {row["name"]: row["percent"] for row in read_table(tmp_path / "c.csv", ["name"])}
    assert percents["WT"] == percents["ED"] == ""
    assert float(percents["Sum of measurable diameter products"]) == pytest.approx(-75, abs=2)


def test_dates_are_read_from_each_visits_own_series(tmp_path):
    scan, results = Volume(np.ones((12, 8, 8), np.int16), Grid.create_canonical((12, 8, 8))), []
    for name, study_date in (("b", "20260101"), ("a", "20260131"), ("c", "")):
        uid = pydicom.dcmread(write_series(scan, tmp_path / name, StudyDate=study_date)[0]).SeriesInstanceUID
        results.append(draw_result(source_series=compute_uid_digest(uid)))
    followup = analyze_followup(results, dicom=tmp_path, dates=[None, None, "2026-03-02"])
    assert [timepoint.day for timepoint in followup.timepoints] == [0, 30, 60]
    with pytest.raises(InputError, match="visit 3 has no valid date"):
        analyze_followup(results, dicom=tmp_path)
    with pytest.raises(InputError, match="visit 1 is not in the DICOM directories"):
        analyze_followup(results, dicom=[tmp_path / "a"])


@pytest.mark.parametrize("value", ["2026-03-04", " 20260304", "2026.3.4", datetime(2026, 3, 4, 12)])
def test_parse_date(value):
    assert parse_date(value) == date(2026, 3, 4)


@pytest.mark.parametrize("text", ["03/04/2026", "2026-02-30", "04032026"])
def test_ambiguous_or_impossible_date_is_refused(text):
    with pytest.raises(InputError, match="YYYY-MM-DD"):
        parse_date(text)


def test_one_visit_is_refused(visit_directories, tmp_path, capsys):
    assert run_command(["followup", visit_directories[0], "-o", str(tmp_path / "out")]) == 2
    assert "at least two visits" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
