"""The reader of a cohort's table of paths and series."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

from ..core.sequences import SEQUENCES, SequenceName
from ..io.listing import UnusedCallback
from ..io.sequence_names import OTHER_SEQUENCE
from ..io.source_discovery import find_sources
from ..io.sources import StudySources
from ..utils.errors import InputError
from ..utils.tables import normalize_column_title, read_records, unescape_cell
from .entry import NO_HINTS, CohortEntry, SelectionHints, create_failed_entry
from .table_columns import DIRECTORY_ROLE, MISSING_VALUES, TableColumns, is_known_title, resolve_cell

FOOTER_LABELS = {"", "total", "sum", "mean", "average"}
SERIES_PATTERN = re.compile(r"\d+(\.0+|[a-z])?")


def read_study_table(table: Path, on_unused: UnusedCallback) -> list[CohortEntry]:
    """A subject's rows, which would have one name, are named for their sessions too."""
    entries = list(_read_entries(table, on_unused))
    name_counts = Counter(entry.name for entry in entries)
    return [
        replace(entry, name=f"{entry.name}_{entry.session}", subject=entry.subject or entry.name)
        if entry.session and name_counts[entry.name] > 1
        else entry
        for entry in entries
    ]


def _read_entries(table: Path, on_unused: UnusedCallback) -> Iterator[CohortEntry]:
    content = read_records(table, is_known_title, "directory, t1, t1ce, t2 or flair")
    for sheet in content.other_sheets:
        on_unused(table, f"only one sheet is read, and not '{sheet}'")
    titled_columns = list(zip_longest(content.titles, *content.rows.values(), fillvalue=""))
    titles = [title or f"number {index}" for index, (title, *_) in enumerate(titled_columns, 1)]
    columns = TableColumns.identify(table, titles, [cells for _, *cells in titled_columns])
    if content.rows and not {DIRECTORY_ROLE, *SEQUENCES}.intersection(columns.paths.values()):
        raise InputError(f"{table} has no column of paths named directory, t1, t1ce, t2 or flair: {', '.join(titles)}.")
    for line_number, row in content.rows.items():
        cells: dict[int | None, str] = {index: unescape_cell(cell) for index, cell in enumerate(row)}
        name, *keys = (cells.get(index, "") for index in (columns.name, columns.subject, columns.session))
        subject, session = ("" if key.lower() in MISSING_VALUES else key for key in keys)
        paths, series = _read_row(table, columns, cells)
        if paths:
            directories = [path for _, role, path in paths if role == DIRECTORY_ROLE]
            name = name or subject or (directories[0] if directories else paths[0][2].parent).name
            entry = CohortEntry(name, partial(_find_row_sources, paths, series))
        elif normalize_column_title(name) not in FOOTER_LABELS:
            entry = create_failed_entry(name, f"Line {line_number} of {table} names no file or directory.")
        else:
            on_unused(table, f"line {line_number} has neither a study's name nor a path")
            continue
        yield replace(entry, subject=subject, session=session)


def _read_row(
    table: Path, columns: TableColumns, cells: Mapping[int | None, str]
) -> tuple[list[tuple[str, str | None, Path]], list[tuple[str, SequenceName, str]]]:
    """Return the title, role and path of each path in a row, and the title, sequence and label of each series."""
    series = [
        (columns.titles[index], sequence, cells[index])
        for index, sequence in columns.series.items()
        if cells.get(index, "").lower() not in MISSING_VALUES - {"none"}  # "none" leaves the sequence out
    ]
    paths = []
    for index, role in columns.paths.items():
        if (cell := cells.get(index, "")).lower() in MISSING_VALUES:
            continue
        title, path = columns.titles[index], resolve_cell(table, cell)
        has_directory = any(cells.get(other) for other in columns.paths if columns.paths[other] == DIRECTORY_ROLE)
        if isinstance(role, SequenceName) and has_directory and SERIES_PATTERN.fullmatch(cell) and not path.exists():
            series.append((title, role, cell))
        else:
            paths.append((title, role, path))
    return paths, series


def _find_row_sources(
    paths: Sequence[tuple[str, str | None, Path]],
    series: Sequence[tuple[str, SequenceName, str]],
    hints: SelectionHints = NO_HINTS,
) -> StudySources:
    by_role: dict[str | None, dict[Path, str]] = {}
    for title, role, path in paths:
        by_role.setdefault(role, {})[path] = title
    for role in (DIRECTORY_ROLE, *SEQUENCES):
        titles = [*by_role.get(role, {}).values(), *(title for title, sequence, _ in series if sequence == role)]
        if len(titles) > 1:
            first, second, *_ = titles
            raise InputError(f"The columns '{first}' and '{second}' both give the {_get_role_title(role)}. Keep one.")
    scan_paths = {sequence: next(iter(by_role[sequence])) for sequence in SEQUENCES if sequence in by_role}
    directory = next(iter(by_role.get(DIRECTORY_ROLE, {})), None)
    if series and not directory:
        raise InputError(f"The column '{series[0][0]}' chooses a DICOM series. Give the study's directory too.")
    sources = find_sources(
        directory, scan_paths, series={sequence: label for _, sequence, label in series}, classify=hints.classify
    )
    unrecognized_columns: Mapping[Path, str] = by_role.get(None, {})
    missing_sequences = [sequence.display_name for sequence in SEQUENCES if sequence not in sources.scans]
    if unrecognized_columns and missing_sequences:
        raise InputError(
            f"The column '{next(iter(unrecognized_columns.values()))}' holds a path but names no sequence, "
            f"and the study has no {' or '.join(missing_sequences)}. "
            "Rename the column to t1, t1ce, t2 or flair, or remove it."
        )
    unused_columns = {
        f"{path.name} (column '{title}')": "its column is not a T1, T1ce, T2 or FLAIR"
        for title, role, path in paths
        if role in (None, OTHER_SEQUENCE)
    }
    return replace(sources, unused_inputs={**sources.unused_inputs, **unused_columns})


def _get_role_title(role: str) -> str:
    return "study's directory" if role == DIRECTORY_ROLE else SequenceName(role).display_name
