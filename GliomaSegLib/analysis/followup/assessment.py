"""The follow-up of a patient's reviewed visits."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from itertools import pairwise

import numpy as np

from ...core.diameters import LesionKind
from ...core.labels import Region
from ...core.result import Result
from ...utils.errors import InputError
from .alignment import register_visits
from .changes import (
    NON_MEASURABLE_INCREASE_MM,
    NON_TARGET_INCREASE_PERCENT,
    Change,
    Criterion,
    Threshold,
    compute_change,
    compute_percent_change,
    find_size_criteria,
)
from .comparability import Comparability
from .lesion_history import LesionHistory
from .notes import MIN_CONCORDANT_PERCENT, list_change_notes, list_lesion_notes
from .timeline import SUM_OF_PRODUCTS, FollowUp, LesionRole, LesionState, Timepoint

MIN_NODULE_GROWTH_MM = 3


def assess_visits(
    results: Sequence[Result],
    dates: Sequence[date | None] | None = None,
    targets: Collection[int] | None = None,
) -> FollowUp:
    """Return the follow-up of `results`, which must be reviewed, of one brain and in order.

    `targets` holds lesion numbers of the first visit.
    """
    if len(results) < 2:
        raise InputError(f"A follow-up needs at least two visits, and has {len(results)}.")
    days = _count_days([None] * len(results) if dates is None else dates, len(results))
    if unreviewed := [str(number) for number, result in enumerate(results, 1) if not result.reviewed]:
        raise InputError(
            f"The mask of visit {' and '.join(unreviewed)} is not marked as reviewed. The networks have seen no scan "
            "after treatment: check and correct it, then mark it in the panel or with 'gliomaseg review OUT --done'."
        )
    assessor = _Assessor(list(results), days, targets)
    for index, transform in enumerate(_register_to_baseline(results)):
        assessor.add_timepoint(index, transform)
    return FollowUp(assessor.timepoints)


def _count_days(dates: Sequence[date | None], visit_count: int) -> list[int | None]:
    if len(dates) != visit_count:
        raise InputError(f"There are {visit_count} visits but {len(dates)} dates. Give one date for each visit.")
    dated = [(number, visit_date) for number, visit_date in enumerate(dates, 1) if visit_date]
    for (earlier_number, earlier), (later_number, later) in pairwise(dated):
        if later < earlier:
            raise InputError(
                f"By its date, visit {later_number} comes before visit {earlier_number}. Give the earliest visit first."
            )
    return [(visit_date - dated[0][1]).days if visit_date else None for visit_date in dates]


def _register_to_baseline(results: Sequence[Result]) -> list[np.ndarray]:
    """A visit that has changed too much to match the baseline is aligned by way of the visit before it."""
    transforms = [np.eye(4)]
    for index in range(1, len(results)):
        for other in dict.fromkeys((0, index - 1)):
            if (transform := register_visits(results[other], results[index])) is not None:
                transforms.append(transforms[other] @ transform)
                break
        else:
            raise InputError(
                f"Visits 1 and {index + 1} do not show the same brain, or could not be aligned. Check the patient."
            )
    return transforms


class _Assessor:
    def __init__(self, results: list[Result], days: list[int | None], targets: Collection[int] | None) -> None:
        self.results, self.days = results, days
        self.comparability = Comparability(results)
        self.history = LesionHistory(results[0], self.comparability, targets)
        self.timepoints: list[Timepoint] = []
        self._values: dict[str, list[float | None]] = defaultdict(list)
        self._summed_kinds: set[LesionKind] = set()

    def add_timepoint(self, index: int, to_baseline: np.ndarray) -> None:
        result = self.results[index]
        if index:
            self.history.add_visit(result, to_baseline)
        lesions = list(self.history.visits[index].values())
        self._summed_kinds |= {lesion.kind for lesion in lesions if lesion.is_in_sum}
        changes = self._compute_changes(index)
        thresholds = [
            Threshold(criterion, kind) for kind in LesionKind for criterion in self._find_criteria(index, kind, changes)
        ]
        primary_region = Region.ET if self.results[0].record.has_t1ce else Region.WT
        is_comparable = bool(self.comparability.list_alike_visits(index, primary_region))
        self.timepoints.append(
            Timepoint(
                number=index + 1,
                day=self.days[index],
                changes=changes,
                lesions=lesions,
                new_lesion_count=sum(lesion.is_new for lesion in lesions) if is_comparable or not index else None,
                thresholds=thresholds,
                notes=[
                    *self.comparability.describe_limits(index),
                    *list_lesion_notes(self.history.visits, result.record),
                    *list_change_notes(index, thresholds, changes, lesions),
                ],
                result=result,
                to_baseline=to_baseline,
            )
        )

    def _compute_changes(self, index: int) -> dict[str, Change]:
        def add_value(quantity: str, value: float | None, *regions: Region) -> None:
            self._values[quantity].append(value)
            comparable = self.comparability.list_comparable_visits(index, *regions)
            changes[quantity] = compute_change(self._values[quantity], self.days, comparable)

        changes: dict[str, Change] = {}
        result, products = self.results[index], {}
        for region, volume_ml in result.volumes_ml.items():
            add_value(region, volume_ml, Region(region))
        for kind in LesionKind:
            is_assessable = changes[kind.region].value is not None
            products[kind], volume_ml = self.history.sum_lesions(index, kind) if is_assessable else (None, None)
            add_value(f"{kind}_products", products[kind], kind.region)
            add_value(f"{kind}_volume", volume_ml, kind.region)
        kinds = self._summed_kinds or {LesionKind.ENHANCING if result.record.has_t1ce else LesionKind.NON_ENHANCING}
        terms = [term for kind in kinds if (term := products[kind]) is not None]
        total = round(sum(terms), 1) if len(terms) == len(kinds) else None
        add_value(SUM_OF_PRODUCTS, total, *(kind.region for kind in kinds))
        return changes

    def _find_criteria(self, index: int, kind: LesionKind, changes: dict[str, Change]) -> list[Criterion]:
        volume = changes[f"{kind}_volume"]
        criteria = set(find_size_criteria(changes[f"{kind}_products"], volume, kind))
        earlier_visits = [
            self.history.visits[other] for other in self.comparability.list_alike_visits(index, kind.region)
        ]
        lesions = [lesion for lesion in self.history.visits[index].values() if lesion.kind is kind]
        for lesion in lesions:
            earlier = [visit[lesion.number] for visit in earlier_visits if lesion.number in visit]
            if not lesion.measurable or not earlier_visits:
                continue
            if lesion.role is LesionRole.NEW and not lesion.merged_with and not any(old.measurable for old in earlier):
                criteria.add(Criterion.NEW_MEASURABLE_LESION)
            elif lesion.is_in_sum and volume.nadir == 0 and any(not old.volume_ml for old in earlier):
                criteria.add(Criterion.REAPPEARANCE)
            elif not lesion.is_in_sum and not lesion.merged_with and _has_non_target_grown(lesion, earlier):
                criteria.add(Criterion.NON_TARGET_GROWTH)
        if kind is LesionKind.NON_ENHANCING and self._summed_kinds == {LesionKind.ENHANCING}:
            criteria.discard(Criterion.NON_TARGET_GROWTH)  # an island of edema
        if volume.from_baseline_percent == -100 and not any(lesion.volume_ml for lesion in lesions):
            criteria.add(Criterion.DISAPPEARANCE)
        return [criterion for criterion in Criterion if criterion in criteria]


def _has_non_target_grown(lesion: LesionState, earlier: list[LesionState]) -> bool:
    """Return whether `lesion` is 25% above its nadir or, if it was not measurable then, 5 mm more in both diameters."""
    nadir = min((old for old in earlier if old.pairs is not None), key=lambda old: old.product_mm2 or 0, default=None)
    if nadir is None or lesion.diameters is None:
        return False
    nodules_mm = [state.diameters.nodule_mm if state.diameters else None for state in (nadir, lesion)]
    has_nodule_grown = None not in nodules_mm and np.diff(np.array(nodules_mm))[0] >= MIN_NODULE_GROWTH_MM
    if not has_nodule_grown and lesion.volume_ml < nadir.volume_ml * (1 + MIN_CONCORDANT_PERCENT / 100):
        return False  # a ring's diameters grow much faster than its wall
    if nadir.measurable:
        return (compute_percent_change(nadir.product_mm2, lesion.product_mm2 or 0) or 0) >= NON_TARGET_INCREASE_PERCENT
    before = (nadir.diameters.longest_mm, nadir.diameters.perpendicular_mm) if nadir.diameters else (0, 0)
    increases = np.subtract((lesion.diameters.longest_mm, lesion.diameters.perpendicular_mm), before)
    return bool(increases.min() >= NON_MEASURABLE_INCREASE_MM)
