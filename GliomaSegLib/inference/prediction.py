"""The output of a segmentation method, which is the input of post-processing."""

from dataclasses import dataclass

import numpy as np

from ..imaging.bounding_box import BoundingBox

NO_TUMOUR_BOX: BoundingBox = (slice(0, 1),) * 3
"""The `box` of a prediction without candidate voxels. It holds one voxel, so that no array is empty."""


@dataclass
class Prediction:
    box: BoundingBox
    """On the working grid. Every voxel outside it is background."""
    regions: np.ndarray
    """The probabilities of WT, TC and ET inside `box`."""
    members: dict[str, np.ndarray]
    """The `regions` of each ensemble member, by network name."""
    labels_before_crf: np.ndarray | None = None
    """The voted labels, if the CRF has been applied."""
    class_probabilities: np.ndarray | None = None
    """The probabilities of the four labels, if the method computes them separately from `regions`."""
    non_enhancing_weight: float = 0.0
    """The `blend_core_logits` weight of all UNets, computed from the 3D UNet's prediction."""
