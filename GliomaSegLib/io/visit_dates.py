"""The dates of a follow-up's visits, from the user or from DICOM. A result stores none."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from ..core.record import RunRecord
from ..core.study import StudyIdentity
from ..utils.errors import InputError

UNKNOWN_DATE = "-"


def parse_date(value: date | str | None) -> date | None:
    """Return `value` as a date, or None if it is empty or "-". Only the year-first order is unambiguous."""
    if isinstance(value, date):
        return date(value.year, value.month, value.day)  # a datetime cannot be compared with a date
    text = "" if value is None else str(value).strip()
    if text in ("", UNKNOWN_DATE):
        return None
    if match := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text):
        with suppress(ValueError):
            return date(*map(int, match.groups()))
    raise InputError(f"'{text}' is no date. Write it as YYYY-MM-DD, or as {UNKNOWN_DATE} if it is unknown.")


def read_visit_dates(
    records: Sequence[RunRecord], directories: Sequence[Path], known_dates: Sequence[date | None]
) -> list[date | None]:
    """Return `known_dates`, with each missing one read from that visit's source series in `directories`."""
    from .dicom_series import read_series_identities

    identities: dict[str, StudyIdentity] = {}
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"{directory} is no directory. Give --dicom the directories of the visits' DICOM files.")
        identities |= read_series_identities(directory)
    dates = list(known_dates)
    for index, record in enumerate(records):
        if dates[index]:
            continue
        if (identity := identities.get(record.source_series or "")) is None:
            cause = "is not in the DICOM directories" if record.source_series else "was not read from DICOM"
            raise InputError(f"The series of visit {index + 1} {cause}. Give its date with --dates.")
        with suppress(InputError):
            dates[index] = parse_date(identity.date)
        if dates[index] is None:
            raise InputError(f"The DICOM series of visit {index + 1} has no valid date. Give it with --dates.")
    return dates
