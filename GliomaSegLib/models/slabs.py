"""The input of the sequence classifier."""

import numpy as np

from ..imaging.similarity import compute_local_mean

SLAB_COUNT, SLAB_MM = 8, 10
RIM_MM = 4


def compute_slab_projections(image: np.ndarray) -> np.ndarray:
    """Return the middle slice and the maximum intensity projection of each axial slab, with shape (slab, 2, y, x).

    `image` holds `SLAB_COUNT * SLAB_MM` normalized slices. The projection shows vessels. The outer `RIM_MM` of the
    brain are masked, since fat that skull stripping missed is as bright as contrast agent.
    """
    slabs = image.reshape(SLAB_COUNT, SLAB_MM, *image.shape[1:])
    background = (slabs[:, :: SLAB_MM - 1] == 0).any(axis=1).astype(np.float32)
    interior = compute_local_mean(background, 2 * RIM_MM + 1)[:, None] < 0.05
    projections = np.stack([slabs[:, SLAB_MM // 2], slabs.max(axis=1)], axis=1)
    pixel_count = int(np.count_nonzero(interior)) + 1
    projections = (projections - (projections[:, :1] * interior).sum() / pixel_count) * interior
    return np.clip(projections / (np.abs(projections[:, 0]).sum() / pixel_count + 1e-3), -8, 12)
