"""Comparing the voxels of candidates whose tags are equal: copies of one acquisition, and repeated scans."""

from collections.abc import Iterable

import numpy as np

from ..imaging.grid import Grid
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .acquisition import Acquisition

MIN_COPY_CORRELATION = 0.8
SHADING_WINDOW_MM = 30
MIN_MOTION_ENTROPY_DIFFERENCE = 0.05
"""In simulations on 12 real scans, repositioning changed the entropy by up to 0.03, and motion of 1 mm by over 0.06."""


def is_same_image(scan: Acquisition, others: Iterable[Acquisition]) -> bool:
    """Return whether each readable one of `others` differs from `scan` only as another filter would make it."""
    if (volume := _read_volume(scan)) is None:
        return True
    foreground = volume.array > volume.array.mean()
    if foreground.sum() < 2:
        return True
    values = _remove_shading(volume.array, volume.grid)[foreground]
    for other in filter(None, map(_read_volume, others)):
        other_values = _remove_shading(resample_volume(other, volume.grid), volume.grid)[foreground]
        with np.errstate(invalid="ignore", divide="ignore"):  # constant values have no correlation
            if np.corrcoef(values, other_values)[0, 1] < MIN_COPY_CORRELATION:
                return False
    return True


def has_less_motion(scan: Acquisition, others: Iterable[Acquisition]) -> bool:
    """Return whether each of `others` has the protocol of `scan`, and clearly more ghosting."""
    if (volume := _read_volume(scan)) is None:
        return False
    min_entropy = compute_gradient_entropy(volume) + MIN_MOTION_ENTROPY_DIFFERENCE
    return all(
        other.timing[1:] == scan.timing[1:]
        and (other_volume := _read_volume(other)) is not None
        and other_volume.grid.shape == volume.grid.shape
        and compute_gradient_entropy(other_volume) > min_entropy
        for other in others
    )


def compute_gradient_entropy(volume: Volume) -> float:
    """Return the entropy of the in-plane gradient magnitude, which rises as motion spreads and repeats the edges."""
    slices = np.moveaxis(volume.array, int(volume.grid.spacing.round(2).argmax()), 0).astype(np.float32)
    magnitudes = np.hypot(np.diff(slices, axis=1)[:, :, 1:], np.diff(slices, axis=2)[:, 1:])
    magnitudes = magnitudes[magnitudes > 0]
    probabilities = magnitudes / magnitudes.sum()
    return float(-(probabilities * np.log(probabilities)).sum())


def _remove_shading(array: np.ndarray, grid: Grid) -> np.ndarray:
    """Divide by the local mean, since a copy often differs by its correction of the coil's sensitivity."""
    from scipy import ndimage

    array = array.astype(np.float32)
    local_mean = ndimage.uniform_filter(array, np.ceil(SHADING_WINDOW_MM / grid.spacing).astype(int))
    return array / (np.abs(local_mean) + 0.1 * np.abs(array).mean() + 1e-9)


def _read_volume(scan: Acquisition) -> Volume | None:
    try:
        return scan.read_volume() if scan.read_volume else None
    except InputError:  # the cause is reported if the scan is chosen
        return None
