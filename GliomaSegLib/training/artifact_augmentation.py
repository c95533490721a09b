"""Simulated acquisition and preprocessing artifacts on normalized patches of four sequences, in place."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ..core.sequences import FLAIR_CHANNEL, T1_CHANNEL, T1CE_CHANNEL, T2_CHANNEL
from .intensity_augmentation import ZERO_SIGNAL, sample_smooth_noise, simulate_bias_fields

DROPOUT_RATES: dict[tuple[int, ...], float] = {
    (T1_CHANNEL,): 0.07,
    (T2_CHANNEL,): 0.07,
    (FLAIR_CHANNEL,): 0.04,
    (T1CE_CHANNEL,): 0.02,
    (T1_CHANNEL, T2_CHANNEL): 0.03,
    (T1_CHANNEL, FLAIR_CHANNEL): 0.01,
    (T1_CHANNEL, T1CE_CHANNEL): 0.01,
    (T1CE_CHANNEL, T2_CHANNEL): 0.005,
    (T1CE_CHANNEL, FLAIR_CHANNEL): 0.005,
}
"""The fraction of patches that lose each set of sequences."""


def simulate_artifacts(images: Tensor, has_sequence: np.ndarray, rng: Generator) -> Tensor:
    """Simulate a poor brain mask, bias fields, thick slices, ghosting, misregistration and missing data."""
    if rng.random() < 0.15:
        _corrupt_brain_mask(images, rng)
    simulate_bias_fields(images, rng)
    is_anisotropic_study = rng.random() < 0.13
    for sequence, image in enumerate(images):
        is_covered = image != 0
        if rng.random() < (0.8 if is_anisotropic_study else 0.03):
            image.copy_(simulate_anisotropy(image, rng))
        if rng.random() < 0.03:
            image.lerp_(image.roll(int(rng.integers(3, 14)), int(rng.integers(3))), rng.uniform(0.05, 0.2))
        if sequence != T1CE_CHANNEL and rng.random() < 0.06:
            image.copy_(image.roll(rng.normal(0, 0.8, 3).round().astype(int).tolist(), (0, 1, 2)))
        image.mul_(is_covered)
    _drop_sequences(images, has_sequence, rng)
    return images


def simulate_anisotropy(image: Tensor, rng: Generator) -> Tensor:
    """Return `image` averaged into slices of 2 to 7 voxels along one axis, and interpolated back."""
    axis = rng.choice(3, p=(0.6, 0.2, 0.2))
    size = list(image.shape)
    size[axis] = max(1, round(size[axis] / rng.uniform(2, 7)))
    slices = functional.adaptive_avg_pool3d(image[None, None], (size[0], size[1], size[2]))
    return functional.interpolate(slices, image.shape, mode="trilinear")[0, 0]


def _drop_sequences(images: Tensor, has_sequence: np.ndarray, rng: Generator) -> None:
    """Zero whole sequences or a slab of one. FLAIR or T2 always remains."""
    choices = [*DROPOUT_RATES, ()]
    dropped = choices[rng.choice(len(choices), p=[*DROPOUT_RATES.values(), 1 - sum(DROPOUT_RATES.values())])]
    if any(has_sequence[sequence] and sequence not in dropped for sequence in (T2_CHANNEL, FLAIR_CHANNEL)):
        for sequence in dropped:
            images[sequence].zero_()
    if not dropped and has_sequence.all() and rng.random() < 0.04:
        slices = images[int(rng.choice([T1_CHANNEL, T2_CHANNEL, FLAIR_CHANNEL]))].movedim(int(rng.integers(3)), 0)
        edge = int(rng.integers(len(slices)))
        slices[slice(edge) if rng.random() < 0.5 else slice(edge, None)].zero_()


def _corrupt_brain_mask(images: Tensor, rng: Generator) -> None:
    """Erode the brain in some areas, and add a rim that resembles bone, dura and fat in others."""
    is_covered = images != 0
    brain = is_covered.any(dim=0)
    coarse = functional.avg_pool3d(brain[None, None].float(), 8, 4, 2, count_include_pad=False)
    depth = functional.interpolate(coarse, brain.shape, mode="trilinear")[0, 0]
    mask = depth > (0.35 + 0.2 * sample_smooth_noise(brain.shape, 24, rng, brain.device)).clamp_(0.02, 0.9)
    for image, was_covered in zip(images, is_covered, strict=True):
        rim = sample_smooth_noise(brain.shape, 5, rng, brain.device).mul_(rng.uniform(0.5, 2))
        rim.add_(rng.uniform(-2.5, 0.3)).clamp_(min=ZERO_SIGNAL)
        image.copy_(torch.where(brain, image, rim) * (mask & was_covered.any()))
