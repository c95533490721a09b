"""The training tasks of the ensemble: the parcellation, the two 3D UNets, and the 2D MI-UNet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from tqdm import tqdm

from ..core.labels import LABEL_SCHEMA
from ..core.sequences import T1_CHANNEL, T1CE_CHANNEL
from ..core.tissues import VENTRICLES
from ..imaging.bounding_box import find_bounding_box, to_spatial_index
from ..imaging.overlap import compute_dice
from ..inference.ensemble import CANDIDATE_MARGIN
from ..inference.localization import CANDIDATE_MIN_LOGIT
from ..inference.tumour_core import blend_core_logits
from ..models.torch_backend import TorchBackend
from ..utils.atomic import open_atomic_file
from .cases import TrainingCase, sample_points
from .intensity_augmentation import apply_box_blur, jitter_intensity, sample_smooth_noise
from .loop import Task
from .losses import compute_region_loss, compute_tissue_loss
from .patches import extract_patch, sample_affine_matrix
from .sampler import PatchSampler, choose_case


class ParcellationTask(Task):
    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]:
        cases, samples = [case for case in self.cases if case.has_sequence[[T1_CHANNEL, T1CE_CHANNEL]].any()], []
        for _ in range(self.plan.batch):
            case = choose_case(cases, rng)
            sequence = (
                T1CE_CHANNEL
                if case.has_sequence[T1CE_CHANNEL] and (rng.random() < 0.25 or not case.has_sequence[T1_CHANNEL])
                else T1_CHANNEL
            )
            centre = rng.choice(case.brain_points).astype(float)
            centre += rng.choice([0, 0.6]) * (case.shape / 2 - centre)  # the ventricles are small and central
            matrix = sample_affine_matrix(rng, zoom=(0.9, 1.1)) if rng.random() < 0.3 else None
            tissues = case.load_array("tissues")
            patch = extract_patch(case.images[sequence, None], tissues, centre, [self.plan.patch] * 3, matrix)
            flips = [-1] if rng.random() < 0.5 else []
            image = jitter_intensity(patch.images, rng) if rng.random() < 0.3 else patch.images
            samples.append((image.flip(flips), patch.labels.flip(flips)))
        return [torch.stack(tensors) for tensors in zip(*samples, strict=True)]

    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        image, tissues = batch
        return compute_tissue_loss(network(image), tissues, (tissues == 0) & (image[:, 0] != 0))


class UNetTask(Task):
    @cached_property
    def sampler(self) -> PatchSampler:
        return PatchSampler(self.cases, self.plan)

    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]:
        batch_size, side = self.plan.batch, self.plan.patch
        if is_finishing:  # inference sees a whole brain, so training ends on fewer and larger patches
            batch_size, side = max(1, batch_size // 2), side + 32
        return self.sampler.sample_batch(batch_size, [side] * 3, rng)

    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        inputs, labels, non_enhancing_weight, has_subregions = batch
        logits = blend_core_logits(network(inputs).float(), non_enhancing_weight.view(-1, 1, 1, 1))
        return compute_region_loss(logits, labels, has_subregions)


@dataclass
class MIUNet3DTask(UNetTask):
    frozen_networks: TorchBackend = field(kw_only=True)

    def __getstate__(self) -> dict[str, object]:
        """A loader process only samples, so it gets no networks."""
        return self.__dict__ | {"frozen_networks": None}

    def run_frozen_networks(self, batch: Sequence[Tensor]) -> Sequence[Tensor]:
        """Append the parcellation as inference does, but without leaving the device."""
        images, *targets = batch
        has_t1 = images[:, T1_CHANNEL].flatten(1).any(dim=1).view(-1, 1, 1, 1)
        t1 = torch.where(has_t1, images[:, T1_CHANNEL], images[:, T1CE_CHANNEL])[:, None]
        tissues = self.frozen_networks.run_network("parcellation", t1).max(dim=1, keepdim=True).indices + 1
        return [torch.cat([images, tissues * (t1 != 0) / VENTRICLES], dim=1), *targets]

    def mine_hard_examples(self) -> None:
        """Sample more patches where the 3D UNet errs: the MI-UNets run on every candidate that it finds."""
        file_name = f"errors-{self.frozen_networks.model.networks['unet3d']['sha256'][:12]}.npy"
        for case in tqdm(self.cases, "Finding the 3D UNet's errors", disable=None):
            if not (case.directory / file_name).exists():  # a resumed run reuses them
                points = self._find_error_points(case)
                with open_atomic_file(case.directory / file_name) as temporary_file:
                    np.save(temporary_file, points)
        self.sampler.error_points = {case.name: np.load(case.directory / file_name) for case in self.cases}

    def _find_error_points(self, case: TrainingCase) -> np.ndarray:
        # One padded shape serves many cases, and cuDNN builds a plan for each shape.
        device, shape = self.frozen_networks.torch_device, -(-case.shape // 32) * 32
        patch = extract_patch(case.images, case.labels, shape / 2, shape.tolist())
        logits = self.frozen_networks.run_network("unet3d", patch.images[None])[0, 0]
        is_wrong = torch.where(patch.labels.to(device) > 0, logits < 0, logits > CANDIDATE_MIN_LOGIT)
        is_thick = apply_box_blur((is_wrong & patch.images.any(dim=0).to(device)).float()) > 0.9
        return sample_points(is_thick.cpu().numpy())


@dataclass
class MIUNet2DTask(MIUNet3DTask):
    """The 3D MI-UNet fits its training cases better than others, so noise is added to its logits."""

    noise_scale: float = field(kw_only=True, default=1.5)
    """The default serves a run without tuning cases."""

    def sample_batch(self, rng: Generator, is_finishing: bool) -> Sequence[Tensor]:
        shape = [self.plan.patch // 2 + 16, self.plan.patch + 16, self.plan.patch + 16]
        batch = self.sampler.sample_batch(self.plan.batch, shape, rng)
        return *batch, torch.stack([_sample_logit_noise(labels, rng) for labels in batch.labels])

    def run_frozen_networks(self, batch: Sequence[Tensor]) -> Sequence[Tensor]:
        inputs, labels, non_enhancing_weight, has_subregions, noise = super().run_frozen_networks(batch)
        logits = self.frozen_networks.run_network("miunet3d", inputs)
        logits = blend_core_logits(logits, non_enhancing_weight.view(-1, 1, 1, 1))
        maps = (logits + self.noise_scale * noise).sigmoid() * inputs.any(dim=1, keepdim=True)
        slices = torch.cat([inputs, maps], dim=1)[:, :, 4:-4:2].transpose(1, 2).flatten(0, 1)
        return slices, labels[:, 4:-4:2], has_subregions

    def compute_loss(self, network: nn.Module, batch: Sequence[Tensor]) -> Tensor:
        slices, labels, has_subregions = batch
        logits = network(slices).unflatten(0, (len(labels), -1)).transpose(1, 2)
        return compute_region_loss(logits, labels, has_subregions)

    def calibrate_noise(self, tuning_cases: Sequence[TrainingCase]) -> None:
        """Set `noise_scale` so that the median Dice on training cases falls to that on `tuning_cases`."""
        training_cases = [case for case in self.cases if case.has_subregions]
        if not tuning_cases or not training_cases:
            return
        rng = np.random.default_rng(self.seed)
        target = np.median([_compute_mean_dice(*self._predict_case(case)) for case in tuning_cases])
        predictions = [self._predict_case(case) for case in training_cases[:: len(training_cases) // 12 + 1]]
        samples = [(logits, _sample_logit_noise(logits[0], rng), reference) for logits, reference in predictions]
        for scale in np.arange(0, 8, 0.5).tolist():
            self.noise_scale = scale
            scores = [_compute_mean_dice(logits + scale * noise, reference) for logits, noise, reference in samples]
            if np.median(scores) <= target:
                break

    def _predict_case(self, case: TrainingCase) -> tuple[Tensor, np.ndarray]:
        labels = case.labels.cpu().numpy()
        box = to_spatial_index(find_bounding_box(labels > 0, CANDIDATE_MARGIN) or ())
        (inputs,) = super().run_frozen_networks([case.images[box].to(self.frozen_networks.torch_device).float()[None]])
        logits = blend_core_logits(self.frozen_networks.run_network("miunet3d", inputs), case.non_enhancing_weight)
        return logits[0].cpu(), LABEL_SCHEMA.compute_masks(labels[box])


def _sample_logit_noise(like: Tensor, rng: Generator) -> Tensor:
    """Return smooth noise for three regions, which moves borders and adds or removes whole components."""
    fields = (sample_smooth_noise(like.shape, rng.uniform(6, 24), rng, like.device) for _ in range(3))
    return torch.stack([field * rng.uniform(0, 2) for field in fields])


def _compute_mean_dice(logits: Tensor, reference: np.ndarray) -> float:
    return float(np.mean([compute_dice(*masks) for masks in zip((logits > 0).numpy(), reference, strict=True)]))
