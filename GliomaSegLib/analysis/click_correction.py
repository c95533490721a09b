"""Click correction: the voxels that have the label under the cursor, and are near and similar to it, take a new one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.labels import LABEL_SCHEMA, WHOLE_TUMOUR_SEGMENT, Label, Region
from ..core.mask_edit import MaskEdit
from ..core.result import Result
from ..imaging.bounding_box import BoundingBox
from ..imaging.grid import Grid
from ..utils.errors import InputError
from .click_context import ClickContext, crop_click_context
from .click_regions import EXTENTS, compute_min_extents
from .click_scores import ClickScores, compute_geodesic_scores, compute_model_scores
from .perceptron import load_perceptron

DEFAULT_EXTENT = 3
REMOVE = "remove"
"""In place of a label: core becomes edema, and edema or a cavity becomes background."""
LABELS_BY_NAME = {label.name.lower(): label for label in Label} | {"wt": WHOLE_TUMOUR_SEGMENT.label}


@dataclass(frozen=True, eq=False)
class ClickPreview:
    """The regions of one click or scribble for all extents. Each contains those of the smaller extents.

    Attributes:
        source_label: The label under the cursor. No voxel with another label changes.
        target_label: The new label. If it equals `source_label`, every region is empty.
        grid: The grid of the mask.
        box: The part of `grid` that `min_extents` covers.
        min_extents: The smallest extent at which each voxel changes, or 0 if it never does.
    """

    source_label: Label
    target_label: Label
    grid: Grid
    box: BoundingBox
    min_extents: np.ndarray

    def get_edit(self, extent: int = DEFAULT_EXTENT) -> MaskEdit:
        """Return the edit for `extent`, from 1 to 6."""
        _check_extent(extent)
        mask = (self.min_extents > 0) & (self.min_extents <= extent)
        return MaskEdit.create(self.grid, self.box, mask, self.target_label)


def apply_click(result: Result, position_lps: ArrayLike, label: Label | str, extent: int = DEFAULT_EXTENT) -> Result:
    """Correct the mask with one click or scribble.

    Voxels that have the label under the cursor, and are near it and similar to it, take `label`. No other voxel
    changes, so a click on a voxel that already has `label` changes nothing.

    Args:
        result: The result to correct, from `segment`, `open_result` or an earlier click.
        position_lps: The LPS coordinates of the click in mm, or a scribble's vertices, of shape (N, 3). A scribble
            changes the most frequent label under it, other than `label`.
        label: `"background"`, `"NCR"`, `"ED"`, `"ET"` or `"cavity"`. `"remove"` means edema on the core, and
            background elsewhere. Without a T1ce, each tumour label and `"WT"` mean the whole tumour.
        extent: The size of the region, from 1 to 6.

    Returns:
        A corrected copy. `result` is not modified, and nothing is saved.

    Raises:
        InputError: If `label` or `extent` is invalid, or `position_lps` is no position inside the mask's grid.

    Example:
        >>> from GliomaSegLib import apply_click, open_result
        >>> result = open_result("out")
        >>> edited = apply_click(result, (120.0, -95.0, 80.0), "ED", extent=3)
    """
    _check_extent(extent)
    return preview_click(result, position_lps, label).get_edit(extent).apply_to_result(result)


def compute_default_scores(context: ClickContext) -> ClickScores:
    """Return the click model's scores, or the geodesic ones for a cavity, which no training case has."""
    if Label.CAVITY in (context.source_label, context.target_label):
        return compute_geodesic_scores(context)
    return compute_model_scores(context, load_perceptron("clicks"))


def preview_click(
    result: Result,
    position_lps: ArrayLike,
    label: Label | str,
    compute_scores: Callable[[ClickContext], ClickScores] = compute_default_scores,
) -> ClickPreview:
    """Return the regions that `apply_click`, with the same first three arguments, changes at each extent."""
    labels = result.labels
    indices = _find_stroke_indices(labels.grid, position_lps)
    stroke_labels = labels.array[tuple(indices.T)]
    source_label, target_label = _select_labels(stroke_labels, label, result.record.has_t1ce)
    if source_label == target_label:
        return ClickPreview(source_label, target_label, labels.grid, (slice(0, 1),) * 3, np.zeros((1, 1, 1), np.uint8))
    seed_indices = indices[stroke_labels == source_label.value]
    context = crop_click_context(result, labels.grid.index_to_lps(seed_indices), source_label, target_label)
    box, min_extents = compute_min_extents(context, compute_scores(context), labels, seed_indices)
    return ClickPreview(source_label, target_label, labels.grid, box, min_extents)


def _check_extent(extent: int) -> None:
    if isinstance(extent, bool) or extent not in EXTENTS:
        raise InputError(f"extent must be an integer from {EXTENTS[0]} to {EXTENTS[-1]}, not {extent!r}.")


def _find_stroke_indices(grid: Grid, position_lps: ArrayLike) -> np.ndarray:
    """Return the indices of the voxels of `grid` on the polyline through `position_lps`."""
    try:
        vertices = np.atleast_2d(np.asarray(position_lps, float))
    except (TypeError, ValueError):
        vertices = np.empty(0)
    if vertices.shape[1:] != (3,) or not vertices.size or not np.isfinite(vertices).all():
        raise InputError(f"position_lps must be three finite coordinates or a list of them, not {position_lps!r}.")
    vertex_indices = grid.lps_to_index(vertices)
    arc_lengths = np.append(0, np.linalg.norm(np.diff(vertex_indices, axis=0), axis=1).cumsum())
    samples = np.linspace(0, arc_lengths[-1], int(min(2 * arc_lengths[-1], 1e5)) + 2)
    points = np.stack(
        [np.interp(samples, arc_lengths, coordinates) for coordinates in vertex_indices.T], axis=1
    ).round()
    is_inside = ((points >= 0) & (points < grid.shape)).all(axis=1)
    if not is_inside.any():
        raise InputError(
            f"position_lps {vertices[0].round(1).tolist()} lies outside the scan. It is in LPS millimetres."
        )
    return np.unique(points[is_inside].astype(int), axis=0)


def _select_labels(stroke_labels: np.ndarray, name: Label | str, has_t1ce: bool) -> tuple[Label, Label]:
    """Return the source and the target label of a stroke over `stroke_labels` with the label `name`."""
    key = (name.name if isinstance(name, Label) else str(name)).lower()
    core_labels = LABEL_SCHEMA.get_labels(Region.TC)
    if key == REMOVE:
        source_label = _find_most_frequent_label(stroke_labels, Label.BACKGROUND)
        return source_label, Label.ED if source_label in core_labels else Label.BACKGROUND
    if key not in LABELS_BY_NAME or (key == "wt" and has_t1ce):
        raise InputError(f"label must be 'background', 'NCR', 'ED', 'ET', 'cavity' or '{REMOVE}', not {name!r}.")
    target_label = LABELS_BY_NAME[key]
    if target_label in core_labels and not has_t1ce:
        target_label = WHOLE_TUMOUR_SEGMENT.label
    return _find_most_frequent_label(stroke_labels, target_label), target_label


def _find_most_frequent_label(labels: np.ndarray, fallback: Label) -> Label:
    """Return the most frequent of `labels` other than `fallback`, or `fallback` if there is no other."""
    others = labels[labels != fallback.value]
    return Label(int(np.bincount(others).argmax())) if others.size else fallback
