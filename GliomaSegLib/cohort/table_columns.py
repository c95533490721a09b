"""What each column of a cohort's table holds, by its title and its cells."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.sequences import SEQUENCES, SequenceName
from ..io.image_files import get_image_stem
from ..io.listing import is_unsupported_image
from ..io.sequence_names import SEQUENCE_ALIASES, parse_sequence, split_words
from ..utils.tables import normalize_column_title

ID_COLUMNS = ("study", "studyid", "case", "caseid", "id", "subjectid", "patientid")
ID_WORDS = {"id", "uid", "identifier", "pseudonym", "accession", "mrn"}
NAME_COLUMNS = ("subject", "name", "patient")
"""These may hold a patient's name, so they name the studies only in a table without an ID column."""
SUBJECT_COLUMNS = ("subjectid", "participantid", "subject", "participant", "sub")
SESSION_COLUMNS = ("session", "sessionid", "ses", "visit", "visitid", "timepoint")
DIRECTORY_COLUMNS = ("folder", "path", "directory")
DIRECTORY_WORDS = {*DIRECTORY_COLUMNS, "dir"}
DESCRIPTIVE_WORDS = {"date", "time", "uid", "description", "name", "count", "quality"}
"""A title such as `T1 series date` describes a series, and does not choose one."""
MISSING_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
MAX_TITLE_LENGTH = 80
DIRECTORY_ROLE = "directory"


@dataclass(frozen=True)
class TableColumns:
    """Columns are given by their index."""

    titles: Sequence[str]
    name: int | None
    subject: int | None
    session: int | None
    paths: dict[int, str | None]
    """Each path column's role: a sequence, `DIRECTORY_ROLE`, `OTHER_SEQUENCE`, or None if unknown."""
    series: dict[int, SequenceName]
    """The sequence of each column that chooses DICOM series."""

    @classmethod
    def identify(cls, table: Path, titles: Sequence[str], columns: Sequence[Sequence[str]]) -> "TableColumns":
        keys, name_index = [normalize_column_title(title) for title in titles], _find_name_column(titles)
        roles = _assign_path_roles(table, titles, columns, name_index)
        series = {
            index: sequence
            for index, title in enumerate(titles)
            if (sequence := _get_series_sequence(title)) and index not in roles
        }
        subject_indices = (keys.index(key) for key in SUBJECT_COLUMNS if key in keys)
        return cls(
            titles,
            name=name_index,
            subject=next((index for index in subject_indices if _holds_codes(keys[index], columns[index])), None),
            session=next((keys.index(key) for key in SESSION_COLUMNS if key in keys), None),
            paths=roles,
            series=series,
        )


def is_known_title(title: str) -> bool:
    if len(title) > MAX_TITLE_LENGTH or get_image_stem(Path(title)) or re.search(r"\w\w[/\\]\w", title):
        return False
    is_name = normalize_column_title(title) in (*ID_COLUMNS, *NAME_COLUMNS, *SUBJECT_COLUMNS)
    return is_name or _is_directory_title(title) or _get_title_sequence(title) in SEQUENCES


def _holds_codes(key: str, cells: Sequence[str]) -> bool:
    """A column such as `Subject` may hold patients' names, which have no digit and must not reach the output."""
    return key.endswith("id") or all(
        any(map(str.isdigit, cell)) for cell in cells if cell.lower() not in MISSING_VALUES
    )


def _get_series_sequence(title: str) -> SequenceName | None:
    sequence = _get_title_sequence(re.sub(r"(?i)[\s_-]*series(?:[\s_-]*(?:number|no|nr)\b)?", " ", title).strip())
    is_choice = "series" in title.lower() and DESCRIPTIVE_WORDS.isdisjoint(split_words(title))
    return sequence if is_choice and isinstance(sequence, SequenceName) else None


def _is_directory_title(title: str) -> bool:
    return bool(DIRECTORY_WORDS.intersection(split_words(title))) and not parse_sequence(title)


def _get_title_sequence(title: str) -> str | None:
    """`normalize_column_title` drops the plus sign of `T1+`, and joins the words of `T 1`."""
    return parse_sequence(re.sub(r"\+$", "+C", title)) or parse_sequence(normalize_column_title(title))


def _find_name_column(titles: Sequence[str]) -> int | None:
    keys = [normalize_column_title(title) for title in titles]
    other_id_keys = [
        key
        for key, title in zip(keys, titles, strict=True)
        if not parse_sequence(title) and not _is_directory_title(title) and _is_id_title(title)
    ]
    return next((keys.index(key) for key in (*ID_COLUMNS, *other_id_keys, *NAME_COLUMNS) if key in keys), None)


def _is_id_title(title: str) -> bool:
    is_numbered = re.fullmatch(
        r"(study|case|subject|participant|patient)(id|number|no|nr|code|)", normalize_column_title(title)
    )
    is_name = normalize_column_title(title) in NAME_COLUMNS
    return not is_name and bool(is_numbered or ID_WORDS.intersection(split_words(title)))


def _assign_path_roles(
    table: Path, titles: Sequence[str], columns: Sequence[Sequence[str]], name_index: int | None
) -> dict[int, str | None]:
    keys = [normalize_column_title(title) for title in titles]
    roles: dict[int, str | None] = {}
    for index, (title, cells) in enumerate(zip(titles, columns, strict=True)):
        sequence = _get_title_sequence(title)
        if keys[index] in DIRECTORY_COLUMNS:
            roles[index] = DIRECTORY_ROLE
        elif keys[index] in SEQUENCE_ALIASES:  # always paths, unlike a title such as `T1 date`
            roles[index] = sequence
        elif index != name_index and keys[index] not in (*ID_COLUMNS, *NAME_COLUMNS):
            expects_paths = sequence in SEQUENCES or _is_directory_title(title)
            if any(_is_scan_path(table, cell, expects_paths) for cell in cells):
                roles[index] = sequence
    # Beside columns of scans, a title like `Output directory` need not be the study's directory.
    if not {DIRECTORY_ROLE, *SEQUENCES}.intersection(roles.values()):
        roles |= {index: DIRECTORY_ROLE for index in roles if _is_directory_title(titles[index])}
    return roles


def _is_scan_path(table: Path, cell: str, expects_paths: bool) -> bool:
    """With `expects_paths`, a path counts although it does not exist, so that its row fails."""
    if cell.lower() in MISSING_VALUES or "\n" in cell:
        return False
    path = resolve_cell(table, cell)
    if get_image_stem(path) or path.suffix.lower() == ".dcm" or (expects_paths and is_unsupported_image(path)):
        return True
    has_separator = bool(re.search(r"\w[/\\]\w", cell)) and any(map(str.isalpha, cell))  # a date has no letter
    # Unlike `Path.is_dir` in Python 3.12, this accepts a note that is too long for a file name.
    is_directory = os.path.isdir(path)  # noqa: PTH112
    return (has_separator or is_directory) if expects_paths else (has_separator and is_directory)


def resolve_cell(table: Path, cell: str) -> Path:
    # Unlike `Path.expanduser`, this keeps a leading `~name` that is no user's.
    return table.parent / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111
