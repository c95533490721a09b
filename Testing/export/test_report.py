import re
from dataclasses import replace

import numpy as np
from pypdf import PdfReader

from GliomaSegLib.analysis.anatomy import MidlineShift
from GliomaSegLib.analysis.lesions import measure_lesions
from GliomaSegLib.analysis.location import LesionLocation, Location
from GliomaSegLib.cli import run_command
from GliomaSegLib.core.brain_regions import BrainRegion
from GliomaSegLib.core.labels import Region
from GliomaSegLib.core.provenance import ScanRecord
from GliomaSegLib.export.document import Figure, Table
from GliomaSegLib.export.exporters import export_result
from GliomaSegLib.export.report import create_report, write_report
from GliomaSegLib.export.summary import create_summary, format_summary
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.io.result_directory import save_result
from Testing.support.studies import create_mask_result, draw_spheres

GRID = Grid.create_canonical((40, 40, 60))
LABELS = draw_spheres(GRID, ((45, 20, 20), 8, 3), ((15, 20, 20), 3, 3))


def test_volumes_and_escaping(edited_result, tmp_path):
    write_report(edited_result, tmp_path / "report.html", "<script>alert(1)</script>")
    page = (tmp_path / "report.html").read_text("utf-8")
    current_ml, automatic_ml = edited_result.volumes_ml["WT"], edited_result.automatic_volumes_ml["WT"]
    assert f"<td>{current_ml:.1f} mL</td><td>{automatic_ml:.1f} mL</td>" in page
    assert f"added: 0.0 mL, removed: {automatic_ml - current_ml:.1f} mL" in page
    for text in ("edited by the user", "&lt;script&gt;", "&lt;b&gt;looked", "Research use only", "model abc"):
        assert text in page
    markup, image_count = re.subn(r'src="data:image/jpeg;base64,[\w+/=]+"', "", page)
    assert image_count == 2
    assert re.findall(r"<script|//|\b(?:src|srcset|href)\s*=|url\(|@import", markup) == []


def test_pdf_has_summary_and_every_lesion(tmp_path):
    result = create_mask_result(LABELS)
    export_result(result, tmp_path / "report.pdf")
    text = " ".join(" ".join(page.extract_text() for page in PdfReader(tmp_path / "report.pdf").pages).split())
    for expected in (create_summary(result), "Lesion 1: left (enhancing, target)", "Lesion 2: right (enhancing)"):
        assert expected in text


def test_series_table_and_figures():
    scans = {"t1ce": ScanRecord("9", technique="3D gradient echo", reason="the thinnest slices")}
    blocks = create_report(create_mask_result(LABELS, sequences=["t1ce", "flair"], scans=scans)).blocks
    table = [block for block in blocks if isinstance(block, Table)][-1]
    assert table.rows[:2] == [("T1", "missing", ""), ("T1ce", "series 9, 3D gradient echo", "the thinnest slices")]
    assert sum(isinstance(block, Figure) for block in blocks) == 3


def test_summary_sentences():
    result = create_mask_result(LABELS).mark_reviewed()
    first = LesionLocation("left", {BrainRegion.TEMPORAL: 0.8, BrainRegion.INSULA: 0.2}, False, True)
    second = LesionLocation("right", {BrainRegion.THALAMUS: 1.0})
    location = Location([first, second], first, MidlineShift(-6.8, np.zeros(3), np.zeros((2, 3))))
    summary = format_summary(result, measure_lesions(result), location)
    assert summary.startswith(
        "2 lesions. Largest: enhancing lesion in the left temporal lobe, extending into the insula, "
    )
    for expected in (
        "It does not cross the midline. It touches a lateral ventricle.",
        "Also: enhancing lesion in the right thalamus",
        "Midline shift: 7 mm to the right.",
        "segmentation, reviewed; location and shift are model-labelled",
    ):
        assert expected in summary


def test_summary_carries_caveats():
    result = create_mask_result(LABELS, sequences=["t2", "flair"], overridden_checks=["x"], at_least=[Region.WT])
    summary = create_summary(result)
    for expected in ("without T1 and T1ce", "overridden", "at least", "not reviewed", "shift: not assessable"):
        assert expected in summary
    assert "enhancing" not in summary
    assert "RANO" not in summary


def test_summary_without_tumour():
    empty = draw_spheres(GRID)
    assert create_summary(create_mask_result(empty)).startswith("No tumour was segmented")
    assert create_summary(replace(create_mask_result(LABELS), labels=empty)).startswith("The reader removed all")


def test_command_keeps_users_pdf(tmp_path, capsys):
    save_result(create_mask_result(draw_spheres(GRID)), tmp_path)
    pdf_path = tmp_path / "report.pdf"
    pdf_path.write_bytes(b"user data")
    assert run_command(["report", str(tmp_path)]) == 0
    assert pdf_path.read_bytes() == b"user data"
    assert "was not updated" in capsys.readouterr().err
    assert run_command(["report", str(tmp_path), "--overwrite"]) == 0
    assert pdf_path.read_bytes().startswith(b"%PDF")
    assert run_command(["review", str(tmp_path), "--done"]) == 0
    assert not pdf_path.exists()
