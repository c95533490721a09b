import numpy as np
import pytest

from GliomaSegLib.core.findings import FindingKind, summarize_findings
from GliomaSegLib.imaging.grid import Grid
from GliomaSegLib.models.config import Thresholds
from GliomaSegLib.postprocessing.component_filters import postprocess_regions

GRID = Grid.create_canonical((40, 40, 80))


def create_probabilities():
    regions = np.zeros((3, *GRID.shape), np.float32)
    regions[0, 5:30, 5:30, 5:30] = 0.99
    return regions


def run_postprocessing(regions, rule="confident", grid=GRID):
    """Return the voxel counts of NCR, ED and ET, and the kind and volume of each finding."""
    labels, findings = postprocess_regions(regions, grid, Thresholds(), rule)
    return np.bincount(labels.ravel(), minlength=4).tolist()[1:], [
        (finding.kind, finding.volume_ml) for finding in findings
    ]


@pytest.mark.parametrize(
    ("rule", "probability", "is_kept"),
    [("confident", 0.97, True), ("confident", 0.6, False), ("paper", 0.97, False), ("keep", 0.6, True)],
)
def test_small_enhancing_rules(rule, probability, is_kept):
    regions = create_probabilities()
    regions[1:, 10:15, 10:15, 10:22] = probability
    counts, findings = run_postprocessing(regions, rule)
    assert counts == ([0, 15325, 300] if is_kept else [300, 15325, 0])
    assert findings == [(FindingKind.SMALL_ENHANCING_FOCUS if is_kept else FindingKind.RELABELLED_ENHANCING, 0.3)]


@pytest.mark.parametrize(
    ("side", "probability", "other_count", "expected_count"),
    [(3, 0.77, 0, 0), (3, 0.9, 0, 27), (5, 0.77, 0, 125), (3, 0.77, 10, 1000), (3, 0.9, 10, 1027)],
)
def test_smallest_foci_need_more_confidence(side, probability, other_count, expected_count):
    regions = create_probabilities()
    regions[1:, 6 : 6 + other_count, 6:16, 6:16] = 0.99
    regions[1:, 22 : 22 + side, 22 : 22 + side, 22 : 22 + side] = probability
    labels, _ = postprocess_regions(regions, GRID, Thresholds(enhancing_confidence=0.7))
    assert np.count_nonzero(labels == 3) == expected_count


def test_paper_threshold_is_in_mm3():
    regions = create_probabilities()
    regions[1:, 10:15, 10:20, 10:20] = 0.9
    assert run_postprocessing(regions, "paper")[0][2] == 500
    assert run_postprocessing(regions, "paper", Grid.create_canonical(GRID.shape, (0.99, 1, 1)))[0][2] == 0


@pytest.mark.parametrize(
    ("probability", "kind", "expected_edema"),
    [(0.98, FindingKind.SEPARATE_LESION, 16125), (0.6, FindingKind.DROPPED_ISLAND, 15625)],
)
def test_second_lesion_needs_confidence(probability, kind, expected_edema):
    regions = create_probabilities()
    regions[0, 10:20, 10:20, 60:65] = probability
    assert run_postprocessing(regions) == ([0, expected_edema, 0], [(kind, 0.5)])


def test_large_lesion_always_kept():
    regions = create_probabilities()
    regions[0, 10:20, 10:20, 60:71] = 0.55
    assert run_postprocessing(regions)[1] == [(FindingKind.SEPARATE_LESION, 1.1)]


@pytest.mark.parametrize(("side", "expected_edema"), [(4, 15689), (3, 15625)])
def test_min_fragment_volume(side, expected_edema):
    regions = create_probabilities()
    regions[0, 10 : 10 + side, 10 : 10 + side, 32 : 32 + side] = 0.55
    assert run_postprocessing(regions) == ([0, expected_edema, 0], [])


@pytest.mark.parametrize(
    ("region_count", "side", "probability", "expected_counts"),
    [
        (2, 3, 0.99, [0, 14625, 1000]),
        (3, 3, 0.6, [0, 14625, 1000]),
        (3, 2, 0.99, [0, 14625, 1000]),
        (3, 3, 0.99, [0, 14598, 1027]),
    ],
)
def test_small_core_components_become_edema(region_count, side, probability, expected_counts):
    regions = create_probabilities()
    regions[1:, 6:16, 6:16, 6:16] = 0.99
    regions[1:region_count, 24 : 24 + side, 24 : 24 + side, 24 : 24 + side] = probability
    assert run_postprocessing(regions)[0] == expected_counts


@pytest.mark.parametrize(("probability", "expected_edema"), [(0.75, 343), (0.55, 0)])
def test_sole_lesion_lower_threshold(probability, expected_edema):
    regions = create_probabilities() * 0
    regions[0, 10:17, 10:17, 10:17] = probability
    assert run_postprocessing(regions)[0] == [0, expected_edema, 0]


def test_dropped_islands_summarized():
    regions = create_probabilities()
    regions[0, 10:14, 10:15, 60:65] = regions[0, 30:34, 10:15, 60:65] = 0.6
    _, findings = postprocess_regions(regions, GRID, Thresholds())
    assert (len(findings), summarize_findings(findings)) == (2, ["2 doubtful islands, 0.20 mL in all, were dropped."])


def test_empty_result_finding():
    assert run_postprocessing(create_probabilities() * 0) == ([0, 0, 0], [(FindingKind.NO_TUMOUR, None)])
