"""The extent of a core that enhancement does not outline.

On cases that they have not seen, the networks miss such a core far more often than they overestimate it.
"""

import numpy as np

from ..core.ambiguous_core import compute_core_ambiguity
from ..core.labels import LABEL_SCHEMA, Label
from ..imaging.bounding_box import find_bounding_box
from ..imaging.morphology import find_connected_components
from ..imaging.pooling import compute_masked_mean, sum_neighbourhood

INTERIOR_WEIGHT = 4
"""The logit that the tumour's interior gains over the background. Without logits, this alone orders the voxels."""
SMOOTHING_ITERATION_COUNT = 12
PROBABILITY_RANGE = (1e-4, 1 - 1e-4)
MIN_COMPONENT_FRACTION = 0.2
"""Of the largest component of the widened core. A smaller one is not widened, since it would count as a lesion."""


def compute_core_scores(is_tumour: np.ndarray, tc_logits: np.ndarray) -> np.ndarray:
    """Return the score by which the voxels of the 1 mm mask `is_tumour` join the core, the highest first."""
    interior = is_tumour.astype(np.float32)
    for _ in range(SMOOTHING_ITERATION_COUNT):
        interior = sum_neighbourhood(interior) / 27
    return compute_masked_mean(tc_logits, is_tumour, 2) + INTERIOR_WEIGHT * interior


def widen_ambiguous_core(labels: np.ndarray, tc_probability: np.ndarray, voxel_ml: float, min_fraction: float) -> None:
    """Relabel edema as NCR, in place, until an ambiguous core is `min_fraction` of the whole tumour.

    The change fades out with the ambiguity, so the volume is continuous in the enhancement. Voxels whose
    `tc_probability` is 0, which no T1ce covers, neither change nor count.
    """
    ambiguity = compute_core_ambiguity(labels, voxel_ml)
    if not ambiguity or (box := find_bounding_box(labels * (tc_probability > 0), 1)) is None:
        return
    labels, probability = labels[box], tc_probability[box]
    wt, tc, _ = LABEL_SCHEMA.compute_masks(labels) & (probability > 0)
    added_count = round(ambiguity * (min_fraction * np.count_nonzero(wt) - np.count_nonzero(tc)))
    if added_count <= 0:
        return
    probability = probability.clip(*PROBABILITY_RANGE)
    scores, is_edema = compute_core_scores(wt, np.log(probability / (1 - probability))), wt & ~tc
    components = find_connected_components(tc | is_edema & (scores >= np.sort(scores[is_edema])[-added_count]))
    for component in components:
        if component.size >= MIN_COMPONENT_FRACTION * components[0].size:
            labels[component.box][component.mask & is_edema[component.box]] = Label.NCR.value
