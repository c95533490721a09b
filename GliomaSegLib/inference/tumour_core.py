"""The two definitions of the tumour core, for each of which a 3D UNet has an output channel.

In an enhancing tumour, raters draw the core along the enhancement. In a non-enhancing one, they draw most of the
hyperintense mass. A patch cannot distinguish the two cases, but the whole tumour's enhancing fraction can.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

ENHANCING_FRACTION_RAMP = (0.025, 0.055)
"""The range of ET / WT over which the two definitions are interpolated linearly."""


def compute_non_enhancing_weight(et_size: float, wt_size: float) -> float:
    """Return the non-enhancing core's weight: 1 below `ENHANCING_FRACTION_RAMP`, 0 above it or if `wt_size` is 0."""
    return float(np.interp(et_size / wt_size, ENHANCING_FRACTION_RAMP, (1, 0))) if wt_size else 0.0


def blend_core_logits[Array: (np.ndarray, "Tensor")](logits: Array, non_enhancing_weight: Any) -> Array:
    """Return the WT, TC and ET logits from a batch of a 3D UNet's four channels.

    Training passes tensors, and can pass one weight for each sample, with shape (sample, 1, 1, 1).
    """
    blended = logits[:, :3] * 1  # a copy, in numpy as in torch
    blended[:, 1] += non_enhancing_weight * (logits[:, 3] - logits[:, 1])
    return blended
