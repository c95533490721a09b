"""The fully connected conditional random field (dense CRF) of Kraehenbuehl and Koltun (2011), in 3-D.

It is the post-processing of the three-view paper's Section 2.1.4.
"""

from dataclasses import replace

import numpy as np

from ..core.labels import LABEL_SCHEMA, Region
from ..core.sequences import FLUID_PREFERENCE, T1CE_CHANNEL, SequenceName
from ..imaging.bounding_box import to_spatial_index
from ..imaging.morphology import dilate_mask
from ..models.activations import compute_softmax
from ..models.config import CrfSettings
from .fusion import assign_labels, convert_classes_to_regions, convert_regions_to_classes, match_probabilities_to_labels
from .lattice import PermutohedralLattice
from .prediction import Prediction

MARGIN_MM = 4
"""The CRF covers the tumour and the brain within this distance of it."""
MIN_VOTED_LABEL_RATIO = 1.5
"""In the unary term, the voted label is at least this many times as probable as any other."""
MIN_PROBABILITY = 1e-3


def run_mean_field(
    probabilities: np.ndarray, positions: np.ndarray, appearance: np.ndarray, settings: CrfSettings
) -> np.ndarray:
    """Return `probabilities`, of shape (label, point), after mean field inference. The features have that layout too.

    The pairwise potential is a Potts model with a spatial (smoothness) kernel and an appearance (bilateral) kernel.
    """
    bilateral = np.concatenate([positions / settings.appearance_mm, appearance / settings.appearance_contrast])
    kernels = []
    for features, weight in (
        (positions / settings.spatial_mm, settings.spatial_weight),
        (bilateral, settings.appearance_weight),
    ):
        lattice = PermutohedralLattice(features)
        kernels.append((lattice, weight, 1 / np.sqrt(lattice(np.ones_like(probabilities[:1])))))
    unary = np.log(probabilities)
    for _ in range(settings.iterations):
        messages = (weight * norm * lattice(norm * probabilities) for lattice, weight, norm in kernels)
        probabilities = compute_softmax(sum(messages, unary))
    return probabilities


def compute_unary_probabilities(classes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the unary term: `classes`, with the probability of `labels` raised to `MIN_VOTED_LABEL_RATIO`."""
    one_hot = labels == np.arange(len(classes)).reshape(-1, *[1] * labels.ndim)
    classes = np.maximum(classes, MIN_PROBABILITY)
    classes = np.maximum(classes, one_hot * np.float32(MIN_VOTED_LABEL_RATIO) * (classes * ~one_hot).max(axis=0))
    return classes / classes.sum(axis=0)


def apply_crf(prediction: Prediction, images: np.ndarray, settings: CrfSettings) -> Prediction:
    """Return `prediction` refined by the CRF. The appearance features are the T1ce and the FLAIR, or else the T2."""
    labels = assign_labels(prediction.regions)
    images = images[to_spatial_index(prediction.box)]
    mask = dilate_mask(LABEL_SCHEMA.compute_mask(labels, Region.WT), MARGIN_MM) & images.any(axis=0)
    regions = prediction.regions.copy()
    if mask.any():
        if prediction.class_probabilities is None:
            classes = convert_regions_to_classes(regions[:, mask])
        else:
            classes = prediction.class_probabilities[:, mask]
        fluid_sequence = next((name for name in FLUID_PREFERENCE if images[name.channel].any()), SequenceName.T2)
        intensities = images[[T1CE_CHANNEL, fluid_sequence.channel]][:, mask]
        unary = np.ascontiguousarray(compute_unary_probabilities(classes, labels[mask]))
        classes = run_mean_field(unary, np.array(mask.nonzero(), np.float32), intensities, settings)
        regions[:, mask] = match_probabilities_to_labels(classes.argmax(axis=0), convert_classes_to_regions(classes))
    return replace(prediction, regions=regions, labels_before_crf=labels)
