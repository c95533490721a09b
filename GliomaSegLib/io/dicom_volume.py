"""Stacking the frames of a DICOM series into a volume."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .acquisition import Tags, get_number
from .image import check_size
from .itk_files import open_for_itk

POSITION_TOLERANCE_MM = 0.01


@dataclass(frozen=True)
class Frame:
    """One slice: a single-frame file, or the frame at the 0-based `index` of a multi-frame file."""

    file: Path
    index: int
    tags: Tags = field(repr=False)
    first_frame_tags: Tags = field(repr=False)

    @property
    def size(self) -> tuple[int, int]:
        return int(self.tags["Rows"]), int(self.tags.get("Columns", 0))

    @property
    def position(self) -> tuple[float, ...] | None:
        return _parse_vector(self.tags.get("ImagePositionPatient", ""), 3)

    @property
    def orientation(self) -> tuple[float, ...] | None:
        return _parse_vector(self.tags.get("ImageOrientationPatient", ""), 6)


@dataclass(frozen=True)
class SliceStack:
    grid: Grid | None
    """If the stack has a `defect`, an estimate of its extent and resolution."""
    slice_indices: np.ndarray
    """Of each frame."""
    defect: str = ""
    """Why the frames are no volume, as a predicate."""


def compute_depths(frames: Sequence[Frame]) -> np.ndarray | None:
    """Return the position of each frame along the normal of the first, or None if one has no geometry."""
    positions, orientation = [frame.position for frame in frames], frames[0].orientation
    if orientation is None or None in positions:
        return None
    normal = np.cross(orientation[:3], orientation[3:])
    return np.array(positions) @ normal if np.linalg.norm(normal) > 0.5 else None


def stack_frames(frames: Sequence[Frame]) -> SliceStack:
    """Return the geometry of `frames`, which have one orientation and size."""
    first, depths = frames[0], compute_depths(frames)
    pixel_spacing = _parse_vector(first.tags.get("PixelSpacing", ""), 2)
    if depths is None or pixel_spacing is None or min(pixel_spacing) <= 0:
        return SliceStack(None, np.arange(len(frames)), "does not say where its slices lie")
    order = np.argsort(depths)
    gaps = np.diff(depths[order])
    slice_gaps = gaps[gaps > POSITION_TOLERANCE_MM]
    if len(slice_gaps) < 2:
        return SliceStack(None, np.argsort(order), "has fewer than three slices")
    defect = ""
    declared_gap = abs(get_number(first.tags, "SpacingBetweenSlices")) or np.inf
    if len(slice_gaps) < len(gaps):
        defect = "has several images at one position"
    elif gaps.max() > min(1.1 * gaps.min() + 0.02, 1.9 * declared_gap):
        defect = f"has missing slices: its gaps run from {gaps.min():.3g} to {gaps.max():.3g} mm"
    start, end, cosines = np.array(frames[order[0]].position), frames[order[-1]].position, np.array(first.orientation)
    gap_count = round(slice_gaps.sum() / np.median(slice_gaps)) if defect else len(gaps)
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [(end - start) / gap_count, cosines[3:] * pixel_spacing[0], cosines[:3] * pixel_spacing[1], start]
    )
    return SliceStack(Grid((gap_count + 1, *first.size), affine), np.argsort(order), defect)


def read_frames(frames: Sequence[Frame], grid: Grid, slice_indices: np.ndarray, name: str) -> Volume:
    check_size(grid, f"The {name}")
    array = np.empty(grid.shape, np.float32)
    slices_by_file = defaultdict(list)
    for frame, slice_index in zip(frames, slice_indices, strict=True):
        slices_by_file[frame.file].append((frame, slice_index))
    for slices in slices_by_file.values():
        pixels = _read_stored_values(slices[0][0])
        for frame, slice_index in slices:
            slope, intercept = _get_rescaling(frame.tags)
            array[slice_index] = pixels[frame.index] * slope + intercept
    return Volume(array, grid)


def _read_stored_values(frame: Frame) -> np.ndarray:
    """Return every frame of `frame.file`. GDCM decodes JPEG, JPEG-LS and JPEG 2000, for which pydicom needs plugins."""
    error = InputError(f"{frame.file} is truncated, damaged or not greyscale. Export its series again.")
    try:
        with open_for_itk(frame.file) as itk_path:
            pixels = sitk.GetArrayFromImage(sitk.ReadImage(str(itk_path), imageIO="GDCMImageIO"))
    except RuntimeError as cause:
        raise error from cause
    if pixels.shape != (get_number(frame.tags, "NumberOfFrames") or 1, *frame.size):
        raise error
    # GDCM applies the first frame's slope and intercept to every frame.
    slope, intercept = _get_rescaling(frame.first_frame_tags)
    return pixels if (slope, intercept) == (1, 0) else (pixels - intercept) / slope


def _get_rescaling(tags: Tags) -> tuple[float, float]:
    return get_number(tags, "RescaleSlope") or 1.0, float(get_number(tags, "RescaleIntercept"))


@lru_cache(maxsize=4096)
def _parse_vector(text: str, length: int) -> tuple[float, ...] | None:
    try:
        vector = tuple(map(float, text.split("\\")))
    except ValueError:
        return None
    return vector if len(vector) == length and math.isfinite(sum(vector)) else None
