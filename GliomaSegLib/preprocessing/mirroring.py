"""Detecting a sequence that is mirrored left to right. A brain is symmetric enough to pass a loose anatomy check."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.sequences import SequenceName
from ..imaging.grid import Grid
from ..imaging.registration import register_rigid
from ..imaging.resampling import resample_volume
from ..imaging.similarity import compute_gradient_similarity
from ..imaging.volume import Volume
from .working_grid import get_axes

UNAMBIGUOUS_SIMILARITY = 0.25
"""In the raw training heads, true sequences are linked at 0.3 or more, and mirrored ones at 0.18 or less."""
MIN_MIRRORED_GAIN = 1.25


def find_mirrored_sequences(
    groups: Sequence[set[SequenceName]],
    volumes: Mapping[SequenceName, Volume],
    images: Mapping[SequenceName, np.ndarray],
    grid: Grid,
) -> list[SequenceName]:
    """Return the sequences that match the first of `groups` better when mirrored.

    `groups` are linked at `UNAMBIGUOUS_SIMILARITY`. `volumes` are the aligned scans, and `images` their normalized
    brains on the upright `grid`.
    """
    majority, *minorities = groups
    mirrored: list[SequenceName] = []
    for group in minorities:
        pairs = [
            (compute_gradient_similarity(images[a], images[b]), a, b) for a in sorted(majority) for b in sorted(group)
        ]
        similarity, fixed, moving = max(pairs)
        reflection = _create_reflection(grid)
        reflected = Volume(volumes[moving].array, volumes[moving].grid.apply_transform(reflection))
        transform = register_rigid(volumes[fixed], reflected) @ reflection
        image = resample_volume(Volume(images[moving], grid.apply_transform(transform)), grid)
        if compute_gradient_similarity(images[fixed], image) > MIN_MIRRORED_GAIN * max(similarity, 0.12):
            mirrored += sorted(group)
    return mirrored


def _create_reflection(grid: Grid) -> np.ndarray:
    """Return the reflection about the central sagittal plane of `grid`."""
    normal, centre = get_axes(grid)[:, 2], grid.get_corners().mean(axis=0)
    reflection = np.eye(4)
    reflection[:3, :3] -= 2 * np.outer(normal, normal)
    reflection[:3, 3] = 2 * (normal @ centre) * normal
    return reflection
