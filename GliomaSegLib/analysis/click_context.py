"""The neighbourhood of a click, cropped from a result and resampled to the working grid."""

from dataclasses import dataclass

import numpy as np

from ..core.labels import Label
from ..core.result import Result
from ..imaging.bounding_box import find_bounding_box
from ..imaging.grid import Grid
from ..imaging.resampling import resample_volume
from .feature_maps import crop_images, crop_logits, to_even_box

MAX_DISTANCE_MM = 44
"""No voxel farther than this from the click changes."""
CROP_MARGIN = 6


@dataclass(frozen=True, eq=False)
class ClickContext:
    """All arrays are on `grid`, whose voxels are 1 mm and whose sides are even."""

    grid: Grid
    source_label: Label
    target_label: Label
    seeds: np.ndarray
    editable: np.ndarray
    """The voxels with `source_label` on the seeds' side of the brain's surface."""
    labels: np.ndarray
    automatic: np.ndarray
    images: np.ndarray
    """The four sequences in standard deviations. A missing one is zero."""
    logits: np.ndarray | None
    """The networks' logits of WT, TC and ET, which an earlier result lacks."""


def crop_click_context(result: Result, seeds_lps: np.ndarray, source_label: Label, target_label: Label) -> ClickContext:
    """Return the context of the points `seeds_lps`, which have `source_label` in the mask of `result`."""
    brain = result.layers["brain"]
    seed_box = brain.grid.find_enclosing_box(seeds_lps)
    grid = brain.grid.crop(tuple(slice(side.start - MAX_DISTANCE_MM, side.stop + MAX_DISTANCE_MM) for side in seed_box))
    seeds = np.zeros(grid.shape, bool)
    seeds[tuple(grid.lps_to_index(seeds_lps).round().astype(int).T)] = True
    labels = resample_volume(result.labels, grid, nearest=True)
    labels[seeds] = source_label.value
    editable = labels == source_label.value
    if source_label == Label.BACKGROUND and (brain_mask := resample_volume(brain, grid) != 0)[seeds].all():
        editable &= brain_mask
    box = find_bounding_box(editable, CROP_MARGIN)
    assert box
    box = to_even_box(box)
    grid = grid.crop(box)
    return ClickContext(
        grid=grid,
        source_label=source_label,
        target_label=target_label,
        seeds=seeds[box],
        editable=editable[box],
        labels=labels[box],
        automatic=resample_volume(result.automatic, grid, nearest=True),
        images=crop_images(result, grid),
        logits=crop_logits(result, grid),
    )
