"""The tables and the index page of a cohort. Only files that GliomaSeg has written are replaced."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from ..analysis.lesion_columns import LESION_COLUMNS
from ..export.pages import write_page
from ..utils.errors import InputError
from ..utils.generated_files import check_replaceable
from ..utils.progress import ProgressCallback
from ..utils.tables import read_table, write_table
from .bids_derivative import BidsDerivative
from .entry import INDEX_PAGE, LESIONS_TABLE, UNUSED_TABLE, VOLUMES_TABLE, decode_name
from .outcome import StudyOutcome, StudyStatus

VOLUMES_COLUMNS = list(StudyOutcome(name="", directory_name="", status=StudyStatus.DONE).to_row())
TABLE_COLUMNS = {
    VOLUMES_TABLE: VOLUMES_COLUMNS,
    LESIONS_TABLE: ["study", "subject", "session", "lesion", *LESION_COLUMNS],
    UNUSED_TABLE: ["study", "input", "reason"],
}
VALUE_PATTERNS = {
    "subject": re.compile(r"[1-9]\d{0,10}", re.ASCII),  # a spreadsheet keeps and shows each of these digits
    "session": re.compile(r"-?\d{1,8}(\.\d)?|\d{4}-\d\d-\d\d", re.ASCII),
}
EARLIER_VOLUMES_HEADERS = [VOLUMES_COLUMNS[: VOLUMES_COLUMNS.index(last) + 1] for last in ("cause", "overrides")]


class CohortFiles:
    """Writes the files in `directory`. `on_message` is called with each message for the user about them.

    `directory` is also a BIDS derivative if `bids` is set, if the cohort is in BIDS, or if it is one already.
    """

    def __init__(
        self, directory: Path, cohort_path: Path | None, on_message: ProgressCallback, *, bids: bool = False
    ) -> None:
        derivative = BidsDerivative(directory, cohort_path, on_message)
        self._derivative = derivative if bids or derivative.is_expected() else None
        self.directory, self._on_message = directory, on_message
        self.table_paths = {name: directory / name for name in TABLE_COLUMNS}
        """Where each table was last written."""

    def check_replaceable(self) -> None:
        """Raise `InputError` if a table or the page exists, and GliomaSeg did not write it."""
        if self.directory.is_file():
            raise InputError(f"{self.directory} is a file. The results need a directory.")
        check_replaceable(self.directory / INDEX_PAGE)
        for name in TABLE_COLUMNS:
            if not _is_replaceable_table(self.directory / name, name):
                raise InputError(
                    f"{self.directory / name} was not written by GliomaSeg, or its columns were changed since. "
                    "Move it, or choose another output directory."
                )

    def write_unused_table(self, outcomes: Sequence[StudyOutcome], unused_paths: Sequence[tuple[str, str]]) -> None:
        """`unused_paths` holds the name and the reason of each path outside any study."""
        inputs = [(outcome.name, *item) for outcome in outcomes for item in outcome.unused_inputs.items()]
        inputs += [("", *item) for item in unused_paths]
        rows = [dict(zip(TABLE_COLUMNS[UNUSED_TABLE], map(decode_name, values), strict=True)) for values in inputs]
        self._write_table(UNUSED_TABLE, rows)
        if rows:
            path = self.table_paths[UNUSED_TABLE]
            self._on_message(f"Inputs that were not used: {len(rows)}. {path} lists each with the reason.")

    def write_summaries(self, outcomes: Sequence[StudyOutcome]) -> None:
        """Write the volumes table, the lesions table, the index page and any BIDS files."""
        self._write_table(VOLUMES_TABLE, [outcome.to_row() for outcome in outcomes])
        self._write_table(LESIONS_TABLE, [row for outcome in outcomes for row in outcome.to_lesion_rows()])
        unused_table = self.table_paths[UNUSED_TABLE]
        segmented = [outcome for outcome in outcomes if outcome.has_result]
        write_page(
            "cohort.html",
            self.directory / INDEX_PAGE,
            studies=sorted(segmented, key=lambda outcome: -(outcome.uncertainty or 0)),
            failures=[outcome for outcome in outcomes if outcome.status is StudyStatus.FAILED],
            pending_count=sum(outcome.status is StudyStatus.PENDING for outcome in outcomes),
            unused_count=len(read_table(unused_table, ["study"])) if unused_table.is_file() else 0,
            tables={name: path.name for name, path in self.table_paths.items()},
        )
        if self._derivative:
            self._derivative.write(outcomes)

    def _write_table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """If the table is locked or the user has changed its columns, write to one alternative name."""
        path = self.directory / name
        if cause := _try_write_table(path, name, rows):
            if self.table_paths[name] == path or _try_write_table(self.table_paths[name], name, rows):
                candidates = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
                self.table_paths[name] = next(candidate for candidate in candidates if not candidate.exists())
                write_table(self.table_paths[name], rows, TABLE_COLUMNS[name], value_patterns=VALUE_PATTERNS)
            self._on_message(f"{path} {cause}, and was not updated. The current table is {self.table_paths[name]}.")
        else:
            self.table_paths[name] = path


def _try_write_table(path: Path, name: str, rows: Sequence[Mapping[str, Any]]) -> str | None:
    """Return the reason if the table cannot be replaced."""
    try:
        if not _is_replaceable_table(path, name):
            return "has columns that were changed"
        write_table(path, rows, TABLE_COLUMNS[name], value_patterns=VALUE_PATTERNS)
    except PermissionError:  # on Windows, Excel locks a file that it has open
        return "is open in another program, or is read-only"
    return None


def _is_replaceable_table(path: Path, name: str) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline().strip().split(",")
    return header == TABLE_COLUMNS[name] or (name == VOLUMES_TABLE and header in EARLIER_VOLUMES_HEADERS)
