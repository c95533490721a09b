"""Tables that are compatible with spreadsheet applications."""

import codecs
import csv
import locale
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from .atomic import open_atomic_file
from .errors import InputError
from .workbooks import Records, read_workbook

# A formula, or what a spreadsheet would turn into a number, a date or a boolean.
_NON_TEXT_PATTERN = re.compile(
    r"^[\s=+\-@]|^[\d\s.,:/%$-]+(e[+-]?\d+)?$|^(true|false)$|"
    r"^[\d\s/-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[\d\s/-]*$",
    re.IGNORECASE,
)
DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 20
MAX_TEXT_BYTES = 50_000_000
ZIP_SIGNATURE, OLE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
NOTE_COLUMNS = ("note", "notes", "comment", "comments", "description")


def write_table(
    path: Path,
    rows: Sequence[Mapping[str, Any]],
    columns: Iterable[str] | None = None,
    *,
    value_patterns: Mapping[str, re.Pattern[str]] | None = None,
) -> None:
    """Write `rows` as CSV. A string that a spreadsheet would interpret is prefixed with an apostrophe.

    `value_patterns` holds, by column, the strings that are meant as numbers or dates, and have no prefix.
    """
    patterns = value_patterns or {}
    with (
        open_atomic_file(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file,
    ):
        writer = csv.DictWriter(file, list(columns or rows[0]))
        writer.writeheader()
        for row in rows:
            writer.writerow({column: _escape_cell(value, patterns.get(column)) for column, value in row.items()})


def _escape_cell(value: Any, value_pattern: re.Pattern[str] | None) -> Any:
    if not isinstance(value, str) or (value_pattern and value_pattern.fullmatch(value)):
        return value
    return f"'{value}" if _NON_TEXT_PATTERN.search(value) else value


def unescape_cell(text: str) -> str:
    """Return `text` without the apostrophe that `write_table` added."""
    return text[1:] if text.startswith("'") and _NON_TEXT_PATTERN.search(text[1:]) else text


def normalize_column_title(title: str) -> str:
    return re.sub(r"[\W_]+", "", title).lower()


@dataclass(frozen=True)
class Table:
    titles: list[str]
    rows: Records
    """The non-empty rows below the header."""
    other_sheets: Sequence[str] = ()
    """The names of a workbook's other sheets that are not empty."""


def read_table(path: Path, known_columns: Iterable[str], *, strict: bool = False) -> list[dict[str, str]]:
    """Return the rows below the header that names any of `known_columns`, keyed by `normalize_column_title`.

    With `strict`, refuse any other column that has a value, except one of `NOTE_COLUMNS`.
    """
    known_columns = list(known_columns)
    known_keys, expected_titles = list(map(normalize_column_title, known_columns)), ", ".join(known_columns)
    table = read_records(path, lambda title: normalize_column_title(title) in known_keys, expected_titles)
    keys = [normalize_column_title(title) for title in table.titles]
    if duplicates := [key for key in known_keys if keys.count(key) > 1]:
        raise InputError(f"{path} has the column {duplicates[0]} twice. Keep one.")
    for number, (title, *cells) in enumerate(zip_longest(table.titles, *table.rows.values(), fillvalue=""), 1):
        if strict and any(cells) and normalize_column_title(title) not in (*known_keys, *NOTE_COLUMNS):
            raise InputError(
                f"{path} has the unknown column '{title or number}'. Its columns can be {expected_titles} and notes."
            )
    return [dict(zip(keys, row, strict=False)) for row in table.rows.values()]


def read_records(path: Path, is_known_title: Callable[[str], bool], expected_titles: str) -> Table:
    """Read delimited text, or the sheet of a workbook whose header has the most known titles.

    The header is the first row with two titles that satisfy `is_known_title`, or else with one.
    `expected_titles` describes them in the error message.
    """
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == OLE_SIGNATURE:
        raise InputError(f"{path} is an .xls workbook, or has a password. Save it as .xlsx or as CSV, without one.")
    sheets = read_workbook(path) if signature == ZIP_SIGNATURE else {"": _read_text_records(path, is_known_title)}
    headers = {name: _find_header(records.items(), is_known_title) for name, records in sheets.items()}
    name = max(headers, key=lambda name: headers[name].known_count, default="")
    if not sheets or not headers[name].known_count:
        raise InputError(f"{path} has no header row with any of the columns {expected_titles}.")
    _, header_number, titles = headers[name]
    other_sheets = [other for other, records in sheets.items() if other != name and records]
    for other in other_sheets:
        if [*filter(is_known_title, headers[other].titles)] == [*filter(is_known_title, titles)]:
            raise InputError(
                f"The sheets '{name}' and '{other}' of {path} have the same columns. Merge them, or hide one."
            )
    rows = {
        number: row for number, row in sheets[name].items() if number > header_number and any(row) and row != titles
    }
    return Table(titles, rows, other_sheets)


class _Header(NamedTuple):
    known_count: int
    row_number: int
    titles: list[str]

    @property
    def rank(self) -> tuple[int, int, int]:
        return min(self.known_count, 2), -self.row_number, self.known_count


def _find_header(records: Iterable[tuple[int, list[str]]], is_known_title: Callable[[str], bool]) -> _Header:
    headers = (_Header(sum(map(is_known_title, row)), number, row) for number, row in islice(records, MAX_TITLE_ROWS))
    return max(headers, key=lambda header: header.rank, default=_Header(0, 0, []))


def _read_text_records(path: Path, is_known_title: Callable[[str], bool]) -> Records:
    """The delimiter is the one that gives the best header."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than {MAX_TEXT_BYTES // 10**6} MB, so it is not read as a table.")
    lines = re.split(r"\r\n|\r|\n", _decode_text(path.read_bytes()))
    try:
        delimiter = max(DELIMITERS, key=lambda text: _find_header(_parse_records(lines, text), is_known_title).rank)
        return dict(_parse_records(lines, delimiter))
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table: {error}.") from error


def _decode_text(content: bytes) -> str:
    """Excel's "Unicode Text" is UTF-16. Its plain "CSV" has this system's code page, or else the Western one."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_utf16 else ("utf-8-sig", locale.getencoding()):
        with suppress(UnicodeDecodeError):
            return content.decode(encoding)
    is_macintosh = b"\r" in content and b"\n" not in content
    return content.decode("mac_roman" if is_macintosh else "cp1252", "replace")


def _parse_records(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each record's line number and cells. A stray quote ends with its line, and absorbs no later row."""
    start = 0
    while start < len(lines):
        cells, line_count = next(csv.reader([lines[start]], delimiter=delimiter, skipinitialspace=True)), 1
        remaining_lines = (f"{lines[index]}\n" for index in range(start, len(lines)))
        reader = csv.reader(remaining_lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            record = next(reader)
            if not _absorbs_rows(lines[start : start + reader.line_num], delimiter, len(record)):
                cells, line_count = record, reader.line_num
        yield start + 1, [cell.strip() for cell in cells]
        start += line_count


def _absorbs_rows(lines: Sequence[str], delimiter: str, cell_count: int) -> bool:
    """Return whether a record's continuation lines are rows between two stray quotes, and not a multi-line cell."""
    is_padded = f"{delimiter} " in lines[0].partition('"')[0]
    separator = re.escape(delimiter) + ("" if is_padded else "(?! )")  # prose puts a space after its commas
    return any(len(re.split(separator, line)) >= cell_count for line in lines[1:])
