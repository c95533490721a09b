"""The change of a quantity from the baseline, the nadir and the previous visit, and the thresholds that it meets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from ...core.diameters import LesionKind

DAYS_PER_MONTH = 365.25 / 12


@dataclass(frozen=True)
class Change:
    """A quantity at one visit. A field is None if it is not assessable, or no earlier visit is comparable.

    Attributes:
        value: In mL or mm².
        from_baseline: The difference from the first visit.
        from_baseline_percent: None also if the baseline is 0.
        nadir: The smallest value at the comparable earlier visits.
        nadir_visit: The number, from 1, of the last visit with that value.
        from_nadir_percent: None also if the nadir is 0.
        previous_visit: The number of the last comparable visit.
        per_month: The rate of change since that visit, if both have a date.
        doubling_days: The doubling time over that interval; negative for a halving time.
    """

    value: float | None
    from_baseline: float | None = None
    from_baseline_percent: float | None = None
    nadir: float | None = None
    nadir_visit: int | None = None
    from_nadir_percent: float | None = None
    previous_visit: int | None = None
    per_month: float | None = None
    doubling_days: float | None = None


def compute_change(values: Sequence[float | None], days: Sequence[int | None], comparable: Sequence[int]) -> Change:
    """Return the change of the last of `values` from those at the ascending indices `comparable`."""
    value, day = values[-1], days[len(values) - 1]
    earlier = {index: other for index in comparable if (other := values[index]) is not None}
    if value is None or not earlier:
        return Change(value)
    nadir_index, previous_index = min(reversed(earlier), key=earlier.__getitem__), max(earlier)
    previous, previous_day = earlier[previous_index], days[previous_index]
    interval = None if day is None or previous_day is None else day - previous_day
    doubling_count = math.log2(value / previous) if value and previous else 0
    return Change(
        value=value,
        from_baseline=round(value - earlier[0], 3) if 0 in earlier else None,
        from_baseline_percent=compute_percent_change(earlier.get(0), value),
        nadir=earlier[nadir_index],
        nadir_visit=nadir_index + 1,
        from_nadir_percent=compute_percent_change(earlier[nadir_index], value),
        previous_visit=previous_index + 1,
        per_month=round((value - previous) / interval * DAYS_PER_MONTH, 3) if interval else None,
        doubling_days=round(interval / doubling_count, 1) if interval and doubling_count else None,
    )


def compute_percent_change(reference: float | None, value: float) -> float | None:
    return round(100 * (value / reference - 1), 1) + 0.0 if reference else None  # the sum turns -0.0 into 0.0


class Criterion(StrEnum):
    """The imaging thresholds of RANO 2.0. The values are stored."""

    NEW_MEASURABLE_LESION = "new_measurable_lesion"
    PRODUCTS_UP_25 = "products_up_25"
    VOLUME_UP_40 = "volume_up_40"
    NON_TARGET_GROWTH = "non_target_growth"
    REAPPEARANCE = "reappearance"
    DISAPPEARANCE = "disappearance"
    PRODUCTS_DOWN_50 = "products_down_50"
    VOLUME_DOWN_65 = "volume_down_65"
    PRODUCTS_DOWN_25 = "products_down_25"
    VOLUME_DOWN_40 = "volume_down_40"

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self]


_DESCRIPTIONS = {
    Criterion.NEW_MEASURABLE_LESION: "a new measurable lesion",
    Criterion.PRODUCTS_UP_25: "sum of products 25% or more above the nadir",
    Criterion.VOLUME_UP_40: "volume 40% or more above the nadir",
    Criterion.NON_TARGET_GROWTH: "growth of a non-target lesion",
    Criterion.REAPPEARANCE: "tumour has reappeared after a nadir of 0",
    Criterion.DISAPPEARANCE: "no tumour is left",
    Criterion.PRODUCTS_DOWN_50: "sum of products 50% or more below the baseline",
    Criterion.VOLUME_DOWN_65: "volume 65% or more below the baseline",
    Criterion.PRODUCTS_DOWN_25: "sum of products 25% to 50% below the baseline",
    Criterion.VOLUME_DOWN_40: "volume 40% to 65% below the baseline",
}
_PRODUCT_LIMITS = {Criterion.PRODUCTS_UP_25: 25, Criterion.PRODUCTS_DOWN_50: -50, Criterion.PRODUCTS_DOWN_25: -25}
_VOLUME_LIMITS = {Criterion.VOLUME_UP_40: 40, Criterion.VOLUME_DOWN_65: -65, Criterion.VOLUME_DOWN_40: -40}
"""In percent: the increase from the nadir, the decrease from the baseline, and non-enhancing disease's smaller one."""
NON_TARGET_INCREASE_PERCENT = _PRODUCT_LIMITS[Criterion.PRODUCTS_UP_25]
VOLUME_INCREASE_PERCENT = _VOLUME_LIMITS[Criterion.VOLUME_UP_40]
NON_MEASURABLE_INCREASE_MM = 5


@dataclass(frozen=True)
class Threshold:
    """An imaging threshold that is met in one kind of disease. It is no response category."""

    criterion: Criterion
    kind: LesionKind

    @property
    def text(self) -> str:
        return f"{self.kind.capitalize()}: {self.criterion.description}"


def find_size_criteria(products: Change, volume: Change, kind: LesionKind) -> list[Criterion]:
    """Return the criteria that the followed lesions of `kind` meet by their sum of products and their volume."""
    criteria = []
    for change, limits in ((products, _PRODUCT_LIMITS), (volume, _VOLUME_LIMITS)):
        increase, decrease, minor_decrease = limits
        from_nadir, from_baseline = change.from_nadir_percent or 0, change.from_baseline_percent or 0
        if from_nadir >= limits[increase]:
            criteria.append(increase)
        if from_baseline <= limits[decrease]:
            criteria.append(decrease)
        elif from_baseline <= limits[minor_decrease] and kind is LesionKind.NON_ENHANCING:
            criteria.append(minor_decrease)
    return criteria
