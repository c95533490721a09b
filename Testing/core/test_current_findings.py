import json
from dataclasses import replace

import numpy as np
import pytest

from GliomaSegLib import open_result
from GliomaSegLib.core.findings import Finding, FindingKind
from GliomaSegLib.core.labels import Label
from GliomaSegLib.export.report import write_report
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.io.result_directory import save_result
from Testing.support.studies import create_mask_result, draw_spheres

GRID = Grid.create_canonical((30, 50, 50))
MAIN = ((15, 15, 15), 11, Label.ED)
SPHERES = {
    FindingKind.SEPARATE_LESION: ((40, 40, 15), 4, Label.ED),
    FindingKind.DROPPED_ISLAND: ((10, 40, 15), 2, Label.BACKGROUND),
    FindingKind.SMALL_ENHANCING_FOCUS: ((10, 15, 15), 2, Label.ET),
    FindingKind.RELABELLED_ENHANCING: ((20, 15, 15), 2, Label.NCR),
    FindingKind.END_OF_SCANS: ((15, 15, 24), 2, Label.ED),
}
FINDINGS = [Finding(FindingKind.MISSING_SEQUENCE, "There is no T1.")] + [
    Finding.from_voxels(kind, f"{kind} of {{ml}}", np.argwhere(draw_spheres(GRID, (centre, radius, 1)).array), GRID)
    for kind, (centre, radius, _) in SPHERES.items()
]
RESULT = create_mask_result(draw_spheres(GRID, MAIN, *SPHERES.values()), findings=FINDINGS)


def paint_spheres(*spheres):
    return replace(RESULT, labels=draw_spheres(GRID, MAIN, *SPHERES.values(), *spheres))


def test_unrelated_edit_keeps_all_findings():
    assert RESULT.findings == paint_spheres(((15, 5, 10), 2, Label.BACKGROUND)).findings == FINDINGS


@pytest.mark.parametrize(
    ("kind", "sphere"),
    [
        (FindingKind.SEPARATE_LESION, ((40, 40, 15), 4, Label.BACKGROUND)),
        (FindingKind.SEPARATE_LESION, ((40, 40, 15), 4, Label.CAVITY)),
        (FindingKind.SEPARATE_LESION, ((30, 30, 15), 9, Label.ED)),
        (FindingKind.DROPPED_ISLAND, ((10, 40, 15), 2, Label.ED)),
        (FindingKind.SMALL_ENHANCING_FOCUS, ((10, 15, 15), 2, Label.NCR)),
        (FindingKind.SMALL_ENHANCING_FOCUS, ((8, 15, 15), 6, Label.ET)),
        (FindingKind.RELABELLED_ENHANCING, ((20, 15, 15), 2, Label.ET)),
        (FindingKind.RELABELLED_ENHANCING, ((20, 15, 15), 2, Label.ED)),
        (FindingKind.END_OF_SCANS, ((15, 15, 24), 4, Label.BACKGROUND)),
    ],
)
def test_edit_retracts_finding(kind, sphere):
    assert paint_spheres(sphere).findings == [finding for finding in FINDINGS if finding.kind != kind]


def test_only_remaining_lesion_is_not_separate():
    assert paint_spheres((*MAIN[:2], Label.BACKGROUND)).findings == [FINDINGS[0], FINDINGS[2]]


def test_resized_lesion_is_remeasured():
    (finding,) = (
        finding
        for finding in paint_spheres(((40, 40, 15), 6, Label.ED)).findings
        if finding.kind == FindingKind.SEPARATE_LESION
    )
    assert (finding.volume_ml, finding.message) == (0.925, "separate_lesion of 0.93 mL")


def test_no_tumour_retracted_in_outputs_until_undo(tmp_path):
    no_tumour = Finding(FindingKind.NO_TUMOUR, "No tumour was found.")
    result = create_mask_result(draw_spheres(GRID), findings=[no_tumour])
    assert replace(result, labels=draw_spheres(GRID, (*MAIN[:2], Label.CAVITY))).findings == [no_tumour]
    save_result(replace(result, labels=draw_spheres(GRID, MAIN)), tmp_path)
    opened = open_result(tmp_path)
    write_report(opened, tmp_path / "report.html")
    assert opened.findings == json.loads((tmp_path / "measurements.json").read_text())["findings"] == []
    assert "No tumour" not in (tmp_path / "report.html").read_text("utf-8")
    assert replace(opened, labels=opened.automatic).findings == [no_tumour]
