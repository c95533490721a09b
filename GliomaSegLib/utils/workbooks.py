"""The cells of an Excel workbook, as the text that Excel shows."""

import datetime
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from .errors import InputError

MAX_WORKBOOK_BYTES = 50_000_000
"""Of the uncompressed XML."""

type Records = dict[int, list[str]]
"""The cells of each row, by its number."""


def read_workbook(path: Path) -> dict[str, Records]:
    """Return the non-empty rows of each visible sheet, by its name."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist() if member.filename.endswith(".xml"))
        if byte_count > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{path} holds over {MAX_WORKBOOK_BYTES // 10**6} MB of cells. Copy the table to a workbook of its own."
            )
        # openpyxl warns of each feature that it drops, such as data validation.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            values, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=True),
                openpyxl.load_workbook(file),
            )
            return {
                sheet.title: _read_sheet(sheet, formulas[sheet.title], path)
                for sheet in values.worksheets
                if sheet.sheet_state == "visible"
            }
    except (InputError, PermissionError):
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many types
        raise InputError(f"{path} is damaged, or is not an Excel workbook. Save it as .xlsx or as CSV.") from error


def _read_sheet(values: Any, formulas: Any, path: Path) -> Records:
    """`values` has the saved value of each formula. `formulas` is the same sheet, with its merged ranges."""
    values.reset_dimensions()  # some writers state a wrong range, which would truncate the table
    records = {}
    for number, cells in enumerate(values.rows, 1):
        for column, cell in enumerate(cells, 1):
            if cell.value is None and cell.data_type == "n" and formulas.cell(number, column).data_type == "f":
                raise InputError(
                    f"Cell {formulas.cell(number, column).coordinate} of {path} has a formula that was never "
                    "calculated. Open the workbook in Excel, and save it."
                )
        if any(row := [_format_cell(cell.value, cell.number_format or "") for cell in cells]):
            records[number] = row
    for merged in formulas.merged_cells.ranges:  # such as one subject's cell beside the rows of several sessions
        for text in records.get(merged.min_row, [])[merged.min_col - 1 : merged.min_col]:
            for number in filter(records.__contains__, range(merged.min_row + 1, merged.max_row + 1)):
                records[number] += [""] * (merged.min_col - len(records[number]))
                records[number][merged.min_col - 1] = text
    return records


def _format_cell(value: Any, number_format: str) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        # An ID such as 007 or P007 can be a number with a format.
        if padding := re.fullmatch(r'((?:"[^"]*"|\\.)*)(0+)', number_format):
            return re.sub(r'["\\]', "", padding[1]) + str(int(value)).zfill(len(padding[2]))
        return str(int(value))
    return "" if value is None else str(value).strip().removeprefix('"').removesuffix('"')  # Windows' "Copy as path"
