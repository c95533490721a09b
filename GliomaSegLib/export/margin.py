"""The expansion of a structure by a margin that stays inside the brain."""

import math

from ..imaging.bounding_box import find_bounding_box
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from .alignment import get_voxel_positions


def expand_within_brain(mask: Volume, margin_mm: float, brain: Volume) -> Volume:
    """Return the voxels of `brain` within `margin_mm` of the non-empty `mask`, on the grid of `brain`, cropped.

    The distance is measured at the resolution of `brain`. On thick slices, a margin under the slice spacing would
    otherwise add no slice.
    """
    from scipy import ndimage

    box = find_bounding_box(mask.array)
    assert box
    padding = math.ceil(margin_mm / brain.grid.spacing.min()) + 1
    enclosing_box = brain.grid.find_enclosing_box(mask.grid.crop(box).get_corners())
    grid = brain.grid.crop(tuple(slice(side.start - padding, side.stop + padding) for side in enclosing_box))
    seeds = resample_volume(mask, grid, nearest=True)
    # Nearest-neighbour resampling can miss a component that is smaller than a voxel of `grid`.
    seeds[tuple(grid.lps_to_index(get_voxel_positions(mask)).round().astype(int).T)] = True
    is_near = ndimage.distance_transform_edt(~seeds, grid.spacing) <= margin_mm + 1e-3
    return Volume(is_near & (resample_volume(brain, grid) != 0), grid)
