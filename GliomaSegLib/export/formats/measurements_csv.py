"""The measurements as a CSV table: a row for the total, and a row for each lesion."""

from pathlib import Path

from ...analysis.lesion_columns import LESION_COLUMNS, LOCATION_COLUMNS, measure_tumour
from ...core.result import Result
from ...utils.tables import write_table
from ..interface import Exporter, ExportOptions

DIAMETER_COLUMNS = ("longest_mm", "perpendicular_mm", "product_mm2", "measurable")


class MeasurementsCsvExporter(Exporter):
    suffix = ".csv"
    description = "Measurements (CSV)"

    def write(self, result: Result, path: Path, options: ExportOptions) -> None:
        tumour, lesions = measure_tumour(result, locate=True)
        total_row = {
            "lesion": "total",
            "side": tumour["side"],
            **{f"{region}_ml": volume_ml for region, volume_ml in result.volumes_ml.items()},
            "at_least": " ".join(result.at_least),
            **dict.fromkeys(DIAMETER_COLUMNS),
            "overrides": " ".join(result.record.overridden_checks),
        }
        columns = [*dict.fromkeys([*total_row, *LESION_COLUMNS])]
        total_row |= {column: tumour[column] for column in LOCATION_COLUMNS}
        lesion_rows = [{"lesion": number, **lesion} for number, lesion in enumerate(lesions, 1)]
        write_table(path, [total_row, *lesion_rows], columns)
