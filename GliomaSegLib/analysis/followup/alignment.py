"""Rigid alignment of two visits, and the map of what changed between them."""

from enum import IntEnum

import numpy as np

from ...core.labels import LABEL_SCHEMA, Region
from ...core.result import Result
from ...core.sequences import ANATOMY_PREFERENCE
from ...imaging.bounding_box import find_bounding_box
from ...imaging.registration import register_rigid
from ...imaging.resampling import resample_volume
from ...imaging.similarity import MIN_ANATOMY_SIMILARITY, compute_gradient_similarity
from ...imaging.volume import Volume
from ...io.review_layers import dequantize_image


class VoxelChange(IntEnum):
    UNCHANGED = 1
    GROWTH = 2
    SHRINKAGE = 3


CHANGE_COLOURS = {
    VoxelChange.UNCHANGED: (1.0, 0.95, 0.4),
    VoxelChange.GROWTH: (1.0, 0.4, 0.1),
    VoxelChange.SHRINKAGE: (0.15, 0.6, 1.0),
}
"""Orange and blue remain distinct with any colour vision deficiency."""


def register_visits(baseline: Result, visit: Result) -> np.ndarray | None:
    """Return the rigid LPS transform from `visit` to `baseline`, or None if their anatomy does not match under it."""
    sequences = [
        sequence for sequence in ANATOMY_PREFERENCE if sequence in baseline.layers and sequence in visit.layers
    ]
    fixed, moving = (
        result.layers[sequences[0] if sequences else result.record.sequences[0]] for result in (baseline, visit)
    )
    if np.array_equal(fixed.array, moving.array):  # two readings of one scan
        return fixed.grid.affine @ np.linalg.inv(moving.grid.affine)
    fixed_image = dequantize_image(fixed.array)
    # Registration starts from the headers, and else from the working grids, which follow a head in any pose.
    rotation = np.eye(4)
    rotation[:3, :3] = (fixed.grid.affine[:3, :3] / fixed.grid.spacing) @ np.linalg.inv(
        moving.grid.affine[:3, :3] / moving.grid.spacing
    )
    for initial in (np.eye(4), rotation)[: 1 if np.allclose(rotation, np.eye(4), atol=0.05) else 2]:
        transform = register_rigid(fixed, Volume(moving.array, moving.grid.apply_transform(initial))) @ initial
        moved = Volume(dequantize_image(moving.array), moving.grid.apply_transform(transform))
        if compute_gradient_similarity(fixed_image, resample_volume(moved, fixed.grid)) >= MIN_ANATOMY_SIMILARITY:
            return transform
    return None


def compute_change_map(earlier: Volume, later: Volume, earlier_to_later: np.ndarray, region: Region) -> Volume:
    """Return the `VoxelChange` of `region` from the labels `earlier` to `later`, on the grid of `later`, cropped."""
    earlier, later_crop = (
        labels.crop(find_bounding_box(labels.array, margin=1) or (slice(0, 1),) * 3) for labels in (earlier, later)
    )
    before = Volume(LABEL_SCHEMA.compute_mask(earlier.array, region), earlier.grid.apply_transform(earlier_to_later))
    corners = np.concatenate([before.grid.get_corners(), later_crop.grid.get_corners()])
    grid = later.grid.crop(later.grid.find_enclosing_box(corners))
    was_inside = resample_volume(before, grid) >= 0.5
    is_inside = LABEL_SCHEMA.compute_mask(resample_volume(later_crop, grid), region)
    changes = np.select(
        [was_inside & is_inside, is_inside, was_inside],
        [VoxelChange.UNCHANGED.value, VoxelChange.GROWTH.value, VoxelChange.SHRINKAGE.value],
    )
    return Volume(changes.astype(np.uint8), grid)
