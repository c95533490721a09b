"""Enforcement of the region hierarchy after an edit: WT contains TC, and TC contains ET."""

import numpy as np

from ..core.labels import LABEL_SCHEMA, Label, Region

NESTING_DEPTHS = np.zeros(Label.CAVITY.value + 1, np.uint8)
"""Indexed by label. A cavity, which only the user draws, is innermost."""
NESTING_DEPTHS[[Label.ED, Label.NCR, Label.ET, Label.CAVITY]] = 1, 2, 3, 4


def apply_nesting(before: np.ndarray, after: np.ndarray, *, protect_inner: bool, fill_removed_core: bool) -> np.ndarray:
    """Return the labels `after` an edit, corrected with the labels `before` it.

    Args:
        protect_inner: Revert the voxels where an outer label replaced an inner one.
        fill_removed_core: Label the voxels that were removed from the core as edema.
    """
    changed = before != after
    old_labels, new_labels = before[changed], after[changed]
    old_depths, new_depths = NESTING_DEPTHS[old_labels], NESTING_DEPTHS[new_labels]
    if protect_inner:
        np.copyto(new_labels, old_labels, where=(new_depths > 0) & (new_depths < old_depths))
    if fill_removed_core:
        new_labels[(new_depths == 0) & LABEL_SCHEMA.compute_mask(old_labels, Region.TC)] = Label.ED.value
    labels = after.copy()
    labels[changed] = new_labels
    return labels
