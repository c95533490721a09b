"""Uncertainty maps, and the ranked review regions."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.findings import Finding, FindingKind
from ..core.labels import LABEL_SCHEMA, Region
from ..core.review_region import ReviewRegion
from ..core.sequences import FLUID_PREFERENCE, REFERENCE_PREFERENCE, SequenceName, select_sequence
from ..imaging.grid import Grid
from ..imaging.morphology import dilate_mask
from ..imaging.pooling import downsample_mean
from ..imaging.volume import Volume

REVIEW_RADIUS_MM = 8.0
CELL_SIZE = 4
"""The side, in voxels, of the cubes in which uncertainty is summed to find its peaks."""
MAX_PEAK_COUNT = 10
MIN_PEAK_ML = 0.05
FOREGROUND_WEIGHT = 0.5
"""The weight of uncertainty inside a region. False negatives are more frequent, and harder to see."""
MIN_FINDING_ML = 0.02
"""A smaller finding is listed, but gets no review region."""
MAX_BRAIN_EDGE_MM2 = 300
PRIORITY_KINDS = (FindingKind.AMBIGUOUS_CORE, FindingKind.SMALL_ENHANCING_FOCUS, FindingKind.END_OF_SCANS)
"""These can change the diagnosis, so they rank above those that change only a volume."""
COMPONENT_KINDS = (FindingKind.DROPPED_ISLAND, FindingKind.SEPARATE_LESION, FindingKind.RELABELLED_ENHANCING)
"""These are right or wrong as a whole. Below `LARGE_COMPONENT_ML`, a third are assumed to be wrong."""
LARGE_COMPONENT_ML = 5
T1CE_KINDS = (FindingKind.SMALL_ENHANCING_FOCUS, FindingKind.RELABELLED_ENHANCING, FindingKind.EDGE_OF_BRAIN)
"""These are displayed on the T1ce if there is one."""
CHANNEL_DESCRIPTIONS: tuple[tuple[str, tuple[SequenceName, ...]], ...] = (
    ("the tumour's extent", FLUID_PREFERENCE),
    ("the core's extent", REFERENCE_PREFERENCE),
    ("what enhances", REFERENCE_PREFERENCE),
)
"""For each of `NESTED_REGIONS`, the subject of the message and the sequences on which to display it."""


def compute_uncertainty_maps(labels: np.ndarray, members: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return, for WT, TC and ET, the mean probability among `members` that `labels` is wrong at each voxel."""
    return np.abs(sum(members.values()) / len(members) - LABEL_SCHEMA.compute_masks(labels))


def find_review_regions(
    labels: Volume,
    uncertainty_maps: np.ndarray,
    brain: np.ndarray,
    findings: Sequence[Finding],
    sequences: Sequence[SequenceName],
) -> list[ReviewRegion]:
    """Return the review regions by descending expected error volume. All arrays are on the grid of `labels`."""
    masks = LABEL_SCHEMA.compute_masks(labels.array)
    weighted_maps = np.where(masks, FOREGROUND_WEIGHT * uncertainty_maps, uncertainty_maps)
    scored_regions = []
    for volume_ml, centre, channel in _find_peaks(weighted_maps, labels.grid):
        subject, preference = CHANNEL_DESCRIPTIONS[channel]
        region = ReviewRegion(
            kind=FindingKind.DISAGREEMENT,
            reason=f"The networks are unsure of {subject}.",
            volume_ml=volume_ml,
            position_lps=centre,
            radius_mm=REVIEW_RADIUS_MM,
            sequence=select_sequence(preference, sequences),
        )
        scored_regions.append((volume_ml, region))
    edge_indices = np.argwhere(LABEL_SCHEMA.compute_mask(labels.array, Region.WT) & dilate_mask(~brain, 1))
    if len(edge_indices) > MAX_BRAIN_EDGE_MM2:
        message = "Tumour touches the edge of the brain mask. Check that none lies outside it."
        findings = [*findings, Finding.from_voxels(FindingKind.EDGE_OF_BRAIN, message, edge_indices, labels.grid)]
    for finding in findings:
        if finding.kind == FindingKind.AMBIGUOUS_CORE:  # it concerns the whole tumour, so it has no position of its own
            finding = Finding.from_voxels(finding.kind, finding.message, np.argwhere(masks[0]), labels.grid)
        if finding.position_lps and finding.radius_mm and finding.volume_ml and finding.volume_ml >= MIN_FINDING_ML:
            preference = REFERENCE_PREFERENCE if finding.kind in T1CE_KINDS else FLUID_PREFERENCE
            region = ReviewRegion(
                kind=finding.kind,
                reason=finding.message,
                volume_ml=finding.volume_ml,
                position_lps=finding.position_lps,
                radius_mm=finding.radius_mm,
                sequence=select_sequence(preference, sequences),
            )
            scored_regions.append((_compute_priority(finding.kind, finding.volume_ml), region))
    return [region for _, region in sorted(scored_regions, key=lambda pair: -pair[0])]


def _compute_priority(kind: FindingKind, volume_ml: float) -> float:
    """Return a finding's expected error volume in mL, or infinity for `PRIORITY_KINDS`."""
    if kind in PRIORITY_KINDS:
        return np.inf
    return volume_ml / 3 if kind in COMPONENT_KINDS and volume_ml < LARGE_COMPONENT_ML else 0.0


def _find_peaks(uncertainty_maps: np.ndarray, grid: Grid) -> list[tuple[float, list[float], int]]:
    """Return the volume in mL, LPS centre and dominant channel of the spheres with the most uncertainty.

    This is greedy non-maximum suppression: each sphere is set to zero before the next is searched for.
    """
    cells = np.concatenate([uncertainty_maps.max(axis=0)[None], uncertainty_maps])
    cells = np.pad(cells, [(0, 0), *((0, -size % CELL_SIZE) for size in grid.shape)])
    cells = downsample_mean(downsample_mean(cells)) * CELL_SIZE**3
    cell_radius = int(REVIEW_RADIUS_MM / CELL_SIZE)
    offsets = np.argwhere(np.ones([2 * cell_radius + 1] * 3))
    offsets = offsets[np.linalg.norm(offsets - cell_radius, axis=1) <= cell_radius]
    depth, height, width = cells.shape[1:]
    cells = np.pad(cells, [(0, 0), *[(cell_radius, cell_radius)] * 3])
    peaks = []
    for _ in range(MAX_PEAK_COUNT):
        sums = np.sum([cells[0, z : z + depth, y : y + height, x : x + width] for z, y, x in offsets], axis=0)
        peak = np.array(np.unravel_index(sums.argmax(), sums.shape))
        sphere_index = (slice(None), *(peak + offsets).T)
        total_ml, *channel_volumes_ml = cells[sphere_index].sum(axis=1) * grid.voxel_ml
        if total_ml < MIN_PEAK_ML:
            break
        cells[sphere_index] = 0
        centre = grid.index_to_lps(peak * CELL_SIZE + (CELL_SIZE - 1) / 2).round(2).tolist()
        peaks.append((round(float(total_ml), 2), centre, int(np.argmax(channel_volumes_ml))))
    return peaks
