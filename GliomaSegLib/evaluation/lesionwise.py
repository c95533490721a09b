"""Lesion-wise Dice and HD95 by the rules of the BraTS 2023 adult glioma challenge."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import ndimage

from ..imaging.bounding_box import find_bounding_box
from ..imaging.overlap import compute_dice
from .surface import compute_surface_hd95

DILATION_ITERATIONS = 3
DILATION_STRUCTURE = ndimage.generate_binary_structure(3, 2)
COMPONENT_STRUCTURE = ndimage.generate_binary_structure(3, 3)
VOLUME_THRESHOLD_MM3 = 50
"""A reference lesion of at most this volume is not scored. A false positive of any volume is."""
PENALTY_HD95_MM = 374.0
"""The HD95 of a false positive or a false negative, whose Dice is 0."""


@dataclass(frozen=True)
class LesionwiseScores:
    lesionwise_dice: float
    lesionwise_hd95: float


def compute_lesionwise_scores(prediction: np.ndarray, reference: np.ndarray, spacing: np.ndarray) -> LesionwiseScores:
    """Average Dice and HD95 over the lesions of `reference` and the false positives of `prediction`.

    Reference components whose dilations touch are one lesion. It is scored against the union of the predicted
    components that overlap its dilation. A predicted component that overlaps no dilation is a false positive.
    """
    box = find_bounding_box(prediction | reference, DILATION_ITERATIONS)
    if box is None:
        return LesionwiseScores(1.0, 0.0)
    prediction, reference = prediction[box], reference[box]
    components, component_count = ndimage.label(prediction, COMPONENT_STRUCTURE)
    dilation = ndimage.binary_dilation(reference, DILATION_STRUCTURE, DILATION_ITERATIONS)
    dilated_lesions, _ = ndimage.label(dilation, COMPONENT_STRUCTURE)
    component_boxes = ndimage.find_objects(components)
    false_positives = set(range(1, component_count + 1))
    scores = []
    for lesion_label, lesion_box in enumerate(ndimage.find_objects(dilated_lesions), 1):
        in_dilation = dilated_lesions[lesion_box] == lesion_label
        matched_labels = np.setdiff1d(components[lesion_box][in_dilation], 0).tolist()
        false_positives.difference_update(matched_labels)
        if np.count_nonzero(reference[lesion_box] & in_dilation) * np.prod(spacing) <= VOLUME_THRESHOLD_MM3:
            continue
        if not matched_labels:
            scores.append((0.0, PENALTY_HD95_MM))
            continue
        slices_by_axis = zip(lesion_box, *(component_boxes[match - 1] for match in matched_labels), strict=True)
        union_box = tuple(
            slice(min(extent.start for extent in extents), max(extent.stop for extent in extents))
            for extents in slices_by_axis
        )
        lesion = reference[union_box] & (dilated_lesions[union_box] == lesion_label)
        matched_mask = np.isin(components[union_box], matched_labels)
        scores.append((compute_dice(matched_mask, lesion), compute_surface_hd95(matched_mask, lesion, spacing)))
    scores += [(0.0, PENALTY_HD95_MM)] * len(false_positives)
    return LesionwiseScores(*map(fmean, zip(*scores or [(1.0, 0.0)], strict=True)))
