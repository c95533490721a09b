"""Model-labelled parcellation targets: an atlas is warped to a case, and guides a classification of its T1."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.tissues import CSF, GREY_MATTER, VENTRICLES, WHITE_MATTER
from ..imaging.bounding_box import find_bounding_box, to_spatial_index
from ..imaging.intensity import normalize_intensity
from ..imaging.resampling import resample_volume
from ..io.image_files import read_volume
from ..utils.errors import InputError
from .intensity_augmentation import ZERO_SIGNAL

COARSE_SPACING_MM = 3
"""Millimetres per voxel during registration and bias estimation."""


class Atlas:
    """A skull-stripped T1 and its parcellation, from a directory's `*t1.nii.gz` and `*parcellation.nii.gz`."""

    def __init__(self, directory: Path) -> None:
        files = [next(directory.glob(f"*{name}.nii*"), None) for name in ("t1", "parcellation")]
        if not all(files):
            raise InputError(f"{directory} is no atlas: it needs files that end in t1.nii.gz and parcellation.nii.gz.")
        t1, parcellation = (read_volume(file) for file in files if file)
        grid = t1.grid.to_canonical_orientation().change_spacing(1)
        image, tissues = resample_volume(t1, grid), resample_volume(parcellation, grid, nearest=True)
        box = find_bounding_box(image != 0, margin=6)
        self.t1 = torch.from_numpy(normalize_intensity(image, image != 0)[box])
        self.priors = torch.stack(
            [torch.from_numpy(tissues[box] == t).float() for t in (CSF, GREY_MATTER, WHITE_MATTER, VENTRICLES)]
        )

    def parcellate_brain(self, t1: np.ndarray, tumour: np.ndarray) -> np.ndarray:
        """Return tissue labels for the normalized `t1` on the working grid: zero outside the brain and in `tumour`."""
        image = torch.from_numpy(t1.astype(np.float32))
        healthy = (image != 0) & ~torch.from_numpy(tumour)
        warp = _register_deformable(
            _compute_registration_features(self.t1),
            _compute_registration_features(image),
            1 - _downsample_channels(torch.from_numpy(tumour)[None]),
        )
        priors = blur_channels(
            functional.grid_sample(_downsample_channels(self.priors)[None], warp, align_corners=False)[0], 0.8
        )
        priors = _resize_channels(priors, image.shape)
        tissue_priors = torch.stack([priors[0] + priors[3], priors[1], priors[2]])
        tissues = _classify_tissues(image, healthy, tissue_priors) + 1
        # Mass effect leaves ventricles off the atlas's, so interior_values fluid counts unless a cistern is closer.
        smoothed_priors = _resize_channels(blur_channels(_downsample_channels(priors[[0, 3]]), 1.0), image.shape)
        tissues[(tissues == CSF) & (smoothed_priors[1] > 0.6 * smoothed_priors[0]) & (smoothed_priors[1] > 0.02)] = (
            VENTRICLES
        )
        return (tissues * healthy).byte().numpy()


def _register_deformable(moving: Tensor, fixed: Tensor, weight: Tensor) -> Tensor:
    """Return the sampling grid of an affine and then a smooth transform. It starts by matching the two boxes."""
    affine = (torch.eye(3, 4) * 0.93)[None].requires_grad_()
    displacement = torch.zeros(3, *(n // 3 + 1 for n in fixed.shape[1:]), requires_grad=True)
    for parameter, learning_rate, steps in ((affine, 0.01, 25), (displacement, 0.008, 35)):
        optimizer = torch.optim.Adam([parameter], learning_rate)
        for _ in range(steps):
            warp = functional.affine_grid(affine, [1, *fixed.shape], align_corners=False)
            if parameter is displacement:
                warp = warp.detach() + _resize_channels(displacement, fixed.shape[1:]).movedim(0, -1)
            warped = functional.grid_sample(moving[None], warp, align_corners=False)[0]
            roughness = sum(displacement.diff(dim=axis).square().mean() for axis in (1, 2, 3))
            optimizer.zero_grad()
            (((warped - fixed).square() * weight).mean() + 30 * roughness).backward()
            optimizer.step()
    return warp.detach()


def _classify_tissues(image: Tensor, healthy: Tensor, priors: Tensor) -> Tensor:
    """Return classes by expectation-maximization of three Gaussians of one variance, under an additive bias."""
    inside, brain = healthy.float()[None], (image != 0).float()[None]
    image = (blur_channels(image * inside, 0.7) / blur_channels(inside, 0.7).clamp(min=1e-3))[0]
    log_priors = 0.6 * (priors + 0.12).log()
    coarse_index = to_spatial_index([slice(None, None, COARSE_SPACING_MM)] * 3)
    # A loose brain mask holds bone and air, which would otherwise form the darkest class.
    weights = inside[coarse_index] * (blur_channels(brain[coarse_index], 1.5) > 0.93)
    interior_values = image[coarse_index][weights[0] > 0]
    image = (image - interior_values.mean()) / interior_values.std()
    values = image[coarse_index]
    means, variance = torch.tensor([-2.0, -0.35, 0.7]).view(3, 1, 1, 1), torch.tensor(0.2)
    bias = torch.zeros_like(values)
    for _ in range(10):
        posteriors = (log_priors[coarse_index] - (values - bias - means).square() / (2 * variance)).softmax(
            dim=0
        ) * weights
        means = (posteriors * (values - bias)).sum((1, 2, 3), keepdim=True) / posteriors.sum((1, 2, 3), keepdim=True)
        variance = (posteriors * (values - bias - means).square()).sum() / weights.sum()
        residual = (posteriors * (values - means))[1:].sum(dim=0, keepdim=True)
        bias = (blur_channels(residual, 6) / blur_channels(posteriors[1:].sum(dim=0, keepdim=True), 6).clamp(min=1e-3))[
            0
        ]
    corrected = image - _resize_channels(bias[None], image.shape)
    return (log_priors - (corrected - means).square() / (2 * variance)).max(dim=0).indices


def _compute_registration_features(t1: Tensor) -> Tensor:
    """Return two coarse channels: the intensity above zero signal, and the brain mask."""
    brain = t1 != 0
    return _downsample_channels(torch.stack([(t1.clamp(ZERO_SIGNAL, 1.5) - ZERO_SIGNAL) * brain, brain * 2.0]))


def _downsample_channels(channels: Tensor) -> Tensor:
    return functional.avg_pool3d(channels.float(), COARSE_SPACING_MM, ceil_mode=True)


def _resize_channels(channels: Tensor, shape: torch.Size) -> Tensor:
    return functional.interpolate(channels[None], shape, mode="trilinear")[0]


def blur_channels(channels: Tensor, sigma: float) -> Tensor:
    for _ in range(3):
        index = torch.arange(channels.shape[1])
        kernel = torch.exp(-0.5 * ((index[:, None] - index) / sigma).square())
        kernel[kernel < 1e-4] = 0
        channels = channels.movedim(1, -1) @ (kernel / kernel.sum(dim=0))
    return channels
