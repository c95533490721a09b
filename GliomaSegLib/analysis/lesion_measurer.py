"""The diameters of one lesion of a result: computed, or as the reader drew or deleted them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..core.diameters import Diameters, LesionAnchor, LesionKind, Plane
from ..core.result import Result
from ..core.sequences import select_sequence
from ..imaging.head_frame import HeadFrame, compute_head_frame
from ..imaging.volume import Volume
from .diameters import ChordPair, find_chord_pair
from .lesion_masks import compute_mask_ml, get_mask_points, is_near_mask
from .lesion_shape import LesionShape, compute_shape_field
from .nodules import NoduleShape, compute_ring_weight

MAX_REFORMAT_SPACING_MM = 2.05
"""A mask with thicker slices is measured in its acquired plane only."""
END_TOLERANCE_MM = 2
STALE_VOLUME_RATIO = 1.25
"""A drawn pair is dropped once an edit has changed its lesion's volume by this factor."""


class LesionMeasurer:
    """Measures lesion masks, which must be crops of `result.labels`."""

    def __init__(self, result: Result) -> None:
        self.labels, self.record, self._brain = result.labels, result.record, result.layers["brain"]

    @cached_property
    def frame(self) -> HeadFrame:
        return compute_head_frame(self._brain)

    @cached_property
    def planes(self) -> tuple[np.ndarray, tuple[Plane, ...]]:
        """The normals of the axial, coronal and sagittal planes as columns, and the planes that may be measured."""
        grid = self.labels.grid
        if grid.spacing.max() <= MAX_REFORMAT_SPACING_MM or grid.spacing.max() < 1.2 * grid.spacing.min():
            return self.frame.axes, tuple(Plane)
        first, second = np.delete(grid.affine[:3, :3], grid.spacing.argmax(), axis=1).T
        normal = np.cross(first, second)
        plane = self.identify_plane(normal)
        basis = np.linalg.qr(np.column_stack([normal, first, second]))[0]
        return np.roll(basis, plane.axis, axis=1), (plane,)

    def identify_plane(self, normal_lps: np.ndarray) -> Plane:
        """Return the head's plane that is nearest to the one with `normal_lps`."""
        return list(Plane)[int(np.abs(normal_lps @ self.frame.axes).argmax())]

    def measure(
        self, mask: Volume, kind: LesionKind, planes: tuple[np.ndarray, Sequence[Plane]] | None = None
    ) -> Diameters | None:
        """Return the reader's pair for `mask`, None if the reader deleted its pair, and else the computed pair.

        `planes` replaces `self.planes`.
        """
        if drawn := self.find_drawn_diameters(mask, kind):
            return drawn
        if is_anchored(self.record.unmeasured_lesions, mask, kind):
            return None
        ring_weight = compute_ring_weight(mask, self.labels) if kind is LesionKind.ENHANCING else 0
        pair, nodule_mm = _compute_pair(mask, ring_weight, *(planes or self.planes))
        return replace(self.create_diameters(pair.ends, mask, kind, pair.plane), nodule_mm=nodule_mm)

    def create_diameters(self, ends: np.ndarray, mask: Volume, kind: LesionKind, plane: Plane) -> Diameters:
        """Return the pair with the LPS end points `ends`, of shape (2, 2, 3), as a measurement of `mask`."""
        longest, perpendicular = np.round(ends, 2).tolist()
        spacing = mask.grid.spacing
        sequence = select_sequence((*kind.sequence_preference, *self.record.sequences), self.record.sequences)
        slice_axis = int(spacing.argmax())
        if spacing.max() < 1.01 * spacing.min():  # any axis can be the slice direction
            projections = self.frame.axes[:, plane.axis] @ mask.grid.affine[:3, :3]
            slice_axis = int(np.abs(projections).argmax())
        return Diameters(
            longest_lps=longest,
            perpendicular_lps=perpendicular,
            slice_count=int(np.moveaxis(mask.array, slice_axis, 0).any(axis=(1, 2)).sum()),
            slice_spacing_mm=round(self.record.get_slice_distance_mm(sequence) or float(spacing.max()), 3),
            plane=plane,
            kind=kind,
            lesion_volume_ml=round(compute_mask_ml(mask), 3),
        )

    def find_drawn_diameters(self, mask: Volume, kind: LesionKind) -> Diameters | None:
        """Return the last pair that the reader drew on `mask`, unless the mask has changed under it."""
        for pair in reversed(self.record.drawn_diameters):
            if pair.kind is kind and _is_current(pair, mask) and is_drawn_on_mask(pair, mask):
                ends = np.array([pair.longest_lps, pair.perpendicular_lps])
                current = self.create_diameters(ends, mask, kind, pair.plane)
                return replace(pair, slice_count=current.slice_count, slice_spacing_mm=current.slice_spacing_mm)
        return None


def is_drawn_on_mask(pair: Diameters, mask: Volume) -> bool:
    """Return whether a third of the longest diameter lies in `mask`, or both of its ends do, as across a ring."""
    start, end = pair.longest_lps
    if mask.sample_nearest(np.linspace(start, end, 9)).sum() >= 3:
        return True
    return all(is_near_mask(point, mask, END_TOLERANCE_MM) for point in (start, end))


def create_anchor(mask: Volume, kind: LesionKind) -> LesionAnchor:
    """Return an anchor at the voxel of `mask` that is nearest to its centroid."""
    points = get_mask_points(mask)
    return LesionAnchor(kind, points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()].round(2).tolist())


def is_anchored(anchors: Sequence[LesionAnchor], mask: Volume, kind: LesionKind) -> bool:
    """Return whether one of `anchors` identifies the lesion `mask`."""
    return any(anchor.kind is kind and is_near_mask(anchor.position_lps, mask, 1.5) for anchor in anchors)


def _compute_pair(
    mask: Volume, ring_weight: float, axes: np.ndarray, planes: Sequence[Plane]
) -> tuple[ChordPair, float | None]:
    """Return the chords of `mask`, and `Diameters.nodule_mm`.

    The product is the geometric mean of those of a ring and of a solid mass, weighted by `ring_weight`.
    """
    if ring_weight == 0:
        return find_chord_pair(LesionShape(compute_shape_field(mask)), axes, planes), None
    ring = NoduleShape.from_mask(mask)
    pair = find_chord_pair(ring, axes, planes)
    pair = pair.scale_product(max(1, ring.sphere_diameter_mm**2 / pair.product_mm2))
    if ring_weight < 1:
        solid_pair, _ = _compute_pair(mask, 0, axes, planes)
        pair = solid_pair.scale_product(min(1, pair.product_mm2 / solid_pair.product_mm2) ** ring_weight)
    return pair, round(ring.sphere_diameter_mm, 1) if ring_weight >= 0.5 else None


def _is_current(pair: Diameters, mask: Volume) -> bool:
    volume_ml = compute_mask_ml(mask)
    return 1 / STALE_VOLUME_RATIO < (pair.lesion_volume_ml or volume_ml) / volume_ml < STALE_VOLUME_RATIO
