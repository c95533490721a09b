"""Merging the scans of a study, which can cover different parts of the head."""

from collections.abc import Mapping

import numpy as np

from ..core.sequences import ANATOMY_PREFERENCE, SequenceName
from ..imaging.volume import Volume

MIN_COVERED_FRACTION = 0.998


def merge_outlines(arrays: list[np.ndarray], is_exact: bool) -> np.ndarray:
    """Return the first stripped scan's brain, and what the others add to it. Resampled scans add no thin rims."""
    first = arrays[0] != 0
    added = np.logical_or.reduce([array != 0 for array in arrays]) & ~first
    if not is_exact:
        from scipy import ndimage

        added &= ndimage.maximum_filter(ndimage.minimum_filter(added, 5), 9)
    return first | added


def is_covering_brain(scan: Volume, brain_probability: Volume) -> bool:
    """Return whether `scan` has signal throughout the brain, so that no other scan needs to continue it."""
    points = brain_probability.grid.index_to_lps(np.argwhere(brain_probability.array > 0.5))
    return bool(np.mean(scan.sample_nearest(points) != 0) >= MIN_COVERED_FRACTION)


def merge_heads(arrays: Mapping[SequenceName, np.ndarray]) -> np.ndarray:
    """Return the preferred scan, continued by the others on its intensity scale where it ends."""
    first, *others = (arrays[sequence] for sequence in ANATOMY_PREFERENCE if sequence in arrays)
    head = first.astype(np.float32)
    for array in others:
        is_shared = (head[::4, ::4, ::4] != 0) & (array[::4, ::4, ::4] != 0)
        if is_shared.any():
            scale = np.abs(head[::4, ::4, ::4][is_shared]).mean() / np.abs(array[::4, ::4, ::4][is_shared]).mean()
            np.multiply(array, scale, out=head, where=head == 0, casting="same_kind")
    return head
