"""Filters for low-confidence lesions and small enhancing foci. Each change is reported as a finding."""

import numpy as np

from ..core.findings import Finding, FindingKind
from ..core.labels import LABEL_SCHEMA, Label, Region
from ..core.lesion_sizes import CERTAIN_LESION_ML, SMALL_ENHANCING_ML
from ..imaging.grid import Grid
from ..imaging.morphology import find_connected_components, find_lesions
from ..inference.fusion import assign_labels
from ..models.config import Thresholds
from .core_extent import widen_ambiguous_core
from .small_components import MIN_COMPONENT_ML, MIN_FOCUS_ML, compute_confidence, remove_small_components

SOLE_LESION_CONFIDENCE = 0.6
"""The confidence that the largest lesion needs if no other is kept, since an empty mask is the worse error."""
SMALL_FOCUS_CONFIDENCE = 0.85
"""An enhancing focus under `MIN_COMPONENT_ML` needs this confidence even if the model's threshold is lower."""


def postprocess_regions(
    regions: np.ndarray, grid: Grid, thresholds: Thresholds, small_enhancing: str = "confident"
) -> tuple[np.ndarray, list[Finding]]:
    """Return the filtered labels and the findings for `regions`, the probabilities of WT, TC and ET on `grid`.

    `small_enhancing` is the value of `Options.small_enhancing`.
    """
    labels = assign_labels(regions)
    findings = _drop_islands(labels, regions.max(axis=0), grid, thresholds)
    # Before any focus is relabelled: otherwise a nodule's confidence would switch the core between two extents.
    widen_ambiguous_core(labels, regions[1], grid.voxel_ml, thresholds.ambiguous_core_fraction)
    min_confidence = 0 if small_enhancing == "keep" else thresholds.enhancing_confidence
    min_small_confidence = min_confidence and max(min_confidence, SMALL_FOCUS_CONFIDENCE)
    if np.count_nonzero(labels == Label.ET.value) * grid.voxel_ml < SMALL_ENHANCING_ML - 1e-9:
        min_focus_confidence = np.inf if small_enhancing == "paper" else min_confidence
        findings += _relabel_enhancing(labels, regions[2], grid, min_focus_confidence)
        min_small_confidence = min(min_confidence, 0.5)  # the remaining foci have already passed the threshold
    remove_small_components(labels, regions[2], grid.voxel_ml, min_small_confidence)
    return labels, findings


def _drop_islands(labels: np.ndarray, probability: np.ndarray, grid: Grid, thresholds: Thresholds) -> list[Finding]:
    """Remove small, low-confidence lesions from `labels` in place. `probability` is that of any tumour."""
    lesions = find_lesions(LABEL_SCHEMA.compute_mask(labels, Region.WT), grid.spacing)
    scores = [(lesion.size * grid.voxel_ml, compute_confidence(lesion, probability)) for lesion in lesions]
    keep_flags = [_is_certain(volume_ml, confidence, thresholds) for volume_ml, confidence in scores]
    if lesions and not any(keep_flags):
        volume_ml, confidence = scores[0]
        keep_flags[0] = volume_ml >= thresholds.lesion_ml and confidence >= SOLE_LESION_CONFIDENCE
    findings = []
    kept_count = 0
    for lesion, is_kept in zip(lesions, keep_flags, strict=True):
        if is_kept:
            kept_count += 1
            if kept_count > 1:
                message = "A separate lesion of {ml} lies apart from the main tumour."
                findings.append(Finding.from_voxels(FindingKind.SEPARATE_LESION, message, lesion.get_indices(), grid))
        else:
            labels[lesion.box][lesion.mask] = Label.BACKGROUND.value
            message = "A doubtful island of {ml} was dropped."
            findings.append(Finding.from_voxels(FindingKind.DROPPED_ISLAND, message, lesion.get_indices(), grid))
    if not kept_count:
        findings.append(Finding(FindingKind.NO_TUMOUR, "No tumour was found. This does not rule one out."))
    return findings


def _is_certain(volume_ml: float, confidence: float, thresholds: Thresholds) -> bool:
    is_confident = volume_ml >= thresholds.lesion_ml and confidence >= thresholds.lesion_confidence
    return volume_ml >= CERTAIN_LESION_ML or is_confident


def _relabel_enhancing(labels: np.ndarray, probability: np.ndarray, grid: Grid, min_confidence: float) -> list[Finding]:
    """Relabel as NCR, in place, each ET focus under `MIN_FOCUS_ML` or `min_confidence`. A threshold of 0 keeps all.

    An infinite `min_confidence` gives the ensemble paper's post-processing: ET under 500 voxels becomes necrosis.
    """
    findings = []
    for focus in find_connected_components(labels == Label.ET.value, dilation_radius=1):
        volume_ml = focus.size * grid.voxel_ml
        threshold = max(min_confidence, SMALL_FOCUS_CONFIDENCE) if volume_ml < MIN_COMPONENT_ML else min_confidence
        if not min_confidence or (volume_ml >= MIN_FOCUS_ML and compute_confidence(focus, probability) >= threshold):
            kind = FindingKind.SMALL_ENHANCING_FOCUS
            message = "A small enhancing focus of {ml} was kept. Check it on the T1ce."
        else:
            labels[focus.box][focus.mask] = Label.NCR.value
            kind = FindingKind.RELABELLED_ENHANCING
            message = "An enhancing focus of {ml} was relabelled as non-enhancing core."
        findings.append(Finding.from_voxels(kind, message, focus.get_indices(), grid))
    return findings
