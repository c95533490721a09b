from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from GliomaSegLib import open_result
from GliomaSegLib.analysis.core_readings import find_ambiguous_core
from GliomaSegLib.analysis.review_candidates import find_review_candidates
from GliomaSegLib.cli import run_command
from GliomaSegLib.core.findings import Finding, FindingKind
from GliomaSegLib.core.labels import Label, Region
from GliomaSegLib.core.review_candidate import CandidateStatus
from GliomaSegLib.core.sequences import SEQUENCES
from GliomaSegLib.io import result_directory
from GliomaSegLib.io.result_directory import save_result
from GliomaSegLib.io.review_layers import quantize_probabilities
from GliomaSegLib.utils.atomic import LOCK_FILE
from Testing.support.corrections import GRID, create_drawn_result, create_oblique_grid
from Testing.support.studies import draw_spheres

CENTRE = (18, 22, 20)
EDEMA = (CENTRE, 14, Label.ED)
TUMOUR = [EDEMA, (CENTRE, 9, Label.ET), (CENTRE, 5, Label.NCR)]
ISLAND = ((47, 22, 20), 4, Label.ED)


def create_finding(kind, sphere):
    return Finding.from_voxels(kind, "{ml}", np.argwhere(draw_spheres(GRID, sphere).array), GRID)


def find_candidate(result, kind):
    return next(candidate for candidate in find_review_candidates(result) if candidate.kind == kind)


def paint_sphere(result, sphere):
    painted = draw_spheres(result.labels.grid, (*sphere[:2], 1)).array > 0
    return replace(
        result, labels=replace(result.labels, array=np.where(painted, np.uint8(sphere[2]), result.labels.array))
    )


@pytest.fixture(scope="module")
def result():
    """Return a result whose tumour does not enhance, with a separate lesion."""
    findings = [
        *find_ambiguous_core(draw_spheres(GRID, EDEMA), SEQUENCES),
        create_finding(FindingKind.SEPARATE_LESION, ISLAND),
    ]
    return create_drawn_result([EDEMA], [EDEMA, ISLAND], findings=findings)


@pytest.mark.parametrize(("core_radius", "expected_fractions"), [(0, [0.65]), (10, [0.15, 0.65]), (12, [0.15])])
@pytest.mark.parametrize("grid", [GRID, create_oblique_grid()], ids=["isotropic", "thick_oblique"])
def test_ambiguous_core_is_first_and_switches_readings(core_radius, expected_fractions, grid):
    result = create_drawn_result([EDEMA], [EDEMA, (CENTRE, core_radius, Label.NCR)], grid)
    candidates = [item for item in find_review_candidates(result) if item.kind == FindingKind.AMBIGUOUS_CORE]
    assert candidates[-1].number == len(expected_fractions)
    for candidate, expected_fraction in zip(candidates, expected_fractions, strict=True):
        accepted = candidate.accept(result)
        assert accepted.volumes_ml["WT"] == result.volumes_ml["WT"]
        assert accepted.volumes_ml["TC"] / accepted.volumes_ml["WT"] == pytest.approx(expected_fraction, abs=0.05)
        assert all(f"{reading.volumes_ml['TC']:.1f} mL" in candidate.reason for reading in (result, accepted))
        assert not candidate.revert(accepted).edited


@pytest.mark.parametrize(
    ("spheres", "sequences", "expected"),
    [
        ([EDEMA], SEQUENCES, True),
        ([EDEMA, (CENTRE, 10, Label.NCR), (CENTRE, 4, Label.ET)], SEQUENCES, True),
        ([EDEMA, (CENTRE, 4, Label.ET)], SEQUENCES, False),
        (TUMOUR, SEQUENCES, False),
        ([EDEMA], ["flair"], False),
        ([], SEQUENCES, False),
    ],
    ids=["no_enhancement", "small_focus_in_mass", "nodule", "ring", "no_t1ce", "empty"],
)
def test_ambiguous_core_finding(spheres, sequences, expected):
    assert bool(find_ambiguous_core(draw_spheres(GRID, *spheres), sequences)) == expected


def test_painted_enhancement_retracts_ambiguous_core(result):
    assert result.findings[0].kind == FindingKind.AMBIGUOUS_CORE
    assert FindingKind.AMBIGUOUS_CORE not in [finding.kind for finding in paint_sphere(result, TUMOUR[1]).findings]


def test_removed_lesion_retracts_lower_bound():
    findings = [create_finding(FindingKind.END_OF_SCANS, ISLAND)]
    result = create_drawn_result([], [EDEMA, ISLAND], findings=findings, at_least=[Region.WT])
    assert paint_sphere(result, TUMOUR[1]).at_least == [Region.WT]
    assert paint_sphere(result, (*ISLAND[:2], Label.BACKGROUND)).at_least == []


def test_missed_edema_is_proposed():
    missed = ((32, 22, 20), 8, Label.ED)
    result = create_drawn_result([missed, *TUMOUR], TUMOUR)
    wt_levels, doubtful_levels = result.layers["logit_wt"].array, quantize_probabilities(np.float32([0.3]))
    np.maximum(wt_levels, doubtful_levels, out=wt_levels, where=draw_spheres(GRID, missed).array > 0)
    candidate = next(candidate for candidate in find_review_candidates(result) if candidate.title == "Add edema")
    expected = draw_spheres(GRID, missed, *TUMOUR).array
    assert (candidate.accept(result).labels.array != expected).sum() < 0.7 * (result.labels.array != expected).sum()
    assert candidate.location.endswith("left side")


@pytest.mark.parametrize(
    ("kind", "label", "sphere"),
    [
        (FindingKind.DROPPED_ISLAND, Label.BACKGROUND, ISLAND),
        (FindingKind.RELABELLED_ENHANCING, Label.NCR, (CENTRE, 3, Label.ET)),
    ],
)
def test_postprocessing_is_reverted(kind, label, sphere):
    result = create_drawn_result([], [EDEMA, (*sphere[:2], label)], findings=[create_finding(kind, sphere)])
    expected = draw_spheres(GRID, EDEMA, sphere)
    result = replace(result, layers={**result.layers, "unprocessed": expected})
    assert np.array_equal(find_candidate(result, kind).accept(result).labels.array, expected.array)


def test_edits_change_no_candidate_and_are_kept(result):
    painted = (ISLAND[0], 2, Label.ET)
    edited = paint_sphere(result, painted)
    assert [each.id for each in find_review_candidates(edited)] == [each.id for each in find_review_candidates(result)]
    candidate = find_candidate(edited, FindingKind.SEPARATE_LESION)
    accepted = candidate.accept(edited)
    assert np.array_equal(accepted.labels.array, draw_spheres(GRID, EDEMA, painted).array)
    assert np.array_equal(candidate.revert(accepted).labels.array, edited.labels.array)
    states = (edited, accepted, candidate.reject(edited), paint_sphere(result, (*ISLAND[:2], Label.ET)))
    assert [candidate.get_status(state) for state in states] == list(CandidateStatus)


def test_candidates_are_disjoint(result):
    counts = np.zeros(GRID.shape, int)
    for candidate in find_review_candidates(result):
        counts[candidate.edit.box] += candidate.edit.mask
    assert counts.max() == 1


def test_empty_mask_has_no_candidates():
    assert find_review_candidates(create_drawn_result([], [])) == []


def test_release_0_1_results_have_candidates():
    for directory in (Path(__file__).parents[1] / "fixtures" / "results_v1").glob("*/"):
        result = open_result(directory)
        candidate = find_review_candidates(result)[0]
        assert candidate.get_status(candidate.accept(result)) == CandidateStatus.ACCEPTED


def test_command_stores_decisions(result, tmp_path, capsys):
    save_result(result, tmp_path)
    assert run_command(["review", str(tmp_path), "--accept", "1", "--reject", "2", "--done"]) == 0
    capsys.readouterr()
    assert run_command(["review", str(tmp_path)]) == 0
    _, first, second, *_ = capsys.readouterr().out.splitlines()
    assert first.split()[:6] == ["1", "accepted", "Use", "the", "wide", "core"]
    assert second.split()[:2] == ["2", "rejected"]
    assert open_result(tmp_path).reviewed
    assert run_command(["review", str(tmp_path), "--reject", "1"]) == 2
    assert run_command(["review", str(tmp_path), "--revert", "1", "2"]) == 0
    reopened = open_result(tmp_path)
    assert not (reopened.edited or reopened.reviewed or reopened.record.rejected_candidates)


@pytest.mark.parametrize("flags", [["--accept", "1", "99"], ["--accept", "0"], ["--accept", "1", "--reject", "1"]])
def test_command_refuses_invalid_numbers(result, tmp_path, flags):
    save_result(result, tmp_path)
    assert run_command(["review", str(tmp_path), *flags]) == 2
    assert not open_result(tmp_path).edited


def test_command_reads_under_lock(result, tmp_path, monkeypatch):
    save_result(result, tmp_path)
    lock_states, read_result = [], result_directory.open_result

    def open_and_record(directory):
        lock_states.append((directory / LOCK_FILE).exists())
        return read_result(directory)

    monkeypatch.setattr(result_directory, "open_result", open_and_record)
    assert run_command(["review", str(tmp_path), "--done"]) == 0
    assert lock_states == [True]
    assert run_command(["review", str(tmp_path / "missing"), "--done"]) == 2
    assert not (tmp_path / "missing").exists()
