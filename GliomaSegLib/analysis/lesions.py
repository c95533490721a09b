"""The lesions of a result: each enhancing mass, and each region of non-enhancing disease."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.diameters import Diameters, LesionKind
from ..core.labels import Label, Region
from ..core.result import Result
from ..core.volumes import NOT_ASSESSABLE, RegionVolumes, compute_volumes_ml
from ..imaging.volume import Volume
from .lesion_masks import (
    MIN_MASS_ML,
    compute_mask_ml,
    find_crop_box,
    find_lesion_masks,
    get_mask_points,
    partition_mask,
)
from .lesion_measurer import LesionMeasurer, is_anchored
from .nodules import find_enclosed_voxels

BILATERAL_FRACTION = 0.2
"""A lesion with at least this fraction of its voxels in each hemisphere is bilateral."""
MAX_FOCAL_FRACTION = 0.02
"""A region without a measurable enhancing mass is non-enhancing disease if its masses, with what they enclose, fill
less than this fraction of it."""
MAX_FOCAL_CORE_FRACTION = 0.15
"""So is a region in which less than this fraction of the core enhances. In any other, the rest is taken for edema."""
MAX_ISLAND_FRACTION = 0.05
"""A non-enhancing lesion under this fraction of the enhancing ones with their edema is no default target."""
MAX_TARGET_COUNT = 3
MAX_MIXED_TARGET_COUNT = 2
"""Of each kind, if both have a measurable lesion."""
LESION_COLUMNS = (
    "side",
    *(f"{region}_ml" for region in Region),
    *("longest_mm", "perpendicular_mm", "product_mm2", "measurable"),
    *("kind", "plane", "measurability", "target", "diameters_by"),
)


@dataclass(frozen=True)
class Lesion:
    """An enhancing mass with the core and edema that are nearest to it, or a region of non-enhancing disease.

    Attributes:
        kind: The tissue that is measured. Without a T1ce it is always non-enhancing, and means the whole tumour.
        volumes_ml: The volumes in `mask`. Those of all lesions add up to the result's.
        side: "left", "right" or "both sides".
        centre_lps: The centroid of `measured_mask`.
        extent_mm: The left-right, anterior-posterior and superior-inferior size of `measured_mask`.
        diameters: None if the reader deleted them.
        mask: All voxels of the lesion, cropped.
        measured_mask: The enhancing tumour of the mass, or the whole tumour of the region, cropped.
        is_drawn: Whether the reader set `diameters`.
        is_target: Whether the lesion is a target, if this study is a follow-up's baseline.
    """

    kind: LesionKind
    volumes_ml: RegionVolumes
    side: str
    centre_lps: list[float]
    extent_mm: list[float]
    diameters: Diameters | None
    mask: Volume
    measured_mask: Volume
    is_drawn: bool = False
    is_target: bool = False

    @property
    def is_assessable(self) -> bool:
        """False without a T1ce, which is needed to tell which tissue RANO measures."""
        return self.volumes_ml[Region.ET] is not None

    @property
    def description(self) -> str:
        return self.kind.value if self.is_assessable else "whole tumour"

    @property
    def measurability(self) -> str:
        return describe_measurability(self.diameters, self.is_assessable)

    @property
    def size_text(self) -> str:
        if self.diameters is None:
            return ""
        return f"{self.diameters.size_text}, {self.diameters.plane}{', set by the reader' * self.is_drawn}"

    def to_row(self) -> dict[str, Any]:
        """Return the value of each of `LESION_COLUMNS`."""
        pair = self.diameters
        return {
            "side": self.side,
            **{f"{region}_ml": volume_ml for region, volume_ml in self.volumes_ml.items()},
            **serialize_lengths(pair),
            "measurable": bool(pair and pair.measurable) if self.is_assessable else None,
            "kind": self.description,
            "plane": pair.plane.value if pair else None,
            "measurability": self.measurability,
            "target": self.is_target,
            "diameters_by": "reader" if self.is_drawn or pair is None else "computed",
        }


def describe_measurability(diameters: Diameters | None, is_assessable: bool = True) -> str:
    """Return "measurable" or "not measurable" by RANO, or "not assessable"."""
    if not is_assessable:
        return NOT_ASSESSABLE
    return "measurable" if diameters and diameters.measurable else "not measurable"


def serialize_lengths(diameters: Diameters | None) -> dict[str, float | None]:
    names = ("longest_mm", "perpendicular_mm", "product_mm2")
    return {name: round(getattr(diameters, name), 1) if diameters else None for name in names}


def measure_lesions(result: Result) -> list[Lesion]:
    """Return the lesions of the current mask of `result`, largest first."""
    measurer = LesionMeasurer(result)
    lesions = [
        lesion
        for region in find_lesion_masks(result.labels, LesionKind.NON_ENHANCING)
        for lesion in _measure_region(region, measurer)
    ]
    lesions.sort(key=lambda lesion: compute_mask_ml(lesion.mask), reverse=True)
    if (anchors := result.record.target_lesions) is None:
        target_indices = _select_targets(lesions)
    else:
        target_indices = {
            index
            for index, lesion in enumerate(lesions)
            if lesion.diameters and is_anchored(anchors, lesion.measured_mask, lesion.kind)
        }
    return [replace(lesion, is_target=index in target_indices) for index, lesion in enumerate(lesions)]


def _select_targets(lesions: Sequence[Lesion]) -> set[int]:
    """Return the indices of the measurable `lesions` with the largest products: three, or two of each kind."""
    enhancing_ml = sum(compute_mask_ml(lesion.mask) for lesion in lesions if lesion.kind is LesionKind.ENHANCING)
    ranked = sorted(
        (-lesion.diameters.product_mm2, index, lesion.kind)
        for index, lesion in enumerate(lesions)
        if lesion.diameters and lesion.diameters.measurable
        if lesion.kind is LesionKind.ENHANCING or compute_mask_ml(lesion.mask) >= MAX_ISLAND_FRACTION * enhancing_ml
    )
    groups = [[index for _, index, pair_kind in ranked if pair_kind is kind] for kind in LesionKind]
    target_count = MAX_MIXED_TARGET_COUNT if all(groups) else MAX_TARGET_COUNT
    return {index for group in groups for index in group[:target_count]}


def sum_target_products(lesions: Sequence[Lesion]) -> float:
    """Return the sum of the targets' products in mm²."""
    return round(
        sum((lesion.diameters.product_mm2 for lesion in lesions if lesion.is_target and lesion.diameters), 0.0), 1
    )


def describe_side(points: np.ndarray, measurer: LesionMeasurer) -> str:
    left_fraction = np.mean((points - measurer.frame.centre_lps) @ measurer.frame.axes[:, 2] > 0)
    if left_fraction > 1 - BILATERAL_FRACTION:
        return "left"
    return "right" if left_fraction < BILATERAL_FRACTION else "both sides"


def is_non_enhancing(region: Volume, measurer: LesionMeasurer, masses: Sequence[Volume] | None = None) -> bool:
    """Return whether `region` of whole tumour is non-enhancing disease, and not the edema and core of its `masses`."""
    labels = _get_region_labels(region, measurer)
    masses = find_lesion_masks(labels, LesionKind.ENHANCING) if masses is None else masses
    enhancing_ml = sum(map(compute_mask_ml, masses))
    core_ml = enhancing_ml + np.count_nonzero(labels.array == Label.NCR.value) * region.grid.voxel_ml
    if measurer.find_drawn_diameters(region, LesionKind.NON_ENHANCING):
        return True
    if enhancing_ml < MAX_FOCAL_CORE_FRACTION * core_ml and not _encloses_core(labels):
        return True
    enclosed_ml = sum(np.count_nonzero(find_enclosed_voxels(mass.array)) for mass in masses) * region.grid.voxel_ml
    if enhancing_ml + enclosed_ml >= MAX_FOCAL_FRACTION * compute_mask_ml(region):
        return False
    pairs = (measurer.measure(mass, LesionKind.ENHANCING) for mass in masses)
    return all(pair is not None and not pair.measurable for pair in pairs)


def _get_region_labels(region: Volume, measurer: LesionMeasurer) -> Volume:
    return Volume(measurer.labels.array[find_crop_box(region, measurer.labels)] * region.array, region.grid)


def _measure_region(region: Volume, measurer: LesionMeasurer) -> Iterator[Lesion]:
    """Yield the lesions of one region of whole tumour."""
    masses = find_lesion_masks(_get_region_labels(region, measurer), LesionKind.ENHANCING)
    pairs = [measurer.measure(mass, LesionKind.ENHANCING) for mass in masses]
    is_own_lesion = is_non_enhancing(region, measurer, masses)
    owner_count = 0 if is_own_lesion else max(1, sum(compute_mask_ml(mass) >= MIN_MASS_ML for mass in masses))
    remainder = Volume(region.array.copy(), region.grid)
    for mass in masses[owner_count:]:
        remainder.array[find_crop_box(mass, region)] &= ~mass.array
    if is_own_lesion:
        pair = measurer.measure(region, LesionKind.NON_ENHANCING)
        yield _create_lesion(LesionKind.NON_ENHANCING, remainder, region, pair, measurer)
    territories = [] if is_own_lesion else partition_mask(remainder, masses[:owner_count])
    for territory, mass, pair in zip(territories + masses[owner_count:], masses, pairs, strict=True):
        yield _create_lesion(LesionKind.ENHANCING, territory, mass, pair, measurer)


def _encloses_core(labels: Volume) -> bool:
    """Return whether most of the non-enhancing core is inside enhancing tumour, as a cyst with a thin wall is."""
    is_enclosed = find_enclosed_voxels(labels.array == Label.ET.value)
    return bool(is_enclosed[labels.array == Label.NCR.value].mean() > 0.5)


def _create_lesion(
    kind: LesionKind, mask: Volume, measured_mask: Volume, diameters: Diameters | None, measurer: LesionMeasurer
) -> Lesion:
    labels = _get_region_labels(mask, measurer).array
    points, axes = get_mask_points(measured_mask), measurer.frame.axes
    # The outermost voxel centres lie about half a voxel inside the border where a face is flat, and less elsewhere.
    voxel_extent = np.linalg.norm(axes.T @ mask.grid.affine[:3, :3], axis=1)
    extent = np.ptp(axes.T @ points.T, axis=1) + voxel_extent / 2
    return Lesion(
        kind=kind,
        volumes_ml=compute_volumes_ml(labels, mask.grid.voxel_ml, measurer.record.has_t1ce),
        side=describe_side(points, measurer),
        centre_lps=points.mean(axis=0).tolist(),
        extent_mm=np.maximum(extent, voxel_extent)[::-1].round(1).tolist(),
        diameters=diameters,
        mask=mask,
        measured_mask=measured_mask,
        is_drawn=measurer.find_drawn_diameters(measured_mask, kind) is not None,
    )
