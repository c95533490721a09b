"""Resampling between grids, and conversion to and from SimpleITK."""

from __future__ import annotations

import math

import numpy as np

from .bounding_box import crop_or_pad, expand_bounding_box
from .grid import Grid
from .itk import sitk
from .volume import Volume

MAX_LATTICE_DRIFT = 0.02
"""In voxels, across a whole grid."""
SHARPENING_WEIGHT = 0.1
"""Of the second difference. 1/12 cancels the mean blur of coarse detail, and fine detail needs slightly more."""
SHARPENED_SPACING_RANGE_MM = (0.7, 1.5)
"""Finer voxels are hardly blurred, and the networks were trained on linear interpolation of coarser ones."""


def get_sitk_grid(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    """Return the grid of the first three axes of `image`."""
    dimension_count = image.GetDimension()
    steps = np.reshape(image.GetDirection(), (dimension_count, dimension_count))[:3, :3] * image.GetSpacing()[:3]
    affine = np.eye(4)
    affine[:3, :3] = steps[:, ::-1]  # numpy's axis order is the reverse of ITK's
    affine[:3, 3] = image.GetOrigin()[:3]
    return Grid(tuple(image.GetSize()[2::-1]), affine)


def to_sitk_image(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.array)
    grid = volume.grid
    image.SetSpacing(grid.spacing[::-1].tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing)[:, ::-1].ravel().tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    return image


def resample_volume(volume: Volume, grid: Grid, *, nearest: bool = False) -> np.ndarray:
    """Return the values of `volume` on `grid`, with zeros outside `volume`.

    If the voxel centres coincide, the values are copied and keep their dtype. Otherwise they are interpolated linearly
    into float32, or by nearest neighbour if `nearest` is set.
    """
    is_copied = is_same_lattice(volume.grid, grid)
    if not is_copied and math.prod(grid.shape) < volume.array.size // 8:
        volume = crop_to_grid(volume, grid)  # ITK copies its source, of which one slice needs little
    to_source = np.linalg.solve(volume.grid.affine, grid.affine)
    if is_copied:
        return _reindex_array(volume.array, np.round(to_source).astype(int), grid.shape)
    is_mask = volume.array.dtype == bool
    source = sitk.GetImageFromArray(volume.array.view(np.uint8) if is_mask else volume.array)
    transform = sitk.AffineTransform(to_source[2::-1, 2::-1].ravel().tolist(), to_source[2::-1, 3].tolist())
    result = sitk.GetArrayFromImage(
        sitk.Resample(
            source,
            grid.shape[::-1],
            transform,
            sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear,
            outputPixelType=source.GetPixelID() if nearest else sitk.sitkFloat32,
        )
    )
    return result.view(bool) if is_mask and nearest else result


def crop_to_grid(volume: Volume, grid: Grid) -> Volume:
    """Return the part of `volume` that interpolation on `grid` reads, or all of it if they do not overlap."""
    box = expand_bounding_box(volume.grid.find_enclosing_box(grid.get_corners()), 2, volume.grid.shape)
    return volume.crop(box) if all(side.stop > side.start for side in box) else volume


def compensate_blur(volume: Volume, grid: Grid) -> Volume:
    """Return `volume` sharpened by as much as linear interpolation on `grid` will blur it. Zeros are background.

    That blur closes the gaps in an enhancing rim, which lengthens its diameters. Cubic interpolation would be several
    times as slow. An axis whose samples are only copied is left as it is.
    """
    to_source, (min_mm, max_mm) = np.linalg.solve(volume.grid.affine, grid.affine)[:3], SHARPENED_SPACING_RANGE_MM
    is_interpolated = np.abs(to_source - to_source.round()) @ [*grid.shape, 1] >= MAX_LATTICE_DRIFT
    axes = np.flatnonzero(is_interpolated & (volume.grid.spacing >= min_mm) & (volume.grid.spacing <= max_mm))
    if not len(axes):
        return volume
    array, is_foreground = volume.array.astype(np.float32), volume.array != 0
    for axis in axes:
        values, is_inside = array.swapaxes(0, axis), is_foreground.swapaxes(0, axis)
        differences = values[1:] - values[:-1]
        differences *= is_inside[1:] & is_inside[:-1]
        differences *= SHARPENING_WEIGHT
        values[1:] += differences
        values[:-1] -= differences
    return Volume(array, volume.grid)


def is_same_lattice(first: Grid, second: Grid) -> bool:
    """Return whether two grids differ only in their extent and in the order and direction of their axes."""
    to_first = np.linalg.solve(first.affine, second.affine)[:3]
    rounded = np.round(to_first)
    drift = np.abs(to_first - rounded) @ [*second.shape, 1]
    steps = np.abs(rounded[:, :3])
    return bool(drift.max() < MAX_LATTICE_DRIFT and (steps.sum(axis=0) == 1).all() and (steps.sum(axis=1) == 1).all())


def _reindex_array(array: np.ndarray, to_source: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Transpose, flip and crop or pad `array` by the integer affine `to_source`, from output to input indices."""
    order = np.abs(to_source[:3, :3]).argmax(axis=0)
    array = array.transpose(order)
    box = []
    for axis, source_axis in enumerate(order):
        start = to_source[source_axis, 3]
        if to_source[source_axis, axis] < 0:
            array = np.flip(array, axis)
            start = array.shape[axis] - 1 - start
        box.append(slice(start, start + shape[axis]))
    return crop_or_pad(array, tuple(box))
