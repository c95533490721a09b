"""The training tasks of the networks that read slices: the three views and the sequence classifier."""

from collections.abc import Sequence
from functools import cached_property

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ..core.labels import Label
from ..core.sequences import SEQUENCES
from ..inference.multiview import EDEMA_CHANNEL, compute_view_inputs
from ..models.config import RECEPTIVE_FIELD_RADIUS, VIEW_NAMES
from ..models.slabs import SLAB_COUNT, SLAB_MM, compute_slab_projections
from ..utils.errors import InputError
from .artifact_augmentation import simulate_anisotropy
from .cases import TrainingCase
from .intensity_augmentation import jitter_intensity, sample_smooth_noise, simulate_bias_fields
from .loop import Task
from .losses import compute_label_smoothing_loss
from .patches import extract_patch
from .sampler import choose_case


class ViewTask(Task):
    """Each label is at the centre of equally many samples. A sample labels a square of `plan.patch` pixels."""

    @cached_property
    def _cases_by_label(self) -> list[list[TrainingCase]]:
        cases = [case for case in self.cases if case.has_subregions and case.has_sequence.all()]
        if not cases:
            raise InputError(f"The stage '{self.name}' needs cases with all four sequences and all three labels.")
        return [[case for case in cases if label in case.label_points] or cases for label in range(Label.ET.value + 1)]

    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]:
        shape = [self.plan.patch + 2 * RECEPTIVE_FIELD_RADIUS] * 3
        shape[VIEW_NAMES.index(self.name)] = 1
        images, labels = [], []
        for index in range(self.plan.batch):
            label = index % (Label.ET.value + 1)
            case = choose_case(self._cases_by_label[label], rng)
            centre = rng.choice(case.label_points.get(label, case.brain_points)) + 0.5
            patch = extract_patch(case.images, case.labels, centre, shape)
            flips = [axis for axis in (-3, -2, -1) if rng.random() < 0.5]
            image = jitter_intensity(patch.images.flip(flips), rng)
            image = simulate_bias_fields(image, rng) if self.plan.clinical else image
            images.append(torch.from_numpy(compute_view_inputs(image.numpy())).squeeze())
            labels.append(
                patch.labels.flip(flips).squeeze()[
                    RECEPTIVE_FIELD_RADIUS:-RECEPTIVE_FIELD_RADIUS, RECEPTIVE_FIELD_RADIUS:-RECEPTIVE_FIELD_RADIUS
                ]
            )
        inputs = torch.stack(images)
        inputs[:, EDEMA_CHANNEL] *= self.plan.edema_image
        return inputs, torch.stack(labels)

    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        inputs, labels = batch
        return compute_label_smoothing_loss(network(inputs), labels, network, self.plan.label_smoothing, self.plan.l1)


class SequenceTask(Task):
    @cached_property
    def _cases_by_sequence(self) -> list[list[TrainingCase]]:
        return [[case for case in self.cases if case.has_sequence[index]] for index in range(len(SEQUENCES))]

    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]:
        present = [index for index, cases in enumerate(self._cases_by_sequence) if cases]
        sequences = [present[index % len(present)] for index in range(self.plan.batch)]
        return torch.stack([self._sample_slabs(sequence, rng) for sequence in sequences]), torch.tensor(sequences)

    def _sample_slabs(self, sequence: int, rng: Generator) -> Tensor:
        case = choose_case(self._cases_by_sequence[sequence], rng)
        centre = case.shape * (0.5 + rng.uniform(-1, 1, 3) * (0.1, 0.12, 0.06))
        shape = [SLAB_COUNT * SLAB_MM, self.plan.patch, self.plan.patch]
        block = extract_patch(case.images[sequence, None], case.labels, centre, shape).images
        block = simulate_bias_fields(block, rng)[0]
        if rng.random() < 0.3:
            block = simulate_anisotropy(block, rng) * (block != 0)
        slabs = torch.from_numpy(compute_slab_projections(block.numpy())).transpose(0, 1)
        slabs = jitter_intensity(slabs.flatten(0, 1)[None], rng).view_as(slabs)
        slabs += (slabs != 0) * sample_smooth_noise(slabs.shape[1:], 60, rng, case.device) * rng.uniform(0, 0.5)
        slabs = slabs.flip([axis for axis in (2, 3) if rng.random() < 0.5])
        return (slabs.mT if rng.random() < 0.5 else slabs).transpose(0, 1)

    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        return functional.cross_entropy(network(batch[0]).float(), batch[1], label_smoothing=0.02)
