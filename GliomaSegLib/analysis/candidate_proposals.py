"""The corrections that are proposed for an automatic mask: by the error model, and for its findings."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ..core.ambiguous_core import is_core_ambiguous
from ..core.findings import Finding, FindingKind
from ..core.labels import LABEL_SCHEMA, Label, Region
from ..core.mask_edit import MaskEdit
from ..core.result import Result
from ..imaging.bounding_box import BoundingBox, expand_bounding_box, find_bounding_box
from ..imaging.grid import Grid
from ..imaging.morphology import find_lesions
from ..imaging.pooling import sum_neighbourhood
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from .core_readings import compute_other_readings
from .error_features import ErrorFeatures, find_tumour_grid
from .perceptron import Perceptron

MIN_PROBABILITY = 0.35
"""Of the proposed label against the automatic one. It is under 0.5, since the reader rejects what is wrong."""
BREAK_EVEN_PROBABILITY = 0.25
"""A voxel's priority is its volume times its probability above this."""
MIN_MODEL_ML, MIN_FINDING_ML = 0.1, 0.02
MAX_MODEL_COUNT = 8
FINDING_PRIORITY_PER_ML = 0.3
LARGE_COMPONENT_ML = 5
LARGE_PRIORITY_PER_ML = 0.05
"""A separate lesion above that volume is rarely false, but still ranks above specks."""


@dataclass(frozen=True)
class Proposal:
    kind: FindingKind
    edit: MaskEdit
    priority: float
    """Roughly the volume in mL that it is expected to correct. Infinite if it can change the diagnosis."""


def propose_for_tumour(result: Result, perceptron: Perceptron) -> Iterator[Proposal]:
    """Yield the other readings of an ambiguous core, and the regions that the error model `perceptron` relabels."""
    automatic = result.automatic
    if (box := find_bounding_box(automatic.array)) is None:
        return
    features = ErrorFeatures(result, grid := find_tumour_grid(result, box))
    if result.record.has_t1ce and is_core_ambiguous(automatic.array[box], automatic.grid.voxel_ml):
        for reading in compute_other_readings(features.labels, features.logits[1]):
            if (changed := reading != features.labels).any():
                source, target = (Label(array[changed][0]) for array in (features.labels, reading))
                edit = _to_edit(Volume(changed, grid), automatic, source, target)
                yield Proposal(FindingKind.AMBIGUOUS_CORE, edit, np.inf)
    labels = (
        [Label.BACKGROUND, *LABEL_SCHEMA.get_labels(Region.WT)]
        if result.record.has_t1ce
        else [Label.BACKGROUND, Label.ED]
    )
    indices = np.flatnonzero(features.mask)
    probabilities = 1 / (1 + np.exp(-features.compute_logits(perceptron, indices).clip(-20, 20)))
    automatic_labels, regions = features.labels.take(indices), []
    for source, target in permutations(labels, 2):
        rows = np.flatnonzero(automatic_labels == source.value)
        shares = probabilities[target, rows] / (probabilities[target, rows] + probabilities[source, rows])
        if np.count_nonzero(shares > MIN_PROBABILITY) * grid.voxel_ml >= MIN_MODEL_ML:
            field = np.zeros(grid.shape, np.float32)
            field.put(indices[rows], shares * (probabilities[target, rows] > 0.1))
            regions += [
                (*region, source, target)
                for region in _find_regions(Volume(field, grid), features.labels == source.value)
            ]
    for priority, mask, source, target in sorted(regions, key=lambda region: -region[0])[:MAX_MODEL_COUNT]:
        edit = _to_edit(mask, automatic, source, target)
        if edit.volume_ml >= MIN_MODEL_ML:  # a thin rim can vanish between thick slices
            yield Proposal(FindingKind.DISAGREEMENT, edit, priority)


def _find_regions(probability: Volume, is_source: np.ndarray) -> Iterator[tuple[float, Volume]]:
    """Yield the priority and the mask of the largest components of `is_source` with a high smoothed `probability`."""
    import cc3d  # Slicer does not bundle it

    if (box := find_bounding_box(probability.array > MIN_PROBABILITY, 1)) is None:
        return
    probability, is_source = probability.crop(box), is_source[box]
    smoothed = sum_neighbourhood(probability.array, 2) / np.maximum(sum_neighbourhood(is_source.view(np.uint8), 2), 1)
    mask = is_source & (smoothed > MIN_PROBABILITY)
    component_ids = cc3d.connected_components(mask)
    ids, voxel_ml = component_ids[mask], probability.grid.voxel_ml
    sizes, priorities = np.bincount(ids), np.bincount(ids, smoothed[mask] - BREAK_EVEN_PROBABILITY)
    for component_id in np.argsort(-priorities, kind="stable")[:MAX_MODEL_COUNT]:
        if sizes[component_id] * voxel_ml >= MIN_MODEL_ML:
            yield float(priorities[component_id] * voxel_ml), Volume(component_ids == component_id, probability.grid)


def _to_edit(mask: Volume, automatic: Volume, source: Label, target: Label) -> MaskEdit:
    """Return the edit of the voxels of `automatic` that have `source` and lie in `mask`, which is not empty."""
    mask_box = find_bounding_box(mask.array, 1)
    assert mask_box
    mask = mask.crop(mask_box)
    box = expand_bounding_box(automatic.grid.find_enclosing_box(mask.grid.get_corners()), 1, automatic.grid.shape)
    is_inside = resample_volume(mask, automatic.grid.crop(box)) >= 0.5
    return MaskEdit.create(automatic.grid, box, is_inside & (automatic.array[box] == source.value), target)


def propose_for_findings(result: Result) -> Iterator[Proposal]:
    """Yield the opposite of each decision that post-processing reported."""
    automatic = result.automatic
    findings = [finding for finding in result.record.findings if (finding.volume_ml or 0) >= MIN_FINDING_ML]
    if any(finding.kind == FindingKind.SEPARATE_LESION for finding in findings):
        for lesion in find_lesions(LABEL_SCHEMA.compute_mask(automatic.array, Region.WT), automatic.grid.spacing)[1:]:
            edit = MaskEdit.create(automatic.grid, lesion.box, lesion.mask, Label.BACKGROUND)
            if edit.volume_ml >= MIN_FINDING_ML:
                per_ml = FINDING_PRIORITY_PER_ML if edit.volume_ml < LARGE_COMPONENT_ML else LARGE_PRIORITY_PER_ML
                yield Proposal(FindingKind.SEPARATE_LESION, edit, per_ml * edit.volume_ml)
    for finding in findings:
        if finding.kind == FindingKind.SMALL_ENHANCING_FOCUS:
            yield Proposal(finding.kind, _reverse_finding(result, finding), np.inf)
        elif finding.kind in (FindingKind.DROPPED_ISLAND, FindingKind.RELABELLED_ENHANCING):
            edit = _reverse_finding(result, finding)
            yield Proposal(finding.kind, edit, FINDING_PRIORITY_PER_ML * edit.volume_ml)


def _reverse_finding(result: Result, finding: Finding) -> MaskEdit:
    """Return the edit, within the radius of `finding`, that restores an island or a focus, or relabels a kept focus."""
    grid = result.automatic.grid
    box, sphere = create_spherical_mask(grid, np.array(finding.position_lps), finding.radius_mm or 0)
    labels = result.automatic.array[box]
    if finding.kind == FindingKind.SMALL_ENHANCING_FOCUS:
        return MaskEdit.create(grid, box, sphere & (labels == Label.ET.value), Label.NCR)
    unprocessed = resample_volume(result.layers["unprocessed"], grid.crop(box), nearest=True)
    if finding.kind == FindingKind.RELABELLED_ENHANCING:
        return MaskEdit.create(
            grid, box, sphere & (unprocessed == Label.ET.value) & (labels == Label.NCR.value), Label.ET
        )
    restored = unprocessed if result.record.has_t1ce else Label.ED
    return MaskEdit.create(grid, box, sphere & (unprocessed != 0) & (labels == Label.BACKGROUND.value), restored)


def create_spherical_mask(grid: Grid, centre_lps: np.ndarray, radius_mm: float) -> tuple[BoundingBox, np.ndarray]:
    """Return the bounding box of a sphere on `grid`, and its mask within that box."""
    box = grid.find_sphere_box(centre_lps, radius_mm)
    box_grid = grid.crop(box)
    points = box_grid.index_to_lps(np.moveaxis(np.indices(box_grid.shape), 0, -1))
    return box, np.linalg.norm(points - centre_lps, axis=-1) <= radius_mm
