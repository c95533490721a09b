"""The training task of the pose network. The cases must lie upright; each sample is rotated at random."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from ..models.pose_cube import (
    COORDINATE_UNIT_MM,
    SOURCE_SPACING_MM,
    get_cube_offsets,
    normalize_cube,
    restore_signal,
    sample_cube,
)
from .cases import TrainingCase
from .intensity_augmentation import apply_box_blur, sample_smooth_noise, sample_white_noise
from .loop import Task
from .sampler import choose_case, choose_item

RAW_HEAD_FRACTION = 0.7


class PoseTask(Task):
    @cached_property
    def _raw_cases(self) -> list[TrainingCase]:
        return [case for case in self.cases if (case.directory / "head.npy").exists()]

    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]:
        return [
            torch.stack(tensors)
            for tensors in zip(*(self._sample_cube_and_targets(rng) for _ in range(self.plan.batch)), strict=True)
        ]

    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        cubes, coordinates, brain = batch
        outputs = network(cubes).float()
        errors = functional.smooth_l1_loss(outputs[:, :2], coordinates, reduction="none", beta=0.1)
        mask_loss = functional.binary_cross_entropy_with_logits(outputs[:, 2:], brain)
        return (errors * brain).sum() / (brain.sum() + 1) + 3 * mask_loss

    def _sample_cube_and_targets(self, rng: Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return a cube, its voxels' superior and posterior coordinates, and its brain mask."""
        image, brain, is_raw = self._load_image(rng)
        brain_centre = (brain.nonzero().float().mean(dim=0) - (torch.tensor(brain.shape) - 1) / 2) * SOURCE_SPACING_MM
        # Inference repeats its estimate on the cube that it has turned upright, so small rotations are frequent.
        is_small = rng.random() < 0.35
        rotation = Rotation.from_rotvec(rng.normal(0, 0.25, 3)) if is_small else Rotation.random(rng=rng)
        scales = np.exp(rng.uniform(-0.15, 0.15)) * rng.lognormal(0, 0.05, 3) * np.array([1, 1, rng.choice([-1, 1])])
        matrix = torch.tensor(scales[:, None] * rotation.as_matrix(), dtype=torch.float32)
        shift = torch.tensor(rng.normal(0, 6 if is_small else 16, 3), dtype=torch.float32)
        offsets = torch.from_numpy(get_cube_offsets(self.plan.patch))
        coordinates = offsets @ matrix.T + shift
        if is_raw and rng.random() < 0.5:
            image, brain, brain_centre = _append_neck(image, brain, brain_centre, rng)
        warp = torch.stack([sample_smooth_noise(offsets.shape[:3], 14, rng, image.device) for _ in range(3)], dim=-1)
        positions = (coordinates + brain_centre + warp * rng.uniform(0, 3)).numpy()
        cube, mask = (torch.from_numpy(sample_cube(channel.numpy(), positions)) for channel in (image, brain))
        if rng.random() < 0.3:  # a slab of slices that ends within the head
            axis = rng.choice(3, p=(0.8, 0.1, 0.1))
            is_covered = (coordinates[..., axis] - rng.uniform(-20, 20)).abs() < rng.uniform(30, 75)
            cube, mask = cube * is_covered, mask * is_covered
        targets = (coordinates[..., :2] / torch.tensor(scales[:2].tolist()) / COORDINATE_UNIT_MM).movedim(-1, 0)
        return _corrupt_cube(cube, is_raw, rng)[None], targets, mask[None]

    def _load_image(self, rng: Generator) -> tuple[Tensor, Tensor, bool]:
        if self._raw_cases and rng.random() < RAW_HEAD_FRACTION:
            channels = choose_item(self._raw_cases, rng).load_array("head")
            image, brain = channels[rng.integers(1, len(channels))].float(), channels[0].float()
            return _remap_intensity(image, brain, rng), brain, True
        case = choose_case(self.cases, rng)
        sequence = rng.choice(np.flatnonzero(case.has_sequence))
        image = torch.from_numpy(restore_signal(case.images[sequence].numpy()))
        return image, (image != 0).float(), False


def _remap_intensity(image: Tensor, brain: Tensor, rng: Generator) -> Tensor:
    """Simulate other sequences: scale the scalp, and in some samples invert the brain's contrast as on a T2."""
    image = image / ((image * brain).sum() / brain.sum())
    inside = (2.1 - image).clamp(min=0.1) ** rng.uniform(1, 2.5) if rng.random() < 0.2 else image
    return torch.lerp(image * rng.lognormal(0, 0.35), inside, brain)


def _append_neck(image: Tensor, brain: Tensor, brain_centre: Tensor, rng: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Continue the lowest slices downwards. Axial 2D scans end at the skull base, and 3D scans include the neck."""
    slice_count = int(rng.integers(10, 35))
    first = int((image > 0.3).flatten(1).sum(dim=1).gt(200).byte().argmax()) + 1
    outline = apply_box_blur((image[first : first + 3] > 0.2).float())[1]
    shape = (slice_count + first, *outline.shape)
    tissue = 1 + 0.4 * sample_smooth_noise(shape, rng.uniform(1.5, 5), rng, image.device)
    neck = tissue * (outline + 0.2 * sample_smooth_noise(shape, 12, rng, image.device) > 0.5) * rng.uniform(0.4, 1.4)
    brain = functional.pad(brain, (0, 0, 0, 0, slice_count, 0))
    shift = torch.tensor([slice_count * SOURCE_SPACING_MM / 2, 0, 0])
    return torch.cat([neck, image[first:]]), brain, brain_centre + shift


def _corrupt_cube(cube: Tensor, is_raw: bool, rng: Generator) -> Tensor:
    cube = torch.from_numpy(normalize_cube(cube.numpy())) ** rng.lognormal(0, 0.25)
    cube *= sample_smooth_noise(cube.shape, 24, rng, cube.device).mul_(rng.uniform(0, 0.25)).exp_()
    if rng.random() < 0.3:
        cube.lerp_(apply_box_blur(cube), rng.uniform(-0.7, 0.7))
    if is_raw and rng.random() < 0.4:  # the noise floor of a magnitude image
        cube = cube.hypot(rng.uniform(0, 0.15) * (1 + 0.3 * sample_white_noise(cube.shape, rng, cube.device)))
    return torch.from_numpy(normalize_cube(cube.numpy()))
