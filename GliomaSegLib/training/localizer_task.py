"""The training task of the localizer, which finds tumour candidates at 2 mm for the networks that run at 1 mm."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ..core.labels import Label
from .cases import TrainingCase, write_case
from .loop import Task
from .losses import compute_recall_loss
from .sampler import PatchSampler


class LocalizerTask(Task):
    """`cases` are those of `downsample_case`, so `plan.patch` counts voxels of 2 mm."""

    @cached_property
    def sampler(self) -> PatchSampler:
        # No later network sees a lesion that this one misses, so it gets more and smaller ones.
        return PatchSampler(self.cases, self.plan, paste_rate=0.7, max_paste_zoom=8)

    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]:
        batch = self.sampler.sample_batch(self.plan.batch, [self.plan.patch] * 3, rng)
        return batch.images, batch.labels

    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        images, labels = batch
        return compute_recall_loss(network(images)[:, 0], labels > 0)


def downsample_case(case: TrainingCase) -> TrainingCase:
    """Return `case` average-pooled by 2, which is cached inside its directory."""
    directory = case.directory / "2mm" / case.name
    if not (directory / "statistics.npz").exists():
        one_hot = case.labels == torch.arange(1, Label.ET.value + 1).view(-1, 1, 1, 1)
        fractions = functional.avg_pool3d(one_hot.float(), 2)
        labels = (fractions.max(dim=0).indices + 1) * (fractions.sum(dim=0) >= 0.5)
        directory.mkdir(parents=True, exist_ok=True)
        write_case(directory, functional.avg_pool3d(case.images.float(), 2).numpy(), labels.byte().numpy())
    return replace(case, directory=directory)
