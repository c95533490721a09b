"""Registering a study's sequences to its reference, where they need it."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.provenance import PreprocessingStep, StepKind
from ..core.sequences import SequenceName
from ..imaging.grid import Grid
from ..imaging.intensity import INTENSITY_LIMITS
from ..imaging.overlap import compute_dice
from ..imaging.registration import register_rigid
from ..imaging.resampling import resample_volume
from ..imaging.similarity import group_by_similarity
from ..imaging.volume import Volume
from ..utils.progress import ProgressCallback
from ..utils.threads import map_in_threads

MIN_ALIGNED_DICE = 0.985
"""Two stripped scans whose outlines reach this Dice are aligned. A shift of 1 mm lowers it by about 0.01."""
OUTLINE_SPACING_MM = 3.0
MIN_SHIFT_MM = 0.5
"""A smaller correction is within the registration's own error, so it is not worth the blur of resampling."""


def coregister_sequences(
    volumes: dict[SequenceName, Volume], is_stripped: Mapping[SequenceName, bool], progress: ProgressCallback
) -> list[PreprocessingStep]:
    """Move the grid of each of `volumes` onto the first one, in place, unless both are stripped to one outline."""
    reference, *others = volumes
    fixed = volumes[reference]
    moving = [
        sequence
        for sequence in others
        if not (is_stripped[sequence] and is_stripped[reference] and _has_same_outline(fixed, volumes[sequence]))
    ]
    if moving:
        progress("Aligning the sequences")
    transforms = map_in_threads(lambda _, volume: register_rigid(fixed, volume), {s: volumes[s] for s in moving})
    steps = []
    for sequence, transform in transforms.items():
        if step := _create_step(sequence, transform, fixed.grid):
            volumes[sequence] = Volume(volumes[sequence].array, volumes[sequence].grid.apply_transform(transform))
            steps.append(step)
    return steps


def coregister_interiors(
    images: Mapping[SequenceName, np.ndarray], reference: SequenceName, moving: Sequence[SequenceName], grid: Grid
) -> list[PreprocessingStep]:
    """Register the normalized `images` named in `moving`, in place. They share only the outline of `reference`."""
    volumes = {
        sequence: Volume((images[sequence] - INTENSITY_LIMITS[0]) * (images[sequence] != 0), grid)
        for sequence in (reference, *moving)
    }
    steps = []
    for sequence in moving:
        transform = register_rigid(volumes[reference], volumes[sequence], interior=True)
        if step := _create_step(sequence, transform, grid):
            image = images[sequence]
            image[:] = resample_volume(Volume(image, grid.apply_transform(transform)), grid) * (image != 0)
            steps.append(step)
    return steps


def group_in_any_plane(images: Mapping[SequenceName, np.ndarray]) -> list[set[SequenceName]]:
    """Return the groups of `images` that are similar in any of the three planes, largest first.

    Thick coronal or sagittal slices have few edges in the axial plane.
    """
    groups = {sequence: {sequence} for sequence in images}
    for axis in range(3):
        for group in group_by_similarity({name: np.moveaxis(image, axis, 0) for name, image in images.items()}):
            merged = {member for sequence in group for member in groups[sequence]}
            groups |= dict.fromkeys(merged, merged)
    return sorted({min(group): group for group in groups.values()}.values(), key=len, reverse=True)


def _has_same_outline(first: Volume, second: Volume) -> bool:
    if first.grid.matches(second.grid):
        outlines = [volume.subsample(OUTLINE_SPACING_MM) != 0 for volume in (first, second)]
    else:
        grid = first.grid.to_canonical_orientation()
        grid = grid.change_spacing(np.maximum(OUTLINE_SPACING_MM, grid.spacing))
        outlines = [resample_volume(Volume(v.array != 0, v.grid), grid, nearest=True) for v in (first, second)]
    return compute_dice(*outlines) >= MIN_ALIGNED_DICE


def _create_step(sequence: SequenceName, transform: np.ndarray, grid: Grid) -> PreprocessingStep | None:
    """Return None if `transform` moves points 50 mm from the centre of `grid` by at most `MIN_SHIFT_MM`."""
    points = grid.get_corners().mean(axis=0) + 50 * np.vstack([np.eye(3), -np.eye(3)])
    shift_mm = float(np.linalg.norm(points @ transform[:3, :3].T + transform[:3, 3] - points, axis=1).mean())
    if shift_mm <= MIN_SHIFT_MM:
        return None
    return PreprocessingStep(StepKind.REGISTRATION, (sequence,), round(shift_mm, 1), transform.round(6).tolist())
