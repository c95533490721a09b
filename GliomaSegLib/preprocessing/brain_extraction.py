"""Cleaning a scan's background, and recognizing from it that the scan is skull-stripped."""

import numpy as np

from ..imaging.intensity import compute_median
from ..imaging.volume import Volume

MAX_BRAIN_ML = 2250
MAX_BRAIN_SECTION_CM2 = 240
MIN_HEAD_SECTION_CM2 = 195
MAX_ROUNDING_NOISE = 0.01
"""As a fraction of the image's standard deviation. A scanner's noise is far above it."""
MIN_PADDING_FRACTION = 0.1


def remove_background(volume: Volume) -> Volume:
    """Return `volume` with zero for non-finite values, and shifted so that a constant background is zero."""
    array = remove_background_noise(remove_non_finite(volume.array))
    faces = _sample_faces(array)
    background = compute_median(faces)
    if background != 0 and np.mean(faces == background) > 0.5:
        array = np.subtract(array, background, dtype=np.float32)
    return Volume(array, volume.grid)


def remove_non_finite(array: np.ndarray) -> np.ndarray:
    """Return `array`, or a copy with zero for NaN and infinity."""
    is_finite = array.dtype.kind != "f" or np.isfinite(array).all()
    return array if is_finite else np.nan_to_num(array, nan=0, posinf=0, neginf=0)


def remove_background_noise(array: np.ndarray) -> np.ndarray:
    """Return `array` with a constant background where it was constant but for rounding noise, as after resampling."""
    if array.dtype.kind != "f":
        return array
    faces = _sample_faces(array)
    background = compute_median(faces)
    tolerance = 12 * compute_median(np.abs(faces - background))
    if not 0 < tolerance < MAX_ROUNDING_NOISE * array[::4, ::4, ::4].std():
        return array
    return np.where(np.abs(array - background) < tolerance, background if abs(background) > tolerance else 0, array)


def remove_padding(volume: Volume) -> Volume:
    """Return the stripped `volume` with zero for a constant minimum that fills the brain where the scan has no data."""
    values = volume.array[::4, ::4, ::4]
    values = values[values != 0]
    if not values.size or np.mean(values == values.min()) < MIN_PADDING_FRACTION or values.min() == values.max():
        return volume
    return Volume(volume.array * (volume.array != values.min()), volume.grid)


def _sample_faces(array: np.ndarray) -> np.ndarray:
    """Return every second voxel of the first face along each axis."""
    return np.concatenate([np.moveaxis(array, axis, 0)[0, ::2, ::2].ravel() for axis in range(3)])


def is_skull_stripped(volume: Volume) -> bool:
    """Return whether the nonzero voxels of `volume` are few enough to be a brain rather than a head."""
    axial_axis = int(np.abs(volume.grid.affine[2, :3] / volume.grid.spacing).argmax())
    counts = np.array([np.count_nonzero(section) for section in np.moveaxis(volume.array != 0, axial_axis, 0)])
    sections = counts * volume.grid.voxel_ml * 10 / volume.grid.spacing[axial_axis]
    is_slab = max(sections[0], sections[-1]) > 0.5 * sections.max()
    max_section_cm2 = MIN_HEAD_SECTION_CM2 if is_slab else MAX_BRAIN_SECTION_CM2
    return bool(counts.sum() * volume.grid.voxel_ml < MAX_BRAIN_ML and sections.max() < max_section_cm2)
