"""The model-labelled location of lesions: side, brain regions, midline and ventricles. It is computed on demand."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core.brain_regions import DEEP_REGIONS, BrainRegion
from ..core.diameters import LesionKind
from ..core.labels import LABEL_SCHEMA, Region
from ..core.result import Result
from ..core.volumes import NOT_ASSESSABLE
from ..imaging.bounding_box import find_bounding_box
from ..imaging.head_frame import find_midsagittal_plane
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..models.config import ModelConfig
from ..models.devices import get_backend
from .anatomy import Anatomy, MidlineShift, estimate_anatomy, is_whole_brain
from .lesions import BILATERAL_FRACTION, Lesion
from .ventricles import find_ventricles, is_touching_ventricle

LOCATION_COLUMNS = ("side", "main_lobe", "regions", "crosses_midline", "touches_ventricle")
BOTH_SIDES = "both sides"
MIN_REGION_FRACTION = 0.05
MIN_DEEP_REGION_ML = 1.0
"""A region is listed if it holds that fraction of the lesion or, if it is one of `DEEP_REGIONS`, this volume. The
cerebellum and the brainstem are not, since a temporal tumour seems to reach that far across their blurred border."""
MIDLINE_TOLERANCE_MM = 3
MIN_CROSSING_ML = 0.3
MIN_CROSSING_FRACTION = 0.1
"""A lesion crosses the midline if that volume or this fraction lies beyond the tolerance on each side."""
MIN_REPORTED_SHIFT_MM = 3
MAX_POINT_COUNT = 20_000

_ANATOMY_CACHE: WeakKeyDictionary[Volume, Anatomy | None] = WeakKeyDictionary()
"""Keyed by the layer `brain`, which the edited copies of a result share."""


@dataclass(frozen=True)
class LesionLocation:
    """The location of an enhancing mass with its necrosis but without its edema, or of non-enhancing disease.

    Attributes:
        side: "left", "right" or "both sides" of the displaced midline.
        region_fractions: The fraction of the lesion in each region, largest first, without negligible ones. Empty if
            the scans cover only a part of the brain.
        crosses_midline: None if not assessable.
        touches_ventricle: Whether the lesion touches a lateral ventricle. None if not assessable.
        left_fraction: The fraction of the lesion in the left hemisphere. None if not assessable.
    """

    side: str
    region_fractions: dict[BrainRegion, float] = field(default_factory=dict)
    crosses_midline: bool | None = None
    touches_ventricle: bool | None = None
    left_fraction: float | None = None

    @property
    def is_bilateral(self) -> bool:
        return self.side == BOTH_SIDES

    @property
    def side_text(self) -> str:
        """`side` and, for a bilateral lesion, the side that holds clearly more of it."""
        if not self.is_bilateral or self.left_fraction is None or abs(self.left_fraction - 0.5) < 0.1:
            return self.side
        return f"{self.side}, mainly {'left' if self.left_fraction > 0.5 else 'right'}"

    @property
    def main_lobe(self) -> BrainRegion | None:
        """The lobe or deep structure that holds most of the lesion."""
        return next(iter(self.region_fractions), None)

    @property
    def short_text(self) -> str:
        if self.main_lobe is None:
            return self.side
        return f"{self.main_lobe}, {self.side}" if self.is_bilateral else f"{self.side} {self.main_lobe}"

    @property
    def regions_text(self) -> str:
        return ", ".join(f"{region} {fraction:.0%}" for region, fraction in self.region_fractions.items())

    def to_row(self) -> dict[str, Any]:
        """Return the value of each of `LOCATION_COLUMNS`."""
        main_lobe = self.main_lobe and self.main_lobe.value
        values = (self.side, main_lobe, self.regions_text or None, self.crosses_midline, self.touches_ventricle)
        return dict(zip(LOCATION_COLUMNS, values, strict=True))


@dataclass(frozen=True)
class Location:
    """The model-labelled location of a result's tumour.

    Attributes:
        lesions: One entry for each lesion, in the same order.
        whole_tumour: The location of all tumour and edema, or None if there is none.
        midline_shift: None if the scans cover only a part of the brain.
    """

    lesions: list[LesionLocation]
    whole_tumour: LesionLocation | None
    midline_shift: MidlineShift | None

    @property
    def midline_shift_mm(self) -> float | None:
        return round(abs(self.midline_shift.leftward_mm), 1) if self.midline_shift else None

    @property
    def midline_shift_direction(self) -> str | None:
        """The side toward which the midline is displaced, or None below `MIN_REPORTED_SHIFT_MM`."""
        if not self.midline_shift or (self.midline_shift_mm or 0) < MIN_REPORTED_SHIFT_MM:
            return None
        return "left" if self.midline_shift.leftward_mm > 0 else "right"

    @property
    def midline_shift_text(self) -> str:
        if direction := self.midline_shift_direction:
            return f"{self.midline_shift_mm:.0f} mm to the {direction}"
        return f"under {MIN_REPORTED_SHIFT_MM} mm" if self.midline_shift else NOT_ASSESSABLE

    def to_row(self) -> dict[str, Any]:
        """Return `LOCATION_COLUMNS` of the whole tumour, and the midline shift."""
        row = self.whole_tumour.to_row() if self.whole_tumour else dict.fromkeys(LOCATION_COLUMNS)
        return row | {
            "midline_shift_mm": self.midline_shift_mm,
            "midline_shift_direction": self.midline_shift_direction,
        }


def locate_lesions(result: Result, lesions: Sequence[Lesion]) -> Location:
    """Return the location of `lesions`, which are those of `result`."""
    if (anatomy := get_anatomy(result)) is None:
        return locate_sides(result, lesions)
    if (tumour := _crop_tumour(result)) is None:
        return Location([], None, anatomy.midline_shift)
    ventricles = find_ventricles(result, tumour, anatomy.grid, get_backend(ModelConfig.open()))
    locations = [locate_mask(get_mass_mask(lesion, result.labels), anatomy, ventricles) for lesion in lesions]
    return Location(locations, locate_mask(tumour, anatomy, ventricles), anatomy.midline_shift)


def locate_sides(result: Result, lesions: Sequence[Lesion]) -> Location:
    """Return only the sides of `lesions` and of the whole tumour, by the brain's plane of symmetry."""
    if (tumour := _crop_tumour(result)) is None:
        return Location([], None, None)
    side = _describe_side(_compute_plane_distances(result, _sample_points(tumour)))
    return Location([LesionLocation(lesion.side) for lesion in lesions], LesionLocation(side), None)


def describe_position(result: Result, position_lps: Sequence[float]) -> str:
    """Return the side and the brain region of a point, as in "left frontal lobe"."""
    points = np.array([position_lps], float)
    if (anatomy := get_anatomy(result)) is None:
        return _describe_side(_compute_plane_distances(result, points))
    region = list(BrainRegion)[anatomy.find_regions(points)[0]]
    return LesionLocation(_describe_side(anatomy.compute_midline_distances(points)), {region: 1.0}).short_text


def get_anatomy(result: Result) -> Anatomy | None:
    """Return the cached anatomy of `result`, or None if its scans cover only a part of the brain."""
    brain = result.layers["brain"]
    if brain not in _ANATOMY_CACHE:
        _ANATOMY_CACHE[brain] = (
            estimate_anatomy(result.layers, get_backend(ModelConfig.open())) if is_whole_brain(brain) else None
        )
    return _ANATOMY_CACHE[brain]


def get_mass_mask(lesion: Lesion, labels: Volume) -> Volume:
    """Return the tissue whose location is described: the core of an enhancing lesion, and all of any other."""
    if lesion.kind is not LesionKind.ENHANCING:
        return lesion.measured_mask
    is_core = LABEL_SCHEMA.compute_mask(resample_volume(labels, lesion.mask.grid), Region.TC)
    return Volume(is_core & lesion.mask.array, lesion.mask.grid)


def locate_mask(mask: Volume, anatomy: Anatomy, ventricles: Volume | None) -> LesionLocation:
    """Return the location of the nonempty `mask`."""
    points, volume_ml = _sample_points(mask), np.count_nonzero(mask.array) * mask.grid.voxel_ml
    counts = np.bincount(anatomy.find_regions(points), minlength=len(BrainRegion))
    ranked = sorted(zip(BrainRegion, (counts / len(points)).tolist(), strict=True), key=lambda entry: -entry[1])
    distances = anatomy.compute_midline_distances(points)
    crossing_fraction = float(min(np.mean(sign * distances > MIDLINE_TOLERANCE_MM) for sign in (-1, 1)))
    return LesionLocation(
        side=_describe_side(distances),
        region_fractions={
            region: round(fraction, 3)
            for region, fraction in ranked
            if fraction >= MIN_REGION_FRACTION
            or (region in DEEP_REGIONS and fraction * volume_ml >= MIN_DEEP_REGION_ML)
        },
        crosses_midline=bool(crossing_fraction >= min(MIN_CROSSING_FRACTION, MIN_CROSSING_ML / volume_ml)),
        touches_ventricle=is_touching_ventricle(mask, ventricles) if ventricles else None,
        left_fraction=round(float(np.mean(distances > 0)), 3),
    )


def _crop_tumour(result: Result) -> Volume | None:
    is_tumour = LABEL_SCHEMA.compute_mask(result.labels.array, Region.WT)
    box = find_bounding_box(is_tumour)
    return Volume(is_tumour, result.labels.grid).crop(box) if box else None


def _sample_points(mask: Volume) -> np.ndarray:
    """Return the LPS coordinates of at most `MAX_POINT_COUNT` evenly spread voxels of `mask`."""
    indices = np.flatnonzero(mask.array)
    indices = indices[:: len(indices) // MAX_POINT_COUNT + 1]
    return mask.grid.index_to_lps(np.column_stack(np.unravel_index(indices, mask.grid.shape)))


def _compute_plane_distances(result: Result, points_lps: np.ndarray) -> np.ndarray:
    centre, left_normal = find_midsagittal_plane(result.layers["brain"])
    return (points_lps - centre) @ left_normal


def _describe_side(leftward_distances: np.ndarray) -> str:
    left_fraction = np.mean(leftward_distances > 0)
    if left_fraction > 1 - BILATERAL_FRACTION:
        return "left"
    return "right" if left_fraction < BILATERAL_FRACTION else BOTH_SIDES
