"""Rigid registration by mutual information."""

from __future__ import annotations

import numpy as np

from .bounding_box import find_bounding_box
from .itk import sitk
from .resampling import resample_volume, to_sitk_image
from .volume import Volume

MIN_SPACING_MM = 2.0
UNIT_MM = 60
"""About a head's radius. In this unit a radian displaces tissue as far as a unit translation: one step fits both."""
SAMPLE_COUNTS = (4_000, 8_000, 20_000)
"""The number of metric samples at the 8, 4 and 2 mm levels."""
COARSE_SPACING_MM = 4
"""The first two levels run on block means of about this size, since each call of ITK visits every voxel."""
SMOOTHING_MM = (2.8, 0, 0)
CENTROID_TOLERANCE_MM = 4


def register_rigid(fixed: Volume, moving: Volume, *, interior: bool = False) -> np.ndarray:
    """Return the rigid transform from `moving` to `fixed`, as a 4x4 matrix in LPS.

    The coarsest level is initialized from the headers and, unless that aligns the centroids, from them too.
    The better result is refined.
    With `interior`, the borders of two skull-stripped scans are excluded from the metric, since one brain mask may
    have been applied to both while they were misaligned.
    """
    to_units = np.diag([1 / UNIT_MM] * 3 + [1])
    volumes = [
        Volume(volume.array, volume.grid.apply_transform(to_units)) for volume in map(_downsample_head, (fixed, moving))
    ]
    fixed_centre, moving_centre = map(_compute_centroid, volumes)
    images = [to_sitk_image(volume) for volume in volumes]
    coarse_images = [_shrink_image(image) for image in images]
    if interior:
        masks = [sitk.BinaryErode(image > 0, [2, 2, 2]) for image in images]
        images, coarse_images = images + masks, coarse_images + masks
    centroid_shift = moving_centre - fixed_centre
    transform = sitk.Euler3DTransform(fixed_centre.tolist())
    metric = _optimize_transform(coarse_images, transform, level=0)
    if (
        metric == np.inf
        or np.linalg.norm(transform.GetTranslation() - centroid_shift) * UNIT_MM > CENTROID_TOLERANCE_MM
    ):
        alternative = sitk.Euler3DTransform(fixed_centre.tolist(), 0, 0, 0, centroid_shift.tolist())
        transform = alternative if _optimize_transform(coarse_images, alternative, level=0) < metric else transform
    _optimize_transform(coarse_images, transform, level=1)
    _optimize_transform(images, transform, level=2)
    to_moving = np.eye(4)
    to_moving[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    to_moving[:3, 3] = transform.TransformPoint((0, 0, 0))
    return np.linalg.inv(to_moving @ to_units) @ to_units


def _downsample_head(volume: Volume) -> Volume:
    """Return `volume` cropped to the head, at no finer than `MIN_SPACING_MM`, and clipped at percentile 99.5."""
    array = volume.array
    max_intensity = np.percentile(array[::2, ::2, ::2], 99.5)
    box = find_bounding_box(array > 0.1 * max_intensity, margin=6)
    volume = volume.crop(box or tuple(slice(0, size) for size in array.shape))
    grid = volume.grid.to_canonical_orientation()
    grid = grid.change_spacing(np.maximum(grid.spacing, MIN_SPACING_MM))
    return Volume(np.minimum(resample_volume(volume, grid), max_intensity).astype(np.float32), grid)


def _shrink_image(image: sitk.Image) -> sitk.Image:
    factors = np.round(COARSE_SPACING_MM / UNIT_MM / np.array(image.GetSpacing()))
    # ITK's smoothing needs four voxels along each axis.
    return sitk.BinShrink(
        image, np.clip(factors, 1, np.maximum(1, np.array(image.GetSize()) // 4)).astype(int).tolist()
    )


def _compute_centroid(volume: Volume) -> np.ndarray:
    head_mask = volume.array > 0.1 * volume.array.max()
    return volume.grid.index_to_lps(np.argwhere(head_mask).mean(axis=0) if head_mask.any() else np.zeros(3))


def _optimize_transform(images: list[sitk.Image], transform: sitk.Euler3DTransform, level: int) -> float:
    """Update `transform` in place, and return the negated Mattes mutual information.

    `images` holds the fixed and the moving image, optionally followed by their masks.
    """
    scale = 2 ** (2 - level)
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # a fixed order of summation makes the result deterministic
    if masks := images[2:]:
        method.SetMetricFixedMask(masks[0])
        method.SetMetricMovingMask(masks[1])
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(
        min(1.0, SAMPLE_COUNTS[level] * len(images) / 2 / images[0].GetNumberOfPixels()), seed=1
    )
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetSmoothingSigmasPerLevel([SMOOTHING_MM[level] / UNIT_MM])
    method.SetOptimizerAsRegularStepGradientDescent(scale**1.5 / 2 / UNIT_MM, 0.04 * scale / UNIT_MM, 60, 0.6, 1e-8)
    method.SetInitialTransform(transform, inPlace=True)
    initial_parameters = transform.GetParameters()
    try:
        method.Execute(*images[:2])
    except RuntimeError:  # the images do not overlap; the anatomy check reports a failed registration
        transform.SetParameters(initial_parameters)
        return np.inf
    return float(method.GetMetricValue())
