"""The bidimensional diameters of a lesion, and RANO's measurability criterion."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from .labels import Region
from .sequences import FLUID_PREFERENCE, REFERENCE_PREFERENCE, SequenceName

MIN_MEASURABLE_MM = 10


class LesionKind(StrEnum):
    """The tissue that a pair of diameters measures. The values are stored."""

    ENHANCING = "enhancing"
    NON_ENHANCING = "non-enhancing"

    @property
    def region(self) -> Region:
        return Region.ET if self is LesionKind.ENHANCING else Region.WT

    @property
    def sequence_preference(self) -> tuple[SequenceName, ...]:
        """The sequences that show this tissue, best first."""
        return REFERENCE_PREFERENCE if self is LesionKind.ENHANCING else (*FLUID_PREFERENCE, SequenceName.T1CE)


class Plane(StrEnum):
    """In the order of the canonical axes to which the planes are normal. The values are stored."""

    AXIAL = "axial"
    CORONAL = "coronal"
    SAGITTAL = "sagittal"

    @property
    def axis(self) -> int:
        return list(Plane).index(self)


@dataclass(frozen=True)
class LesionAnchor:
    """Identifies a lesion across edits of the mask, which renumber lesions."""

    kind: LesionKind
    position_lps: list[float]


@dataclass(frozen=True)
class Diameters:
    longest_lps: list[list[float]]
    perpendicular_lps: list[list[float]]
    slice_count: int
    """The number of acquired slices that contain the lesion."""
    slice_spacing_mm: float
    """The distance between acquired slices."""
    plane: Plane = Plane.AXIAL
    kind: LesionKind = LesionKind.ENHANCING
    lesion_volume_ml: float | None = None
    """The volume of the measured tissue when the pair was set, by which a stale pair is detected."""
    nodule_mm: float | None = None
    """The diameter of the largest sphere in a ring. None for a solid lesion, and for a pair that the reader set."""

    @property
    def is_thin_wall(self) -> bool:
        return self.nodule_mm is not None and self.nodule_mm < MIN_MEASURABLE_MM

    @property
    def longest_mm(self) -> float:
        return math.dist(*self.longest_lps)

    @property
    def perpendicular_mm(self) -> float:
        return math.dist(*self.perpendicular_lps)

    @property
    def product_mm2(self) -> float:
        return self.longest_mm * self.perpendicular_mm

    @property
    def centre_lps(self) -> np.ndarray:
        return np.mean([*self.longest_lps, *self.perpendicular_lps], axis=0)

    @property
    def normal_lps(self) -> np.ndarray:
        """The unit normal of the plane that fits the four end points best. Its sign is arbitrary."""
        return np.linalg.svd(np.array([*self.longest_lps, *self.perpendicular_lps]) - self.centre_lps)[2][2]

    @property
    def measurable(self) -> bool:
        """Whether both diameters reach 10 mm and twice the slice spacing, on two or more slices, in no thin wall."""
        min_diameter_mm = round(max(MIN_MEASURABLE_MM, 2 * self.slice_spacing_mm), 1)
        is_large_enough = round(min(self.longest_mm, self.perpendicular_mm), 1) >= min_diameter_mm
        return is_large_enough and self.slice_count >= 2 and not self.is_thin_wall

    @property
    def size_text(self) -> str:
        """The diameters in whole mm, or with a decimal where rounding up would suggest a measurable lesion."""
        lengths = sorted((self.longest_mm, self.perpendicular_mm), reverse=True)
        decimal_count = 0 if self.measurable else 1
        text = " \N{MULTIPLICATION SIGN} ".join(f"{length:.{decimal_count}f}" for length in lengths) + " mm"
        return text + f" (no {MIN_MEASURABLE_MM} mm nodule)" * self.is_thin_wall
