"""The reader's changes to the diameters and the targets. Each function returns the result's new record."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.diameters import Diameters, LesionKind
from ..core.record import RunRecord
from ..core.result import Result
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .lesion_masks import find_lesion_masks
from .lesion_measurer import LesionMeasurer, create_anchor, is_anchored, is_drawn_on_mask
from .lesions import Lesion

MIN_LINE_MM = 1
MAX_SKEW_DEGREES = 3
MAX_CORRECTED_SKEW_DEGREES = 45
MAX_PLANE_GAP_MM = 1.5


def set_diameters(result: Result, ends: np.ndarray, kinds: Sequence[LesionKind]) -> RunRecord:
    """Set the pair of the lesion on which the lines `ends` lie, of the first of `kinds` that has one there.

    `ends` holds LPS points, in shape (2, 2, 3). The shorter line is made perpendicular to the longer.
    """
    ends, measurer = _make_perpendicular(ends), LesionMeasurer(result)
    plane = measurer.identify_plane(np.cross(*(ends[:, 1] - ends[:, 0])))
    for kind in kinds:
        pair = Diameters(ends[0].tolist(), ends[1].tolist(), slice_count=0, slice_spacing_mm=0)
        masks = [mask for mask in find_lesion_masks(result.labels, kind) if is_drawn_on_mask(pair, mask)]
        if masks:
            mask = max(masks, key=lambda mask: mask.sample_nearest(np.linspace(ends[0, 0], ends[0, 1])).sum())
            record = _remove_edits(result.record, mask, kind)
            pair = measurer.create_diameters(ends, mask, kind, plane)
            return replace(record, drawn_diameters=[*record.drawn_diameters, pair])
    tissue = "enhancing tumour" if LesionKind.NON_ENHANCING not in kinds else "tumour"
    raise InputError(
        f"The lines do not lie on {tissue}, and were not kept. Correct the mask first, or draw them again."
    )


def delete_diameters(record: RunRecord, lesion: Lesion) -> RunRecord:
    """Leave `lesion` without diameters, so that it is not measurable."""
    record = reset_diameters(record, lesion)
    anchor = create_anchor(lesion.measured_mask, lesion.kind)
    return replace(record, unmeasured_lesions=[*record.unmeasured_lesions, anchor])


def reset_diameters(record: RunRecord, lesion: Lesion) -> RunRecord:
    """Give `lesion` its computed diameters again."""
    return _remove_edits(record, lesion.measured_mask, lesion.kind)


def set_target(record: RunRecord, lesions: Sequence[Lesion], lesion: Lesion, is_target: bool) -> RunRecord:
    """Make `lesion`, one of `lesions`, a target or a non-target. The others remain as they are."""
    if is_target and lesion.diameters is None:
        raise InputError("A target needs diameters. Draw a pair on this lesion, or reset it.")
    targets = [other for other in lesions if (is_target if other is lesion else other.is_target)]
    return replace(record, target_lesions=[create_anchor(target.measured_mask, target.kind) for target in targets])


def _remove_edits(record: RunRecord, mask: Volume, kind: LesionKind) -> RunRecord:
    return replace(
        record,
        drawn_diameters=[
            pair for pair in record.drawn_diameters if not (pair.kind is kind and is_drawn_on_mask(pair, mask))
        ],
        unmeasured_lesions=[anchor for anchor in record.unmeasured_lesions if not is_anchored([anchor], mask, kind)],
    )


def _make_perpendicular(ends: np.ndarray) -> np.ndarray:
    """Return `ends` with the longer line first, and the other reduced to its perpendicular component."""
    chords = ends[:, 1] - ends[:, 0]
    lengths = np.linalg.norm(chords, axis=1)
    if lengths.min() < MIN_LINE_MM:
        raise InputError(f"A line is shorter than {MIN_LINE_MM} mm, and was not kept.")
    longest, other = ends[np.argsort(-lengths, kind="stable")]
    direction, vector = (longest[1] - longest[0]) / lengths.max(), other[1] - other[0]
    skew_degrees = np.degrees(np.arcsin(min(1, abs(vector @ direction) / lengths.min())))
    if skew_degrees > MAX_CORRECTED_SKEW_DEGREES:
        raise InputError("The lines are far from perpendicular, and were not kept.")
    normal = np.cross(direction, vector)
    if abs((other[0] - longest[0]) @ normal) > MAX_PLANE_GAP_MM * np.linalg.norm(normal):
        raise InputError("The lines lie on different slices, and were not kept. Draw both on one slice.")
    if skew_degrees > MAX_SKEW_DEGREES:
        other = other + np.outer((0.5, -0.5), direction) * (vector @ direction)
    return np.array([longest, other])
