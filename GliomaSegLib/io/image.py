"""The content of an image file, and the limits that its header must satisfy before any voxel is read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.sequences import SEQUENCES
from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..utils.errors import InputError

MAX_VOXELS = 300_000_000
MAX_EXTENT_MM = 1000
MIN_EXTENT_MM = 10


@dataclass(frozen=True)
class Image:
    volumes: list[Volume]
    """Along the file's fourth axis, or its components."""
    metadata: Mapping[str, str]


def check_header(grid: Grid, volume_count: int, name: Path | str, *, any_size: bool) -> None:
    """Raise `InputError` unless the header is that of a head scan. With `any_size`, only limit the voxel count."""
    if any_size:
        _check_voxel_count(grid, str(name), volume_count)
        return
    if grid.shape[-1] <= len(SEQUENCES) < volume_count:
        raise InputError(
            f"{name} has {grid.shape[-1]} elements on its first axis and {volume_count} on its fourth. "
            "The sequences must lie along the fourth axis. Transpose the array, or save each sequence as its own file."
        )
    check_size(grid, str(name), volume_count)


def check_real_values(array: np.ndarray, name: Path | str) -> None:
    if np.iscomplexobj(array):
        raise InputError(f"{name} holds complex numbers. Choose the magnitude image.")


def check_size(grid: Grid, name: str, volume_count: int = 1) -> None:
    """Raise `InputError` unless `volume_count` volumes on `grid` can be a head scan. The message starts with `name`."""
    _check_voxel_count(grid, name, volume_count)
    extent = grid.spacing * grid.shape
    if min(grid.shape) < 3:
        raise InputError(f"{name} has fewer than three slices. Choose a scan of the whole brain.")
    if not (extent.min() >= MIN_EXTENT_MM and extent.max() <= MAX_EXTENT_MM):
        size = " x ".join(f"{length:.4g}" for length in extent[::-1])
        raise InputError(
            f"{name} measures {size} mm, outside the limits of {MIN_EXTENT_MM} to {MAX_EXTENT_MM} mm a side. "
            "Check the voxel size in its header."
        )


def _check_voxel_count(grid: Grid, name: str, volume_count: int) -> None:
    if math.prod(grid.shape) * volume_count > MAX_VOXELS:
        size = " x ".join(map(str, grid.shape[::-1]))
        raise InputError(f"{name} has {size} voxels, past the limit of {MAX_VOXELS:,}. Crop or downsample it.")
