"""A study of a cohort, before its files are read."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from ..core.sequences import SequenceName
from ..datasets.study_names import parse_study_name, sanitize_directory_name
from ..io.scan_choice import ChoiceError
from ..io.sources import ScanClassifier, StudySources
from ..utils.errors import InputError, describe_error
from .outcome import StudyOutcome, StudyStatus

VOLUMES_TABLE = "volumes.csv"
LESIONS_TABLE = "lesions.csv"
UNUSED_TABLE = "unused-inputs.csv"
INDEX_PAGE = "index.html"
DUPLICATE_NAME_CAUSE = "Another study has the same name. Give each its own."
_SURROGATES_TO_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


@dataclass(frozen=True)
class SelectionHints:
    """What decides between a study's scans where their names and tags do not."""

    classify: ScanClassifier | None = None
    series: Mapping[SequenceName, str] = field(default_factory=dict)
    excluded_files: frozenset[Path] = frozenset()


NO_HINTS = SelectionHints()


class SourceFinder(Protocol):
    def __call__(self, hints: SelectionHints = ...) -> StudySources: ...


@dataclass(frozen=True)
class CohortEntry:
    name: str
    find_sources: SourceFinder
    """Called when the study is processed, so that an error in its files fails this study alone."""
    directory_name: str = ""
    """The name of its result directory."""
    has_unique_name: bool = True
    subject: str = ""
    session: str = ""
    related_directory_names: Sequence[str] = ()
    """The existing result directories that it may have had before its name gained or lost a suffix."""

    def create_outcome(self, status: StudyStatus, **values: Any) -> StudyOutcome:
        """`values` are fields of `StudyOutcome`."""
        return StudyOutcome(
            self.name, self.directory_name, status, subject=self.subject, session=self.session, **values
        )

    def create_failed_outcome(self, error: Exception) -> StudyOutcome:
        return self.create_outcome(StudyStatus.FAILED, cause=describe_study_error(error))


def describe_study_error(error: Exception) -> str:
    """Return the message of `error`, with a remedy that applies to a batch."""
    if isinstance(error, ChoiceError):
        return decode_name(f"{error.describe_for_table()} Later batches into the same output keep that choice.")
    return decode_name(describe_error(error))


def create_failed_entry(name: str, cause: str) -> CohortEntry:
    return CohortEntry(name, partial(_raise_input_error, cause))


def decode_name(name: str) -> str:
    """Return `name` as valid Unicode. Python represents the non-UTF-8 bytes of a path as lone surrogates."""
    return name.translate(_SURROGATES_TO_LATIN_1)


def assign_directories(entries: Sequence[CohortEntry]) -> list[CohortEntry]:
    """Return `entries` with their directory, subject and session. Those whose directories collide anywhere fail."""
    names = [decode_name(entry.name) for entry in entries]
    directories = [_get_directory_name(name) for name in names]
    keys = [unicodedata.normalize("NFC", directory).casefold() for directory in directories]
    counts = Counter(keys)
    raise_duplicate_error = partial(_raise_input_error, DUPLICATE_NAME_CAUSE)
    assigned = []
    for entry, name, directory, key in zip(entries, names, directories, keys, strict=True):
        subject, session = parse_study_name(name)
        entry = replace(
            entry,
            name=name,
            directory_name=directory,
            subject=entry.subject or subject,
            session=entry.session or session,
        )
        assigned.append(
            entry if counts[key] == 1 else replace(entry, find_sources=raise_duplicate_error, has_unique_name=False)
        )
    return assigned


def add_related_directories(entries: Sequence[CohortEntry], output_directory: Path) -> list[CohortEntry]:
    """Return `entries` with their `related_directory_names`, from one listing of `output_directory`.

    A study's name gains a session or a hash when its subject gains a second study, and loses it in the reverse case.
    """
    names = {path.name for path in output_directory.glob("*")}
    names_by_prefix = defaultdict(list)
    for name in sorted(names):
        for prefix in _get_prefixes(name):
            names_by_prefix[prefix].append(name)
    related_entries = []
    for entry in entries:
        shorter_names = [prefix for prefix in _get_prefixes(entry.directory_name) if prefix in names]
        longer_names = names_by_prefix[entry.directory_name]
        related_entries.append(replace(entry, related_directory_names=(*shorter_names, *longer_names)))
    return related_entries


def _get_prefixes(name: str) -> list[str]:
    """Return the part of `name` before each underscore."""
    return [name[:index] for index, character in enumerate(name) if character == "_"]


def _get_directory_name(name: str) -> str:
    name = sanitize_directory_name(name)
    return f"{name}_" if name.casefold() in ("", VOLUMES_TABLE, LESIONS_TABLE, UNUSED_TABLE, INDEX_PAGE) else name


def _raise_input_error(message: str, hints: SelectionHints = NO_HINTS) -> StudySources:
    raise InputError(message)
