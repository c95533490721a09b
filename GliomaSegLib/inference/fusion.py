"""Both papers' voting rules, and the conversions between labels, class probabilities and region probabilities."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.labels import LABEL_SCHEMA, Label


def compute_weighted_vote(members: Mapping[str, np.ndarray], weights: Mapping[str, Sequence[float]]) -> np.ndarray:
    """Return the weighted vote (ensemble paper, Section 3.4): the weighted mean of the `members`' probabilities.

    `weights` holds each member's weight for WT, TC and ET.
    """
    weight_matrix = np.array([weights[name] for name in members], np.float32)
    weight_matrix /= weight_matrix.sum(axis=0)
    fused = np.zeros_like(next(iter(members.values())))
    for regions, region_weights in zip(members.values(), weight_matrix, strict=True):
        fused += regions * region_weights[:, None, None, None]
    return fused


def assign_labels(regions: np.ndarray) -> np.ndarray:
    """Return the labels from the probabilities of WT, TC and ET, thresholded at 0.5. An inner region takes priority."""
    labels = np.zeros(regions.shape[1:], np.uint8)
    for probability, label in zip(regions, (Label.ED, Label.NCR, Label.ET), strict=True):
        labels[probability > 0.5] = label.value
    return labels


def match_probabilities_to_labels(labels: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Return `regions`, reflected about 0.5 where needed so that `assign_labels` yields `labels`."""
    margin = np.maximum(np.abs(regions - 0.5), 1e-3)
    return 0.5 + np.where(LABEL_SCHEMA.compute_masks(labels), margin, -margin)


def compute_majority_vote(axial: np.ndarray, coronal: np.ndarray, sagittal: np.ndarray) -> np.ndarray:
    """Return the majority vote of three label maps (three-view paper, Section 2.1.3).

    Three different labels include at least two tumour labels, and yield edema.
    """
    return np.where(
        (axial == coronal) | (axial == sagittal),
        axial,
        np.where(coronal == sagittal, coronal, np.uint8(Label.ED.value)),
    )


def convert_classes_to_regions(classes: np.ndarray) -> np.ndarray:
    """Return the probabilities of WT, TC and ET from those of the four labels."""
    tc = classes[Label.NCR] + classes[Label.ET]
    return np.stack([tc + classes[Label.ED], tc, classes[Label.ET]])


def convert_regions_to_classes(regions: np.ndarray) -> np.ndarray:
    """Return the probabilities of the four labels from those of WT, TC and ET."""
    wt, tc, et = np.maximum.accumulate(regions[::-1])[::-1]
    return np.stack([1 - wt, tc - et, wt - tc, et])
