"""Extracting a patch from a case, under an affine matrix and a displacement field."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from ..imaging.bounding_box import BoundingBox, expand_bounding_box, to_spatial_index
from .intensity_augmentation import sample_smooth_noise

MAX_DISPLACEMENT = 8


@dataclass
class Patch:
    images: Tensor
    labels: Tensor


def sample_affine_matrix(rng: Generator, degrees: float = 15, zoom: tuple[float, float] = (0.8, 1.3)) -> np.ndarray:
    """Return a matrix from patch offsets to case offsets. A `zoom` above 1 shrinks the anatomy."""
    rotation = Rotation.from_rotvec(rng.normal(0, degrees, 3), degrees=True).as_matrix()
    return rotation * np.exp(rng.uniform(*np.log(zoom)))


def sample_displacement_field(shape: Sequence[int], rng: Generator, device: torch.device) -> Tensor:
    """Return a smooth field of `shape` + (3,), in voxels, of at most `MAX_DISPLACEMENT` along each axis."""
    wavelength = rng.uniform(16, 40)
    fields = torch.stack([sample_smooth_noise(shape, wavelength, rng, device) for _ in range(3)], dim=-1)
    return fields.mul_(wavelength * rng.uniform(0, 0.07)).clamp_(-MAX_DISPLACEMENT, MAX_DISPLACEMENT)


def extract_patch(
    images: Tensor,
    labels: Tensor,
    centre: np.ndarray,
    shape: Sequence[int],
    matrix: np.ndarray | None = None,
    displacement: Tensor | None = None,
) -> Patch:
    """Return the voxels at `centre + matrix @ offset + displacement`, with zeros outside the case.

    Without `matrix` the voxels are copied. With it, images and one-hot labels are interpolated linearly.
    """
    margin = 2 if displacement is None else 2 + 2 * MAX_DISPLACEMENT
    extent = np.array(shape) if matrix is None else np.ceil(np.abs(matrix) @ shape).astype(int) + margin
    start = np.round(centre - extent / 2).astype(int)
    box = tuple(slice(first, first + size) for first, size in zip(start.tolist(), extent.tolist(), strict=True))
    inside = expand_bounding_box(box, 0, labels.shape)
    sizes = np.array([side.stop - side.start for side in inside])
    if matrix is None or sizes.min() <= 0:
        box = tuple(slice(side.start, side.start + size) for side, size in zip(box, shape, strict=True))
        return Patch(_crop_or_pad(images, box).float(), _crop_or_pad(labels, box))
    images, labels = images[to_spatial_index(inside)], labels[inside]
    one_hot = labels == torch.arange(1, 5, device=labels.device).view(-1, 1, 1, 1)
    volume = torch.cat([images, (images != 0).any(dim=0, keepdim=True), one_hot]).float()
    # grid_sample orders the axes x, y, z, and scales each to the range -1 to 1.
    origin = (2 * (centre - [side.start for side in inside]) + 1) / sizes - 1
    rows = np.vstack([(2 * matrix / sizes[:, None]).T, origin, 2 / sizes])[:, ::-1]
    theta = torch.tensor(rows.copy(), dtype=torch.float32).to(images.device, non_blocking=True)
    z, y, x = (torch.arange(size, device=images.device) - (size - 1) / 2 for size in shape)
    grid = z[:, None, None, None] * theta[0] + y[:, None, None] * theta[1] + (x[:, None] * theta[2] + theta[3])
    if displacement is not None:
        grid.addcmul_(displacement.flip(-1), theta[4])
    sampled = functional.grid_sample(volume[None], grid[None], align_corners=False)[0]
    values, coverage, fractions = sampled.split([len(images), 1, len(one_hot)])
    # Dividing by the coverage keeps the background from being blended into the brain's edge.
    values = values * ((coverage > 0.5) / coverage.clamp(min=0.5))
    return Patch(values, ((fractions.max(dim=0).indices + 1) * (fractions.sum(dim=0) > 0.5)).byte())


def _crop_or_pad(volume: Tensor, box: BoundingBox) -> Tensor:
    inside = volume[to_spatial_index(slice(max(side.start, 0), max(side.stop, 0)) for side in box)]
    padding: list[int] = []
    for side, size in zip(reversed(box), reversed(inside.shape[-3:]), strict=True):
        missing = side.stop - side.start - size
        padding += (before := min(max(-side.start, 0), missing), missing - before)
    return functional.pad(inside, padding)
