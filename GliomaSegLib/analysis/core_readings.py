"""The finding that the core is a judgement, and the other readings of such a core."""

from collections.abc import Container, Iterator

import numpy as np

from ..core.ambiguous_core import AMBIGUOUS_CORE_MESSAGE, is_core_ambiguous
from ..core.findings import Finding, FindingKind
from ..core.labels import LABEL_SCHEMA, Label
from ..core.sequences import SequenceName
from ..imaging.volume import Volume
from ..postprocessing.core_extent import compute_core_scores

NARROW_FRACTION, WIDE_FRACTION = 0.15, 0.65
"""The core's fraction of the whole tumour in each reading. Most reference labels of such tumours lie between."""
MIN_CHANGE_FRACTION = 0.1
"""Of the whole tumour. A reading that differs by less from the segmented core is not offered."""


def find_ambiguous_core(labels: Volume, sequences: Container[str]) -> list[Finding]:
    """Return a finding if the core in `labels` is a judgement."""
    is_ambiguous = SequenceName.T1CE in sequences and is_core_ambiguous(labels.array, labels.grid.voxel_ml)
    return [Finding(FindingKind.AMBIGUOUS_CORE, AMBIGUOUS_CORE_MESSAGE)] * is_ambiguous


def compute_other_readings(labels: np.ndarray, tc_logits: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the 1 mm `labels` with the narrow core and with the wide one, each unless theirs is about that already.

    Either core consists of the voxels with the highest `tc_logits`. WT and ET do not change.
    """
    wt, tc, _ = LABEL_SCHEMA.compute_masks(labels)
    scores, fraction = compute_core_scores(wt, tc_logits), tc[wt].mean()
    if fraction > NARROW_FRACTION + MIN_CHANGE_FRACTION:
        is_core = scores >= np.quantile(scores[wt], 1 - NARROW_FRACTION)
        yield np.where(~is_core & (labels == Label.NCR.value), np.uint8(Label.ED.value), labels)
    if fraction < WIDE_FRACTION - MIN_CHANGE_FRACTION:
        is_core = scores >= np.quantile(scores[wt], 1 - WIDE_FRACTION)
        yield np.where(is_core & (labels == Label.ED.value), np.uint8(Label.NCR.value), labels)
