"""The training task of the location network: brain regions, the septum, and the distance from the midline."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from ..analysis.location_frame import (
    COORDINATE_UNIT_MM,
    FRAME_SHAPE,
    FRAME_SPACING_MM,
    OFFSET_UNIT_MM,
    get_frame_coordinates,
)
from ..core.brain_regions import BrainRegion
from ..core.sequences import SEQUENCES
from ..utils.errors import InputError
from .cases import TrainingCase
from .loop import Task
from .sampler import choose_item

TARGETS_FILE = "location.npz"
LOSS_VOXEL_COUNT = 6000
"""The loss is evaluated at this many voxels of a sample, half of them near the midline."""
MIDLINE_BAND_MM = 9
MAX_SHIFT_MM = 22
"""At the centre of the displacement. The septum moves less, and must also see shifts beyond those of patients."""
BRAIN_RADII_MM = (70, 88, 72)
CONTROL_SHAPE = (14, 16, 15)


class LocationTask(Task):
    @cached_property
    def _registered_cases(self) -> list[TrainingCase]:
        if not (cases := [case for case in self.cases if (case.directory / TARGETS_FILE).exists()]):
            raise InputError("The stage 'location' needs at least one training case with a T1.")
        return cases

    @cached_property
    def _coordinates(self) -> Tensor:
        return torch.from_numpy(get_frame_coordinates())

    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]:
        samples = [self._sample_input_and_targets(rng) for _ in range(self.plan.batch)]
        return [torch.stack(tensors) for tensors in zip(*samples, strict=True)]

    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        inputs, indices, regions, septum, offsets, is_near_midline = batch
        outputs = network(inputs).float().flatten(2)
        outputs = outputs.gather(2, indices[:, None].expand(-1, outputs.shape[1], -1))
        region_loss = functional.cross_entropy(outputs[:, : len(BrainRegion)], regions)
        septum_errors = functional.binary_cross_entropy_with_logits(outputs[:, -2], septum, reduction="none")
        offset_errors = functional.smooth_l1_loss(outputs[:, -1], offsets, reduction="none", beta=0.1)
        offset_weights = (is_near_midline + 0.02) * (1 + 5 * septum)
        offset_loss = (offset_errors * offset_weights).sum() / offset_weights.sum()
        return region_loss + (septum_errors * is_near_midline).mean() + 2 * offset_loss

    def _sample_input_and_targets(self, rng: Generator) -> tuple[Tensor, ...]:
        with np.load(choose_item(self._registered_cases, rng).directory / TARGETS_FILE) as archive:
            channels, regions = torch.from_numpy(archive["channels"]).float(), torch.from_numpy(archive["regions"])
            frame_to_index = torch.from_numpy(archive["frame_to_index"]).float()
        mirror_sign = int(rng.choice([-1, 1]))
        frame_indices = _sample_positions(rng, mirror_sign) / torch.tensor(FRAME_SPACING_MM)
        frame_indices += (torch.tensor(FRAME_SHAPE) - 1) / 2
        source_indices = frame_indices @ frame_to_index[:3, :3].T + frame_to_index[:3, 3]
        control_warp = (source_indices / (torch.tensor(regions.shape) - 1) * 2 - 1).flip(-1).movedim(-1, 0)
        warp = functional.interpolate(control_warp[None], FRAME_SHAPE, mode="trilinear", align_corners=True)
        warp = warp.movedim(1, -1)
        sampled = functional.grid_sample(channels[None], warp, align_corners=True)[0]
        images, (brain, septum, distance) = sampled[: len(SEQUENCES)], sampled[len(SEQUENCES) :]
        if rng.random() < 0.15:  # a slab of slices that ends within the brain
            is_covered = self._coordinates[0] * int(rng.choice([-1, 1])) < rng.uniform(25, 60)
            images, brain = images * is_covered, brain * is_covered
        distance = mirror_sign * distance.flatten()
        is_brain, is_near_midline = brain.flatten() > 0.6, distance.abs() < MIDLINE_BAND_MM
        candidates = (np.flatnonzero(mask) for mask in (is_brain, is_brain & is_near_midline))
        indices = torch.from_numpy(np.concatenate([rng.choice(part, LOSS_VOXEL_COUNT // 2) for part in candidates]))
        points = warp.reshape(-1, 3)[indices].view(1, 1, 1, -1, 3)
        labels = functional.grid_sample(regions.float()[None, None], points, "nearest", "border", align_corners=True)
        return (
            torch.cat([_augment_images(images, brain, rng), brain[None], self._coordinates / COORDINATE_UNIT_MM]),
            indices,
            labels.flatten().long(),
            septum.flatten()[indices],
            ((distance - self._coordinates[2].flatten())[indices] / OFFSET_UNIT_MM).clamp(-4, 4),
            is_near_midline[indices].float(),
        )


def _sample_positions(rng: Generator, mirror_sign: int) -> Tensor:
    """Return the source position in mm of each control point of the frame, with shape (*CONTROL_SHAPE, 3)."""
    half_extents = (np.array(FRAME_SHAPE) - 1) * FRAME_SPACING_MM / 2
    axes = [np.linspace(-half, half, size) for half, size in zip(half_extents, CONTROL_SHAPE, strict=True)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    # The frame is aligned to the brain's symmetry plane, so only the pitch varies much.
    rotation = Rotation.from_rotvec(rng.normal(0, (1.5, 1.5, 9)), degrees=True).as_matrix()
    points = (points @ rotation.T + rng.normal(0, (5, 3, 0.8))) * rng.lognormal(0, 0.04) * rng.lognormal(0, 0.04, 3)
    noise = torch.from_numpy(rng.normal(0, rng.uniform(0, 2.5), (1, 3, 5, 6, 5)))
    points += functional.interpolate(noise, CONTROL_SHAPE, mode="trilinear")[0].movedim(0, -1).numpy()
    if rng.random() < 0.7:
        points += _sample_mass_effect(points, rng)
    return torch.from_numpy(points * (1, 1, mirror_sign)).float()


def _sample_mass_effect(points: np.ndarray, rng: Generator) -> np.ndarray:
    """Return a mostly lateral displacement at `points`, which falls to zero at the skull."""
    side = rng.choice([-1, 1])
    shift_mm = rng.uniform(0, MAX_SHIFT_MM)
    centre = rng.normal((3, -8, 0), (10, 18, 8))
    radii = rng.uniform(max(20, 1.6 * shift_mm), 60, 3)
    envelope = np.exp(-0.5 * np.square((points - centre) / radii).sum(axis=-1))
    envelope *= np.clip(1 - np.square(points / BRAIN_RADII_MM).sum(axis=-1) ** 2, 0, 1)
    return envelope[..., None] * shift_mm * np.array([*rng.normal(0, 0.25, 2), side])


def _augment_images(images: Tensor, brain: Tensor, rng: Generator) -> Tensor:
    """Change each sequence's scale and offset and, in some samples, drop all but a random subset."""
    scales, offsets = rng.lognormal(0, 0.15, len(images)), rng.normal(0, 0.15, len(images))
    is_present = images.flatten(1).any(dim=1).numpy()
    if rng.random() < 0.4:
        is_kept = rng.random(len(images)) < 0.5
        is_kept[rng.choice(np.flatnonzero(is_present))] = True
        is_present &= is_kept
    scale, offset = (torch.from_numpy(values * is_present).float().view(-1, 1, 1, 1) for values in (scales, offsets))
    return images * scale + brain * offset
