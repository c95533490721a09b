"""The six nested regions of a click on the mask's own grid, from the scores on the working grid."""

import numpy as np
from scipy.spatial import KDTree

from ..imaging.bounding_box import BoundingBox, expand_bounding_box, find_bounding_box
from ..imaging.morphology import dilate_mask
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from .click_context import ClickContext
from .click_scores import ClickScores

EXTENTS = range(1, 7)
MAX_GAP_MM = 2
"""Voxels count as connected across this gap, since a thin rim is often interrupted."""
SMALLEST_RADIUS_MM = 4
"""Extent 1 is the part of extent 2 within this distance of the seeds, so a small edit exists whatever the scores."""
MIN_VOLUMES_MM3 = (50, 150, 400, 1000, 2500)
"""Of extents 2 to 6. With these, the regions grow even where all scores are low."""
MAX_VOLUMES_MM3 = (8000, 30000, np.inf, np.inf, np.inf)
"""With these, the regions differ even where all scores are high."""


def compute_min_extents(
    context: ClickContext, scores: ClickScores, labels: Volume, seed_indices: np.ndarray
) -> tuple[BoundingBox, np.ndarray]:
    """Return a box of `labels`, and the smallest extent at which each voxel in it changes, or 0 if it never does.

    Each region consists of the voxels above its threshold that are connected to one of `seed_indices`.
    """
    import cc3d  # Slicer does not bundle it

    thresholds = _limit_thresholds(scores)
    active_box = find_bounding_box(scores.mask & (scores.values >= thresholds[-1]) | context.seeds, 1)
    assert active_box
    points = np.vstack([context.grid.crop(active_box).get_corners(), labels.grid.index_to_lps(seed_indices)])
    box = expand_bounding_box(labels.grid.find_enclosing_box(points), 1, labels.grid.shape)
    grid = labels.grid.crop(box)
    weights = resample_volume(Volume(scores.mask.astype(np.float32), context.grid), grid)
    values = resample_volume(Volume(scores.values * scores.mask, context.grid), grid) / np.maximum(weights, 1e-6)
    values[(weights < 0.05) | (labels.array[box] != context.source_label.value)] = -np.inf
    seeds = tuple((seed_indices - [side.start for side in box]).T)
    values[seeds] = np.inf
    min_extents, gap_radius = np.zeros(grid.shape, np.uint8), np.round(MAX_GAP_MM / 2 / grid.spacing).astype(int)
    for extent, threshold in zip(EXTENTS[:0:-1], thresholds[::-1], strict=True):
        mask = values >= threshold
        component_ids, count = cc3d.connected_components(dilate_mask(mask, gap_radius), return_N=True)
        is_seeded = np.zeros(count + 1, bool)
        is_seeded[component_ids[seeds]] = True
        min_extents[mask & is_seeded[component_ids]] = extent
    indices = np.argwhere(min_extents == EXTENTS[1])
    distances, _ = KDTree(labels.grid.index_to_lps(seed_indices)).query(grid.index_to_lps(indices))
    min_extents[tuple(indices[distances <= SMALLEST_RADIUS_MM].T)] = EXTENTS[0]
    return box, min_extents


def _limit_thresholds(scores: ClickScores) -> np.ndarray:
    """Return the thresholds of `scores`, moved so that the volume above each is within its limits."""
    descending = np.sort(scores.values[scores.mask])[::-1]
    highest, lowest = (
        descending[np.minimum(volumes, len(descending) - 1).astype(int)]
        for volumes in (MIN_VOLUMES_MM3, MAX_VOLUMES_MM3)
    )
    return np.clip(scores.thresholds, lowest, highest)
