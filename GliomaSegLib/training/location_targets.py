"""Model-labelled targets of the location network, from a deformable registration of the atlas to each case."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from ..analysis.location_frame import INTENSITY_RANGE, POOLING_FACTOR, create_location_grid, pool_volume
from ..core.sequences import T1_CHANNEL
from ..imaging.grid import Grid
from ..imaging.head_frame import find_midsagittal_plane
from ..imaging.volume import Volume
from ..utils.atomic import open_atomic_file
from .atlas import blur_channels
from .cases import TrainingCase
from .location_atlas import LocationAtlas
from .location_task import TARGETS_FILE

REGISTRATION_LEVELS = ((2, 0, 50, 0.02), (2, 24, 40, 0.012), (1, 12, 35, 0.008))
"""Each level's stride in pooled voxels, control point spacing in mm (0 is affine), step count and learning rate."""
SMOOTHNESS_WEIGHT = 0.3


def cache_location_targets(cases: Sequence[TrainingCase], atlas_directory: Path) -> None:
    """Write `TARGETS_FILE` into the directory of each case that has a T1 and lacks that file."""
    atlas = LocationAtlas.read(atlas_directory)
    for case in tqdm(cases, "Making location targets", disable=None):
        if case.has_sequence[T1_CHANNEL] and not (case.directory / TARGETS_FILE).exists():
            targets = create_location_targets(atlas, case.images.float().numpy(), case.labels.numpy() > 0)
            with open_atomic_file(case.directory / TARGETS_FILE) as temporary_file, temporary_file.open("wb") as file:
                np.savez(file, allow_pickle=False, **targets)


def create_location_targets(atlas: LocationAtlas, images: np.ndarray, tumour: np.ndarray) -> dict[str, np.ndarray]:
    """Return the pooled inputs and targets of one case, and the affine from head frame indices to their indices."""
    grid = Grid.create_canonical(tumour.shape)
    brain = Volume(images.any(axis=0), grid)
    frame = create_location_grid(grid, *find_midsagittal_plane(brain))
    pooled_brain = pool_volume(brain)
    pooled_images = [pool_volume(Volume(image.clip(*INTENSITY_RANGE), grid)).array for image in images]
    is_excluded = tumour | (brain.array & (images[T1_CHANNEL] == 0))
    indices = _register_atlas(
        _compute_features(atlas.t1, atlas.t1 != 0),
        _compute_features(images[T1_CHANNEL], brain.array),
        1 - torch.from_numpy(pool_volume(Volume(is_excluded, grid)).array),
    )
    nearest = tuple(np.moveaxis(indices.round().astype(int).clip(0, np.array(atlas.t1.shape) - 1), -1, 0))
    midline_distance = indices[..., 2] - (atlas.t1.shape[2] - 1) / 2
    channels = [*pooled_images, pooled_brain.array, atlas.septum[nearest[:2]], midline_distance]
    return {
        "channels": np.stack(channels).astype(np.float16),
        "regions": atlas.regions[nearest],
        "frame_to_index": np.linalg.solve(pooled_brain.grid.affine, frame.affine),
    }


def _compute_features(t1: np.ndarray, brain: np.ndarray) -> Tensor:
    """Return two pooled channels: the T1 without its bias field and with CSF emphasized, and the brain mask."""
    grid = Grid.create_canonical(t1.shape)
    image, mask = (torch.from_numpy(pool_volume(Volume(a, grid)).array)[None] for a in (t1.clip(-2.5, 1.5), brain))
    image = image - mask * blur_channels(image, 8) / blur_channels(mask, 8).clamp(min=1e-3)
    return torch.cat([image / image[mask > 0.9].std() * mask, 2.5 * mask])


def _register_atlas(moving: Tensor, fixed: Tensor, weight: Tensor) -> np.ndarray:
    """Return the 1 mm atlas index of each voxel of `fixed`. `weight` masks its intensity, but not its outline."""
    affine = torch.eye(3, 4)[None].requires_grad_()
    displacement = torch.zeros(1, 3, 2, 2, 2)
    extent_mm = POOLING_FACTOR * torch.tensor(fixed.shape[1:])
    weights = torch.stack([weight, torch.ones_like(weight)])
    for stride, control_spacing_mm, step_count, learning_rate in REGISTRATION_LEVELS:
        level_moving, level_fixed, level_weights = (
            _resize_field(blur_channels(channels, 0.5 * stride)[None], [size // stride for size in channels.shape[1:]])
            for channels in (moving, fixed, weights)
        )
        shape = level_fixed.shape[2:]
        if control_spacing_mm:
            affine = affine.detach()
            control_shape = (extent_mm // control_spacing_mm + 1).tolist()
            displacement = _resize_field(displacement.detach(), control_shape).requires_grad_()
        optimizer = torch.optim.Adam([displacement if control_spacing_mm else affine], learning_rate)
        for step in range(step_count):
            optimizer.param_groups[0]["lr"] = learning_rate * min(1, 2 - 2 * step / step_count)
            warped = functional.grid_sample(level_moving, _create_warp(affine, displacement, shape), align_corners=True)
            loss = ((warped - level_fixed).square() * level_weights).mean()
            if control_spacing_mm:
                strain = displacement * extent_mm.flip(0).view(3, 1, 1, 1) / 2 / control_spacing_mm
                loss = loss + SMOOTHNESS_WEIGHT * sum(strain.diff(dim=axis).square().mean() for axis in (2, 3, 4))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    warp = _create_warp(affine, displacement, fixed.shape[1:])[0].detach().flip(-1).numpy()
    return (warp + 1) / 2 * (np.array(moving.shape[1:]) - 1) * POOLING_FACTOR + (POOLING_FACTOR - 1) / 2


def _create_warp(affine: Tensor, displacement: Tensor, shape: Sequence[int]) -> Tensor:
    """The affine part is linear, so it is evaluated at the control points and interpolated with the displacement."""
    control_points = functional.affine_grid(affine, list(displacement.shape), align_corners=True).movedim(-1, 1)
    return _resize_field(control_points + displacement, shape).movedim(1, -1)


def _resize_field(field: Tensor, shape: Sequence[int]) -> Tensor:
    return functional.interpolate(field, tuple(shape), mode="trilinear", align_corners=True)
