import numpy as np

from GliomaSegLib.analysis.uncertainty import compute_uncertainty_maps, find_review_regions
from GliomaSegLib.core.findings import Finding, FindingKind
from GliomaSegLib.core.labels import LABEL_SCHEMA, Label
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.imaging.grid import Grid
from Testing.support.studies import draw_spheres

GRID = Grid.create_canonical((50, 50, 100))
MAIN = ((25, 25, 25), 15, Label.ED)


def find_regions(labels, members, findings=(), sequences=(SequenceName.T1CE, SequenceName.FLAIR)):
    probabilities = {
        str(index): LABEL_SCHEMA.compute_masks(member.array).astype(np.float32) for index, member in enumerate(members)
    }
    return find_review_regions(
        labels, compute_uncertainty_maps(labels.array, probabilities), np.ones(GRID.shape, bool), findings, sequences
    )


def test_ranking_and_display_sequence():
    labels = draw_spheres(GRID, MAIN)
    member = draw_spheres(GRID, MAIN, ((70, 26, 26), 5, Label.ED), ((26, 26, 26), 4, Label.ET))
    first, second = find_regions(labels, [labels, member])
    assert np.linalg.norm(np.subtract(first.position_lps, (70, 25, 25))) < 6
    assert (first.sequence, second.sequence) == (SequenceName.FLAIR, SequenceName.T1CE)
    assert abs(first.volume_ml - 0.52 / 2) < 0.03
    assert (
        find_regions(labels, [labels, member], sequences=[SequenceName.T1, SequenceName.T2])[0].sequence
        == SequenceName.T2
    )


def test_agreement_gives_no_regions():
    assert find_regions(draw_spheres(GRID, MAIN), [draw_spheres(GRID, MAIN)] * 3) == []


def test_small_enhancing_focus_ranks_first():
    labels = draw_spheres(GRID, MAIN)
    focus = Finding.from_voxels(
        FindingKind.SMALL_ENHANCING_FOCUS,
        "{ml}",
        np.argwhere(draw_spheres(GRID, ((25, 25, 25), 3, Label.NCR)).array),
        GRID,
    )
    assert find_regions(labels, [draw_spheres(GRID)], [focus])[0].kind == FindingKind.SMALL_ENHANCING_FOCUS
