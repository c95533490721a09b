"""Random intensity changes of normalized patches, in place. A voxel that is zero stays zero.

Patches can be on a GPU, so no function here reads a tensor's value: that would synchronize the device.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

ZERO_SIGNAL = -3.0
"""The approximate normalized intensity of zero signal."""
MAX_LOG_GAIN_PER_MM = 0.009
"""Across a brain of 140 mm, this is a gain from 0.53 to 1.9."""


def sample_white_noise(shape: Sequence[int], rng: Generator, device: torch.device) -> Tensor:
    return torch.randn(*shape, generator=torch.Generator(device).manual_seed(int(rng.integers(2**32))), device=device)


def sample_smooth_noise(shape: Sequence[int], wavelength: float, rng: Generator, device: torch.device) -> Tensor:
    """Return a 3D field of about unit standard deviation that varies over `wavelength` voxels."""
    coarse = 1.8 * sample_white_noise([int(size / wavelength) + 2 for size in shape], rng, device)
    return functional.interpolate(coarse[None, None], tuple(shape), mode="trilinear", align_corners=True)[0, 0]


def apply_box_blur(image: Tensor) -> Tensor:
    """Return the mean of each voxel's 3x3x3 neighbourhood."""
    for axis in range(3):
        image = image.roll(-1, axis).add_(image).add_(image.roll(1, axis))
    return image.div_(27)


def jitter_intensity(images: Tensor, rng: Generator) -> Tensor:
    """Change each channel's gamma, scale and offset, and add noise."""
    for image in images:
        is_covered = image != 0
        if rng.random() < 0.3:
            image.add_(image.abs() - 0.8, alpha=rng.uniform(-0.25, 0.25))
        image.mul_(rng.lognormal(0, 0.12)).add_(rng.normal(0, 0.12))
        if rng.random() < 0.2:
            image.add_(sample_white_noise(image.shape, rng, image.device), alpha=0.3 * rng.random() ** 2)
        image.mul_(is_covered)
    return images


def jitter_contrast(images: Tensor, rng: Generator) -> Tensor:
    """Change each channel's slope at a random intensity, and its sharpness, texture and saturation."""
    for image in images:
        is_covered = image != 0
        if rng.random() < 0.35:
            knee = rng.uniform(-1.5, 2.5)
            image.add_((image - knee).abs_().sub_(math.hypot(knee, 0.8)), alpha=rng.uniform(-0.25, 0.25))
            image.mul_(is_covered)
        if rng.random() < 0.3:  # mostly sharpens, since interpolation has blurred the patch
            image.lerp_(apply_box_blur(image), rng.uniform(-1.2, 0.6))
        if rng.random() < 0.12:
            texture = sample_smooth_noise(image.shape, rng.uniform(1.5, 3), rng, image.device)
            image.add_(texture, alpha=rng.uniform(0, 0.15))
        if rng.random() < 0.03:  # an 8-bit export
            image.clamp_(max=rng.uniform(2, 4))
        image.mul_(is_covered)
    return images


def simulate_bias_fields(images: Tensor, rng: Generator) -> Tensor:
    """Multiply the channels by smooth fields: one that all share, as from a coil, or one each."""
    is_shared = rng.random() < 0.15
    field = _sample_bias_field(images[0], rng) if is_shared else None
    for image in images:
        if field is not None or rng.random() < 0.1:
            _apply_gain(image, _sample_bias_field(image, rng) if field is None else field, rng.uniform(-5, -2.3))
    return images


def _sample_bias_field(image: Tensor, rng: Generator) -> Tensor:
    field = sample_smooth_noise(image.shape, rng.uniform(60, 140), rng, image.device).mul_(rng.uniform(0, 0.1))
    direction = rng.normal(size=3)
    slopes = direction / np.linalg.norm(direction) * rng.uniform(0, MAX_LOG_GAIN_PER_MM)
    for axis, (size, slope) in enumerate(zip(image.shape, slopes.tolist(), strict=True)):
        field.movedim(axis, -1).add_(torch.linspace(-size / 2, size / 2, size, device=image.device), alpha=slope)
    return field.exp_()


def _apply_gain(image: Tensor, gain: Tensor, zero_signal: float) -> None:
    """Normalization follows shading in real scans, so the channel keeps its mean and standard deviation."""
    is_covered = image != 0
    mean, deviation = _compute_moments(image, is_covered)
    image.sub_(zero_signal).mul_(gain)
    shaded_mean, shaded_deviation = _compute_moments(image, is_covered)
    image.sub_(shaded_mean).mul_(deviation / shaded_deviation).add_(mean).mul_(is_covered)


def _compute_moments(image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    values, weights = image[::2, ::2, ::2], mask[::2, ::2, ::2]
    weights = weights / (weights.sum() + 1e-3)
    mean = (values * weights).sum()
    return mean, (((values - mean).square() * weights).sum() + 1e-4).sqrt()
