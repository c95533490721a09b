"""Extending a brain mask over lesions at the brain's surface, which skull stripping tends to cut."""

import numpy as np

from ..imaging.bounding_box import expand_bounding_box
from ..imaging.morphology import dilate_by_faces, dilate_mask, find_connected_components

LESION_THRESHOLD = 1.4
"""A candidate lesion is this many times as bright on FLAIR or T2 as the brain's median."""
GROWTH_THRESHOLD = 1.1
MAX_GROWTH_MM = 4
MIN_LESION_VOXELS = 60
"""At 2 mm, after erosion."""


def extend_over_lesions(brain: np.ndarray, fluid_image: np.ndarray) -> np.ndarray:
    """Return the 1 mm mask `brain`, grown from each bright lesion in `fluid_image` through bright voxels.

    The skull's inner table is dark, so the growth stops there. The rest of the mask's outline is unchanged.
    """
    coarse_brain, coarse_image = brain[::2, ::2, ::2], fluid_image[::2, ::2, ::2]
    values = coarse_image[coarse_brain & (coarse_image != 0)]
    if not values.size or (median := np.median(values)) <= 0:
        return brain
    cores = ~dilate_by_faces(~coarse_brain | (coarse_image <= LESION_THRESHOLD * median))
    extended = brain.copy()
    for core in find_connected_components(cores, 1):
        if core.size < MIN_LESION_VOXELS:
            break
        box = expand_bounding_box(tuple(slice(2 * side.start, 2 * side.stop) for side in core.box), 14, brain.shape)
        is_near = np.zeros(brain[box].shape, bool)
        is_near[tuple((2 * core.get_indices() - [side.start for side in box]).T)] = True
        is_near = dilate_mask(is_near, 12)
        is_bright = is_near & (fluid_image[box] > GROWTH_THRESHOLD * median)
        lesion = brain[box] & is_bright
        for _ in range(MAX_GROWTH_MM):
            lesion = dilate_by_faces(lesion) & is_bright
        extended[box] |= dilate_by_faces(lesion)
    return extended
