"""The table columns that describe a result's lesions: their number, model-labelled location and diameters."""

from collections.abc import Mapping
from typing import Any

from ..core.result import Result
from .lesions import LESION_COLUMNS as MEASUREMENT_COLUMNS
from .lesions import measure_lesions, serialize_lengths, sum_target_products

LOCATION_COLUMNS = ("lobe", "regions", "crosses_midline", "touches_ventricle")
LESION_COLUMNS = (*MEASUREMENT_COLUMNS, *LOCATION_COLUMNS)
TUMOUR_COLUMNS = (
    *("side", *LOCATION_COLUMNS, "midline_shift_mm", "lesion_count", "measurable_count"),
    *("longest_mm", "perpendicular_mm", "product_mm2", "diameters_of", "sum_of_products_mm2"),
)


def measure_tumour(result: Result, *, locate: bool) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the values of `TUMOUR_COLUMNS`, and those of `LESION_COLUMNS` for each lesion.

    The tumour's diameters are those of the target with the largest product or, without a target, of any lesion.
    Unless `locate` is set, no network runs: `LOCATION_COLUMNS` are None, and the sides are those of the symmetry plane.
    """
    from .location import locate_lesions, locate_sides  # it imports the inference runtime

    lesions = measure_lesions(result)
    location = (locate_lesions if locate else locate_sides)(result, lesions)
    rows = [
        lesion.to_row() | _select_location_columns(lesion_location.to_row())
        for lesion, lesion_location in zip(lesions, location.lesions, strict=True)
    ]
    tumour = dict.fromkeys(TUMOUR_COLUMNS) | _select_location_columns(location.to_row())
    tumour |= {"midline_shift_mm": location.midline_shift_mm, "lesion_count": len(lesions)}
    if measured_rows := [row for row in rows if row["product_mm2"] is not None]:
        main_row = max(measured_rows, key=lambda row: (row["target"], row["product_mm2"]))
        tumour |= {column: main_row[column] for column in serialize_lengths(None)} | {"diameters_of": main_row["kind"]}
    if result.record.has_t1ce:
        tumour["measurable_count"] = sum(row["measurable"] for row in rows)
        tumour["sum_of_products_mm2"] = sum_target_products(lesions)
    return tumour, rows


def _select_location_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    return {column: row["main_lobe" if column == "lobe" else column] for column in ("side", *LOCATION_COLUMNS)}
