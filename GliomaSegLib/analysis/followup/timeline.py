"""The result of a follow-up, and its JSON and table forms."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from ...core.diameters import Diameters, LesionKind
from ...core.display_text import INTENDED_USE
from ...core.labels import Region
from ...core.result import Result
from ...core.volumes import RegionVolumes
from ..lesions import describe_measurability, serialize_lengths
from .changes import Change, Threshold

FOLLOWUP_FORMAT_VERSION = 1
SUM_OF_PRODUCTS = "sum_of_products"
LIMITS_TEXT = (
    "The networks have seen no scan after treatment: these figures are as good as the review of each mask. "
    "A threshold is no response category, which also needs the steroid dose, the clinical status and confirmation."
)


class LesionRole(StrEnum):
    """The values are stored."""

    TARGET = "target"
    NON_TARGET = "non-target"
    NEW = "new"
    """Absent at the baseline."""


@dataclass(frozen=True)
class LesionState:
    """One lesion at one visit.

    Attributes:
        number: The same at every visit. Those of the baseline are the numbers in its report.
        kind: The tissue that is measured.
        role: Target, non-target, or new since the baseline.
        side: Where it was first seen.
        is_new: Whether no comparable earlier visit shows it.
        has_t1ce: Whether the visit has one. Without it, measurability is not assessable.
        is_in_sum: Whether it counts in the sum of products: a target, or a new lesion once it is measurable.
        is_drawn: Whether the reader set its diameters.
        volume_ml: Of its enhancing tumour, or of its whole tumour if it is non-enhancing. 0 if it has disappeared.
        pairs: The diameters of each of its parts, largest first, in the visit's LPS. None if the reader deleted one.
        merged_with: The numbers of the lesions with which it is now one mass. They share `pairs` and `volume_ml`.
    """

    number: int
    kind: LesionKind
    role: LesionRole
    side: str
    is_new: bool
    has_t1ce: bool
    is_in_sum: bool
    is_drawn: bool
    volume_ml: float
    pairs: list[Diameters] | None
    merged_with: list[int]

    @property
    def diameters(self) -> Diameters | None:
        return self.pairs[0] if self.pairs else None

    @property
    def product_mm2(self) -> float | None:
        return None if self.pairs is None else round(sum((pair.product_mm2 for pair in self.pairs), 0.0), 1)

    @property
    def measurable(self) -> bool:
        return any(pair.measurable for pair in self.pairs or ())

    @property
    def size_text(self) -> str:
        if not self.pairs:
            return "not measured" if self.pairs is None else "not seen"
        remarks = ["new"] * self.is_new + [f"{len(self.pairs)} parts"] * (len(self.pairs) > 1)
        remarks += [f"merged with {', '.join(map(str, self.merged_with))}"] * bool(self.merged_with)
        return ", ".join([self.pairs[0].size_text, *remarks])

    def to_json(self) -> dict[str, Any]:
        return {
            "lesion": self.number,
            "kind": self.kind.value,
            "role": self.role.value,
            "side": self.side,
            "new": self.is_new,
            "in_sum": self.is_in_sum,
            "volume_ml": self.volume_ml,
            **serialize_lengths(self.diameters),
            "product_mm2": self.product_mm2,
            "plane": self.diameters and self.diameters.plane.value,
            "measurability": describe_measurability(self.diameters, self.has_t1ce),
            "part_count": None if self.pairs is None else len(self.pairs),
            "merged_with": self.merged_with,
        }


@dataclass(frozen=True)
class Timepoint:
    """One visit of a follow-up.

    Attributes:
        number: From 1, which is the baseline.
        day: The days since the first dated visit, or None without a date.
        changes: By quantity: "sum_of_products", each region ("WT", "TC", "ET", "ED", "NCR"), and for the lesions in the
            sum "enhancing_products", "enhancing_volume", "non-enhancing_products" and "non-enhancing_volume".
        lesions: Every lesion seen up to this visit, unless its tissue is not assessable here.
        new_lesion_count: The lesions first seen here, measurable or not. None if no earlier visit is comparable.
        thresholds: The imaging thresholds that are met.
        notes: What limits the comparison, and what to do about it.
        result: The visit's segmentation.
        to_baseline: The rigid 4x4 transform from the visit's LPS coordinates to the baseline's.
        sum_of_products_mm2: Of the targets and of the new measurable lesions. None if one of them is not assessable.
        volumes_ml: The volumes of the whole mask.
    """

    number: int
    day: int | None
    changes: dict[str, Change]
    lesions: list[LesionState]
    new_lesion_count: int | None
    thresholds: list[Threshold]
    notes: list[str]
    result: Result = field(repr=False)
    to_baseline: np.ndarray = field(repr=False)

    @property
    def sum_of_products_mm2(self) -> float | None:
        return self.changes[SUM_OF_PRODUCTS].value

    @property
    def volumes_ml(self) -> RegionVolumes:
        return {region.value: self.changes[region].value for region in Region}

    def to_json(self) -> dict[str, Any]:
        """Return the visit as `followup.json` stores it."""
        return {
            **self._create_summary(),
            "volumes_ml": self.volumes_ml,
            "thresholds_met": [
                {"criterion": met.criterion.value, "kind": met.kind.value, "text": met.text} for met in self.thresholds
            ],
            "changes": {str(quantity): asdict(change) for quantity, change in self.changes.items()},
            "lesions": [lesion.to_json() for lesion in self.lesions],
            "sequences": [str(sequence) for sequence in self.result.record.sequences],
            "model": self.result.record.provenance.model_version,
            "notes": self.notes,
        }

    def to_row(self) -> dict[str, Any]:
        """Return the visit as a row of `followup.csv`."""
        row = self._create_summary() | {"thresholds_met": "; ".join(met.text for met in self.thresholds)}
        for region in Region:
            change = self.changes[region]
            row[f"{region}_ml"] = change.value
            row[f"{region}_from_baseline_percent"] = change.from_baseline_percent
            row[f"{region}_from_nadir_percent"] = change.from_nadir_percent
            row[f"{region}_ml_per_month"] = change.per_month
        return row | {"notes": " ".join(self.notes)}

    def _create_summary(self) -> dict[str, Any]:
        return {
            "visit": self.number,
            "day": self.day,
            "sum_of_products_mm2": self.sum_of_products_mm2,
            "change_from_baseline_percent": self.changes[SUM_OF_PRODUCTS].from_baseline_percent,
            "change_from_nadir_percent": self.changes[SUM_OF_PRODUCTS].from_nadir_percent,
            "new_lesion_count": self.new_lesion_count,
        }


@dataclass(frozen=True)
class FollowUp:
    """The measurements of one patient's visits. They hold no date, name or path.

    Attributes:
        timepoints: The visits in order.
        notes: The notes of all visits.
        kinds: The kinds of disease that have a lesion in the sum of products at any visit.
    """

    timepoints: list[Timepoint]

    @property
    def notes(self) -> list[str]:
        return [note for timepoint in self.timepoints for note in timepoint.notes]

    @property
    def kinds(self) -> list[LesionKind]:
        kinds = {lesion.kind for timepoint in self.timepoints for lesion in timepoint.lesions if lesion.is_in_sum}
        return [kind for kind in LesionKind if kind in kinds]

    def to_json(self) -> dict[str, Any]:
        """Return the content of `followup.json`."""
        return {
            "format_version": FOLLOWUP_FORMAT_VERSION,
            "intended_use": INTENDED_USE,
            "limits": LIMITS_TEXT,
            "timepoints": [timepoint.to_json() for timepoint in self.timepoints],
        }
