"""The figures of a report: all sequences, each lesion, and the midline shift."""

import io

import numpy as np
from PIL.Image import Image

from ..analysis.anatomy import MidlineShift
from ..analysis.lesions import Lesion
from ..core.diameters import Plane
from ..core.labels import LABEL_SCHEMA
from ..core.result import Result
from ..core.sequences import ANATOMY_PREFERENCE, select_sequence
from ..imaging.bounding_box import find_bounding_box
from ..imaging.grid import Grid
from .slice_renderer import KeyEntry, Line, SliceRenderer, compose_figure

DIAMETERS = KeyEntry("Diameters", (0, 230, 255))
DETAIL_FRAME = KeyEntry("This lesion", (255, 255, 255))
IDEAL_MIDLINE = KeyEntry("Ideal midline", (255, 255, 255))
SHIFT = KeyEntry("Shift", (255, 80, 255))
MIN_DETAIL_SIZE_MM = 40
DETAIL_SIZE_FACTOR = 1.6


def render_overview(result: Result) -> bytes:
    """Return `create_overview_figure` of `result` as a PNG."""
    buffer = io.BytesIO()
    create_overview_figure(SliceRenderer(result)).save(buffer, "png")
    return buffer.getvalue()


def create_overview_figure(renderer: SliceRenderer) -> Image:
    """Return every sequence in the axial slice with the largest sum of WT, TC and ET areas."""
    labels, point = renderer.result.labels, renderer.frame.centre_lps
    if box := find_bounding_box(labels.array):
        labels = labels.crop(box)
        points = labels.grid.index_to_lps(np.argwhere(LABEL_SCHEMA.compute_masks(labels.array))[:, 1:])
        point = _find_key_point(points, renderer.frame.axes) if len(points) else point
    grid = renderer.create_head_grid(point, Plane.AXIAL.axis)
    images = [renderer.render_slice(sequence, grid) for sequence in renderer.result.record.sequences]
    return compose_figure(images, renderer.key_entries)


def create_lesion_figure(renderer: SliceRenderer, lesion: Lesion) -> Image:
    """Return a magnified view of `lesion` in the plane of its diameters, and the head's three planes through it."""
    sequence = select_sequence(lesion.kind.sequence_preference, renderer.result.record.sequences)
    mask, axes = lesion.measured_mask, renderer.frame.axes
    points = mask.grid.index_to_lps(np.argwhere(mask.array))
    key_point = _find_key_point(points, axes)
    point, normal, plane, lines = key_point, axes[:, 0], Plane.AXIAL, []
    if pair := lesion.diameters:
        point, normal, plane = pair.centre_lps, pair.normal_lps, pair.plane
        lines = [Line(ends, DIAMETERS.colour) for ends in (pair.longest_lps, pair.perpendicular_lps)]
    head_points = points @ axes
    centre = axes @ (head_points.min(axis=0) + head_points.max(axis=0)) / 2
    size_mm = max(MIN_DETAIL_SIZE_MM, DETAIL_SIZE_FACTOR * max(lesion.extent_mm))
    detail_grid = renderer.create_grid(centre + ((point - centre) @ normal) * normal, normal, size_mm)
    images = [renderer.render_slice(sequence, detail_grid, caption=f"{plane}, magnified", lines=lines)]
    for plane in Plane:
        grid = renderer.create_head_grid(key_point, plane.axis)
        images.append(renderer.render_slice(sequence, grid, caption=plane, lines=_create_corner_marks(grid, points)))
    return compose_figure(images, [*renderer.key_entries, *([DIAMETERS] if lines else []), DETAIL_FRAME])


def create_midline_figure(renderer: SliceRenderer, shift: MidlineShift) -> Image:
    """Return the axial slice in which `shift` was measured, whole and magnified."""
    sequence = select_sequence(ANATOMY_PREFERENCE, renderer.result.record.sequences)
    superior, _, left = renderer.frame.axes.T
    lines = [
        Line(shift.falx_lps, IDEAL_MIDLINE.colour),
        Line(np.array([shift.position_lps, shift.position_lps - shift.leftward_mm * left]), SHIFT.colour),
    ]
    grids = {
        "axial": renderer.create_head_grid(shift.position_lps, Plane.AXIAL.axis),
        "axial, magnified": renderer.create_grid(shift.position_lps, superior, 80),
    }
    images = [renderer.render_slice(sequence, grid, caption=caption, lines=lines) for caption, grid in grids.items()]
    return compose_figure(images, [IDEAL_MIDLINE, SHIFT, *renderer.key_entries])


def _find_key_point(points_lps: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return the intersection of the three slices along `axes` that hold the most of `points_lps`."""
    coordinates = []
    for positions in (points_lps @ axes).T:
        # The window is wider than a thick slice's distance, so that the count does not alias.
        positions = np.sort(positions)
        candidates = positions[:: len(positions) // 200 + 1]
        counts = positions.searchsorted(candidates + 3) - positions.searchsorted(candidates - 3)
        best_candidates = candidates[counts == counts.max()]
        coordinates.append(best_candidates[len(best_candidates) // 2])
    return axes @ coordinates


def _create_corner_marks(grid: Grid, points_lps: np.ndarray) -> list[Line]:
    """Return the corners of a frame around the projection of `points_lps` onto the one-slice `grid`."""
    indices = grid.lps_to_index(points_lps)
    (_, top, left), (_, bottom, right) = indices.min(axis=0) - 10, indices.max(axis=0) + 10
    corners = [
        [(0, row + 8 * row_sign, column), (0, row, column), (0, row, column + 8 * column_sign)]
        for row, row_sign in ((top, 1), (bottom, -1))
        for column, column_sign in ((left, 1), (right, -1))
    ]
    return [Line(grid.index_to_lps(np.array(corner)), DETAIL_FRAME.colour) for corner in corners]
