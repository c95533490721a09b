"""Sampling batches of augmented patches for the tumour UNets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..core.sequences import T1CE_CHANNEL
from .artifact_augmentation import simulate_artifacts
from .cases import TrainingCase
from .intensity_augmentation import jitter_contrast, jitter_intensity
from .lesion_augmentation import fade_tumour, paste_lesion, scale_enhancement
from .patches import Patch, extract_patch, sample_affine_matrix, sample_displacement_field
from .presets import TrainingPlan

FAINT_TUMOUR_WEIGHT = 1.6
"""Tumours that hardly enhance are few, and have an output channel of their own."""
MAX_OVERHANG = 8
"""How far a patch extends past the brain's bounding box, in voxels."""


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor
    non_enhancing_weight: Tensor
    has_subregions: Tensor
    """Whether TC and ET count in each patch's loss."""


def choose_item[Item](items: Sequence[Item], rng: Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def choose_case(cases: Sequence[TrainingCase], rng: Generator) -> TrainingCase:
    """Return one of `cases`, with a probability proportional to its sampling weight."""
    weights = np.cumsum([case.weight * (1 + (FAINT_TUMOUR_WEIGHT - 1) * case.non_enhancing_weight) for case in cases])
    return cases[int(weights.searchsorted(rng.random() * weights[-1], "right"))]


@dataclass
class PatchSampler:
    cases: Sequence[TrainingCase]
    plan: TrainingPlan
    error_points: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By case name, voxels that an earlier network labels wrongly. A quarter of the patches are centred on them."""
    paste_rate: float = 0.15
    """The fraction of patches into which a lesion is pasted."""
    max_paste_zoom: float = 4

    @cached_property
    def _donors(self) -> dict[bool, list[TrainingCase]]:
        """The cases whose tumours can be pasted, by whether they hardly enhance."""
        donors = [case for case in self.cases if case.has_subregions and case.has_sequence.all() and case.region_points]
        return {
            is_faint: [case for case in donors if (case.non_enhancing_weight > 0.5) == is_faint]
            for is_faint in (False, True)
        }

    def sample_batch(self, batch_size: int, shape: Sequence[int], rng: Generator) -> Batch:
        cases = [choose_case(self.cases, rng) for _ in range(batch_size)]
        patches = [self._augment_patch(self._sample_patch(case, shape, rng), case, rng) for case in cases]
        images = torch.stack([patch.images for patch in patches])
        conditions = torch.tensor([[case.non_enhancing_weight, case.has_subregions] for case in cases])
        non_enhancing_weight, has_subregions = conditions.to(images.device, non_blocking=True).T.contiguous()
        has_t1ce = images[:, T1CE_CHANNEL].flatten(1).any(dim=1)
        return Batch(
            images, torch.stack([patch.labels for patch in patches]), non_enhancing_weight, has_subregions * has_t1ce
        )

    def _sample_patch(self, case: TrainingCase, shape: Sequence[int], rng: Generator) -> Patch:
        images, labels, centre = case.images, case.labels, self._sample_centre(case, shape, rng)
        is_mirrored = self.plan.clinical and bool(case.region_points) and rng.random() < 0.07
        if is_mirrored:  # the hemisphere without the tumour, twice: the data holds no healthy brain
            side = -1 if case.region_points[0][:, 2].mean() > case.shape[2] / 2 else 1
            images, labels = _mirror_hemisphere(images, side), _mirror_hemisphere(labels, side)
        matrix = displacement = None
        if self.plan.warp and rng.random() < 0.7:
            matrix = sample_affine_matrix(rng, 18, (0.78, 1.3)) * rng.lognormal(0, 0.07, 3)
            displacement = sample_displacement_field(shape, rng, case.device) if rng.random() < 0.6 else None
        elif self.plan.clinical and not self.plan.warp and rng.random() < 0.3:
            matrix = sample_affine_matrix(rng, 20)
        patch = extract_patch(images, labels, centre, shape, matrix, displacement)
        donors = self._donors[case.non_enhancing_weight > 0.5]
        if self.plan.clinical and donors and rng.random() < (0.5 if is_mirrored else self.paste_rate):
            paste_lesion(patch, choose_item(donors, rng), rng, self.max_paste_zoom)
        return patch

    def _sample_centre(self, case: TrainingCase, shape: Sequence[int], rng: Generator) -> np.ndarray:
        if len(errors := self.error_points.get(case.name, ())) and rng.random() < 0.25:
            points = np.asarray(errors)
        elif case.region_points and rng.random() < 0.65:
            points = choose_item(case.region_points, rng)
        else:
            points = case.brain_points
        centre = rng.choice(points) + rng.uniform(-0.25, 0.25, 3) * shape
        middle = case.shape / 2
        limit = np.maximum(middle - np.array(shape) / 2, 0) + MAX_OVERHANG
        return np.clip(centre, middle - limit, middle + limit) + rng.uniform(-4, 4, 3)

    def _augment_patch(self, patch: Patch, case: TrainingCase, rng: Generator) -> Patch:
        if self.plan.clinical:
            if rng.random() < 0.22:
                fade_tumour(patch, rng)
            if case.has_subregions and rng.random() < 0.2:
                scale_enhancement(patch, rng)
            if len(set(patch.labels.shape)) == 1 and rng.random() < 0.1:
                order = (rng.permutation(3) - 3).tolist()
                patch = Patch(patch.images.permute(0, *order).contiguous(), patch.labels.permute(order).contiguous())
        flips = [axis for axis, rate in ((-3, 0.2), (-2, 0.2), (-1, 0.5)) if rng.random() < rate]
        images = patch.images.flip(flips)
        jitter_intensity(jitter_contrast(images, rng) if self.plan.warp else images, rng)
        if self.plan.clinical:
            simulate_artifacts(images, case.has_sequence, rng)
        return Patch(images, patch.labels.flip(flips) * (images != 0).any(dim=0))


def _mirror_hemisphere(volume: Tensor, side: int) -> Tensor:
    """Return the lower (`side` -1) or upper (1) half of the last axis beside its mirror image."""
    half = (volume if side < 0 else volume.flip(-1))[..., : volume.shape[-1] // 2]
    return torch.cat([half, half.flip(-1)], dim=-1)
