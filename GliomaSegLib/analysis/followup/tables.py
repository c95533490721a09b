"""The follow-up as text for a reader, which the command, the page and the panel share."""

from itertools import groupby
from typing import Any

from ...core.diameters import LesionKind
from ...core.labels import Region
from ...core.volumes import NOT_ASSESSABLE, format_volumes
from .changes import Change, compute_change
from .timeline import SUM_OF_PRODUCTS, FollowUp, LesionState, Timepoint

NO_FIGURE = "n/a"
REPORTED_REGIONS = (Region.ET, Region.TC, Region.WT)
type TextTable = tuple[list[str], list[list[str]]]
"""The header and the rows."""


def name_visit(timepoint: Timepoint) -> str:
    return f"Visit {timepoint.number}" + ("" if timepoint.day is None else f", day {timepoint.day}")


def name_lesion(lesion: LesionState) -> str:
    return f"{lesion.number}: {lesion.side}, {lesion.kind if lesion.has_t1ce else 'whole tumour'}, {lesion.role}"


def format_percent(percent: float | None) -> str:
    """Return `percent` with its decimal, so that rounding cannot seem to meet a threshold."""
    return _format_change(percent, "%")


def describe_thresholds(timepoint: Timepoint) -> str:
    if timepoint.thresholds:
        groups = groupby(timepoint.thresholds, key=lambda threshold: threshold.kind)
        return "; ".join(
            f"{', '.join(threshold.criterion.description for threshold in group)} ({kind} disease)"
            for kind, group in groups
        )
    if timepoint.number == 1:
        return "baseline"
    if timepoint.changes[SUM_OF_PRODUCTS].nadir is None:
        return NOT_ASSESSABLE
    return "none" if any(lesion.is_in_sum for lesion in timepoint.lesions) else "none, as there is no target"


def create_visit_table(followup: FollowUp) -> TextTable:
    """Return a column for each visit and a row for each figure."""
    timepoints, rows = followup.timepoints, []

    def add_rows(quantity: str, title: str, unit: str, texts: list[str]) -> None:
        changes = [timepoint.changes[quantity] for timepoint in timepoints[1:]]
        rows.append([title, *texts])
        rows.append(["  from baseline", "", *(format_percent(change.from_baseline_percent) for change in changes)])
        if len(changes) > 1:
            rows.append(["  from nadir", "", *(format_percent(change.from_nadir_percent) for change in changes)])
        if unit == "mL" and any(change.per_month is not None for change in changes):
            rows.append(["  per month", "", *(_format_change(change.per_month, " mL") for change in changes)])

    def add_quantity(quantity: str, title: str, unit: str) -> None:
        template = "{:.1f} mL" if unit == "mL" else "{:.0f} mm²"
        values = [timepoint.changes[quantity].value for timepoint in timepoints]
        add_rows(quantity, title, unit, [_format_value(value, template) for value in values])

    add_quantity(SUM_OF_PRODUCTS, "Sum of products", "mm²")
    for kind in followup.kinds:
        if len(followup.kinds) > 1:
            add_quantity(f"{kind}_products", f"{kind.capitalize()} sum", "mm²")
        if any(not _is_whole_region(timepoint, kind) for timepoint in timepoints):
            add_quantity(f"{kind}_volume", f"{kind.capitalize()} volume in the sum", "mL")
    rows.append(["New lesions", "", *(_format_value(timepoint.new_lesion_count, "{}") for timepoint in timepoints[1:])])
    texts = [format_volumes(timepoint.volumes_ml, timepoint.result.at_least) for timepoint in timepoints]
    for region in REPORTED_REGIONS:
        add_rows(region, region.display_name, "mL", [volume_texts[region] for volume_texts in texts])
    return ["", *map(name_visit, timepoints)], rows


def create_lesion_table(followup: FollowUp) -> TextTable:
    """Return a column for each visit and a row for each lesion."""
    visits = [{lesion.number: lesion for lesion in timepoint.lesions} for timepoint in followup.timepoints]
    rows = [
        [name_lesion(lesion), *(_describe_state(visit.get(lesion.number)) for visit in visits)]
        for lesion in list_lesions(followup)
    ]
    return ["Lesion", *map(name_visit, followup.timepoints)], rows


def list_lesions(followup: FollowUp) -> list[LesionState]:
    """Return the last state of each lesion, by number."""
    last_states = {lesion.number: lesion for timepoint in followup.timepoints for lesion in timepoint.lesions}
    return [last_states[number] for number in sorted(last_states)]


def create_comparison_rows(followup: FollowUp) -> list[dict[str, Any]]:
    """Return the rows of `gliomaseg compare`: the change from the first visit to the second."""
    before, after = followup.timepoints[:2]

    def create_row(name: str, unit: str, first: float | None, change: Change) -> dict[str, Any]:
        values = (first, change.value, change.from_baseline, change.from_baseline_percent)
        return {
            "name": name,
            "unit": unit,
            **dict(zip(("before", "after", "difference", "percent"), values, strict=True)),
        }

    rows = [create_row(region.value, "mL", before.changes[region].value, after.changes[region]) for region in Region]
    name = "Sum of measurable diameter products"
    rows.append(create_row(name, "mm²", before.sum_of_products_mm2, after.changes[SUM_OF_PRODUCTS]))
    later_products = {lesion.number: lesion.product_mm2 for lesion in after.lesions}
    for lesion in before.lesions:
        is_comparable = after.changes[lesion.kind.region].from_baseline is not None
        values = [lesion.product_mm2, later_products.get(lesion.number)]
        change = compute_change(values, [None, None], [0] * is_comparable)
        name = f"Diameter product of lesion {lesion.number} ({lesion.side})"
        rows.append(create_row(name, "mm²", lesion.product_mm2, change))
    return rows + [
        create_row(f"New lesion ({lesion.side})", "mL", 0.0, Change(lesion.volume_ml, lesion.volume_ml))
        for lesion in after.lesions
        if lesion.is_new
    ]


def _is_whole_region(timepoint: Timepoint, kind: LesionKind) -> bool:
    """Return whether the lesions in the sum are all of their region, so that their volume need not be listed."""
    summed_ml, region_ml = (timepoint.changes[quantity].value or 0 for quantity in (f"{kind}_volume", kind.region))
    return region_ml - summed_ml < 0.05


def _describe_state(lesion: LesionState | None) -> str:
    if lesion is None:
        return ""
    return f"{lesion.size_text}, {lesion.volume_ml:.{1 if lesion.volume_ml >= 1 else 2}f} mL".removesuffix(", 0.00 mL")


def _format_change(value: float | None, unit: str) -> str:
    """A change that rounds to zero has no sign."""
    return NO_FIGURE if value is None else f"{value:+z.1f}{unit}".replace("+0.0", "0.0")


def _format_value(value: float | None, template: str) -> str:
    return NO_FIGURE if value is None else template.format(value)
