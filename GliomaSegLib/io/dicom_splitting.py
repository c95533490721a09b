"""Splitting the frames of one DICOM series into volumes: stacks, echoes, Dixon images and repetitions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from .acquisition import MIN_SLICE_COUNT, get_number
from .dicom_volume import POSITION_TOLERANCE_MM, Frame, compute_depths
from .weighting import MAX_VOLUME_COUNT

ORIENTATION_TOLERANCE = 0.01
MAX_ORIENTATION_COUNT = 64
"""Further orientations of a series, such as the views of a rotating projection, are not told apart."""
_CONTRAST_KEYWORDS = ("ImageType", "FrameType", "ComplexImageComponent", "ContrastBolusAgentAdministered")
_ORDER_KEYWORDS = ("TemporalPositionIndex", "TemporalPositionIdentifier", "InstanceNumber", "EchoTime")


def split_volumes(frames: Sequence[Frame]) -> Iterator[tuple[list[Frame], int]]:
    """Yield the frames of each volume, with 1, or those of a whole time series, with its number of volumes.

    Beside a stack, one or two images of another plane, size or origin are planning pictures, and are left out.
    Without a stack, all the frames are yielded together, with 0 if they are not parallel.
    """
    frames = sorted(frames, key=_get_order_key)
    if frames[0].tags.get("Modality") == "SEG":  # its segments repeat each position
        yield frames, 1
        return
    stacks = _group_by_geometry(frames)
    if len(stacks) > 1 and max(map(len, stacks)) < MIN_SLICE_COUNT:
        yield frames, 0
        return
    for stack in (stack for stack in stacks if len(stack) > 2 or len(stacks) == 1):
        if not any(_count_repetitions(stack)):
            yield stack, 1
            continue
        for group in _group_frames(stack, _get_contrast_key):
            if len(group) <= 2 and len(stack) > MIN_SLICE_COUNT:
                continue
            repetitions = _count_repetitions(group)
            if max(repetitions) >= MAX_VOLUME_COUNT:
                yield group, max(repetitions) + 1
                continue
            for repetition in range(max(repetitions) + 1):
                yield [frame for frame, count in zip(group, repetitions, strict=True) if count == repetition], 1


def _get_order_key(frame: Frame) -> tuple[list[float], str]:
    """It does not depend on the file's name, so that every copy of a study has the same letters."""
    return [get_number(frame.tags, keyword) for keyword in _ORDER_KEYWORDS], frame.tags.get("ImageType", "")


def _group_frames(frames: Sequence[Frame], get_key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[get_key(frame)].append(frame)
    return list(groups.values())


def _group_by_geometry(frames: Sequence[Frame]) -> list[list[Frame]]:
    references: list[tuple[float, ...]] = []
    indices: dict[tuple[float, ...] | None, int] = {None: -1}
    for orientation in filter(None, dict.fromkeys(frame.orientation for frame in frames)):
        differences = np.abs(np.reshape(references, (-1, 6)) - orientation).max(axis=1)
        matches = np.flatnonzero(differences <= ORIENTATION_TOLERANCE)
        indices[orientation] = int(matches[0]) if matches.size else len(references)
        if not matches.size and len(references) < MAX_ORIENTATION_COUNT:
            references.append(orientation)
    return _group_frames(
        frames, lambda frame: (indices[frame.orientation], frame.size, "SECONDARY" in frame.tags.get("ImageType", ""))
    )


def _get_contrast_key(frame: Frame) -> Hashable:
    echo_time = get_number(frame.tags, "EffectiveEchoTime", "EchoTime")
    inversion_time = get_number(frame.tags, "InversionTime", "InversionTimes")
    return round(echo_time, 1), round(inversion_time), *map(frame.tags.get, _CONTRAST_KEYWORDS)


def _count_repetitions(frames: Sequence[Frame]) -> list[int]:
    """Return, for each frame, the number of earlier ones at its position."""
    depths = compute_depths(frames)
    if depths is None:
        return [0] * len(frames)
    sorted_depths = np.sort(depths)
    starts = sorted_depths[1:][np.diff(sorted_depths) > POSITION_TOLERANCE_MM]
    counts, repetitions = Counter[int](), []
    for position in np.searchsorted(starts, depths, side="right").tolist():
        repetitions.append(counts[position])
        counts[position] += 1
    return repetitions
