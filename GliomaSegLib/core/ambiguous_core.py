"""The tumours whose core is a judgement.

Readers draw the core along the enhancement. Where there is hardly any, some draw only what is clearly solid, and others
most of the mass.
"""

import numpy as np

from .labels import LABEL_SCHEMA

MIN_TUMOUR_ML = 2
MAX_ENHANCING_FRACTION = 0.05
"""Of the whole tumour."""
MIN_NODULE_ML, MIN_NODULE_FRACTION = 0.2, 0.25
"""Enhancement of this volume, and of this fraction of the core, outlines the core however large the edema is."""
AMBIGUOUS_CORE_MESSAGE = (
    "The tumour hardly enhances, so the extent of its core is a judgement. Check it on T2 and FLAIR."
)


def compute_core_ambiguity(labels: np.ndarray, voxel_ml: float) -> float:
    """Return 0 if the enhancement in `labels` outlines the core, rising to 1 where it is half of what that takes."""
    wt_ml, tc_ml, et_ml = (np.count_nonzero(mask) * voxel_ml for mask in LABEL_SCHEMA.compute_masks(labels))
    if wt_ml < MIN_TUMOUR_ML:
        return 0.0
    outlining_ml = min(max(MIN_NODULE_ML, MIN_NODULE_FRACTION * tc_ml), MAX_ENHANCING_FRACTION * wt_ml)
    return float(np.clip(2 * (1 - et_ml / outlining_ml), 0, 1))


def is_core_ambiguous(labels: np.ndarray, voxel_ml: float) -> bool:
    """Return whether the tumour in `labels`, of a study with a T1ce, enhances too little to outline its core."""
    return compute_core_ambiguity(labels, voxel_ml) > 0
