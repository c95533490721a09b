"""Random changes to a patch's tumour, in place."""

import numpy as np
from numpy.random import Generator

from ..core.labels import Label
from ..core.sequences import FLAIR_CHANNEL, T1CE_CHANNEL, T2_CHANNEL
from ..imaging.bounding_box import to_spatial_index
from .cases import TrainingCase
from .intensity_augmentation import apply_box_blur, sample_smooth_noise
from .patches import Patch, extract_patch


def fade_tumour(patch: Patch, rng: Generator) -> None:
    """Dim the tumour unevenly on FLAIR and T2. Most training tumours are bright, so faint ones would be missed."""
    labels = patch.labels
    weight = apply_box_blur((labels > 0).float()).mul_(2).clamp_(max=1)
    field = sample_smooth_noise(labels.shape, 32, rng, labels.device)
    weight *= field.mul_(0.15).add_(rng.uniform(0.15, 0.55)).clamp_(0, 0.65)
    for image in (patch.images[FLAIR_CHANNEL], patch.images[T2_CHANNEL]):
        # Only the local mean's excess over healthy brain is subtracted, so the texture remains.
        excess = apply_box_blur(image).sub_(rng.uniform(0, 0.5)).relu_()
        image.sub_(excess * weight * (image != 0), alpha=rng.uniform(0.6, 1))


def scale_enhancement(patch: Patch, rng: Generator) -> None:
    """Scale the core's excess intensity on the T1ce, as another dose or delay of contrast would."""
    weight = (
        apply_box_blur(((patch.labels == Label.NCR.value) | (patch.labels == Label.ET.value)).float())
        .mul_(2)
        .clamp_(max=1)
    )
    patch.images[T1CE_CHANNEL].add_(patch.images[T1CE_CHANNEL].relu().mul_(weight), alpha=rng.uniform(-0.45, 0.4))


def paste_lesion(patch: Patch, donor: TrainingCase, rng: Generator, max_zoom: float = 4) -> None:
    """Blend the tumour of `donor`, shrunken by up to `max_zoom`, into healthy brain. Real small lesions are rare."""
    points = donor.region_points[0]
    low, high = points.min(axis=0) - 4, points.max(axis=0) + 4
    zoom = np.exp(rng.uniform(0, np.log(max_zoom)))
    shape = np.clip((high - low) / zoom + 4, 1, patch.labels.shape).astype(int)
    lesion = extract_patch(donor.images, donor.labels, (low + high) / 2, shape.tolist(), np.eye(3) * zoom)
    start = ((np.array(patch.labels.shape) - shape) * rng.uniform(0.1, 0.9, 3)).astype(int)
    box = tuple(slice(first, first + size) for first, size in zip(start.tolist(), shape.tolist(), strict=True))
    images, labels = patch.images[to_spatial_index(box)], patch.labels[box]
    is_healthy = (images != 0).any(dim=0) & (labels == 0)
    weight = apply_box_blur((lesion.labels > 0).float()).mul_(3).clamp_(max=1) * is_healthy
    images.lerp_(lesion.images, weight * ((images != 0) & (lesion.images != 0)))
    labels.add_(lesion.labels * is_healthy)
