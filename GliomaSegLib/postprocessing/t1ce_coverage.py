"""Restricts the tumour core to the voxels that the T1ce covers."""

import numpy as np

from ..core.sequences import T1CE_CHANNEL
from ..imaging.morphology import dilate_mask
from ..inference.prediction import Prediction


def clear_core_outside_t1ce(prediction: Prediction, images: np.ndarray) -> None:
    """Set TC and ET to 0, in place, where `images` has no T1ce: the networks were not trained on them there."""
    # The dilation covers isolated zeros inside the scan.
    is_uncovered = ~dilate_mask(images[T1CE_CHANNEL][prediction.box] != 0, 1)
    for regions in (prediction.regions, *prediction.members.values()):
        np.copyto(regions[1:], 0, where=is_uncovered)
