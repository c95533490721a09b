"""A cohort that a reader works through. This module does not import the pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.result import Result
from ..io.image_files import get_image_stem
from ..io.result_directory import LAYERS_FILE, MEASUREMENTS_FILE
from ..io.source_discovery import get_named_sequences
from ..utils.atomic import open_atomic_directory
from ..utils.errors import InputError
from ..utils.generated_files import is_generated_file
from ..utils.progress import ProgressCallback, ignore_progress
from ..utils.tables import read_table, unescape_cell
from .batch_files import CohortFiles
from .discovery import discover_studies
from .entry import DUPLICATE_NAME_CAUSE, INDEX_PAGE, VOLUMES_TABLE, CohortEntry, assign_directories, create_failed_entry
from .outcome import StudyOutcome, StudyStatus
from .scan_matching import CHANGED_SCANS_CAUSE
from .stored_outcome import (
    may_be_edited,
    read_cached_outcome,
    read_outcome,
    read_saved_outcome,
    save_and_measure,
)
from .thumbnail import read_thumbnail

MAX_MEASURED_COUNT = 3
"""If more results lack a current cache, as after an upgrade, only the edited ones are measured: the reader waits."""
NO_SCANS_CAUSE = "The scans of this study are unknown. Open the cohort's directory or table to segment it."


class Worklist:
    """The studies of a cohort and of its output directory. Processes can share that directory."""

    def __init__(
        self, path: Path, output_directory: Path | None = None, *, on_message: ProgressCallback = ignore_progress
    ) -> None:
        """Open a cohort's directory or table, or a directory of results. Nothing is written.

        A cohort's `output_directory` defaults to its sibling `NAME_gliomaseg`. `on_message` is called if a table had
        to be written under another name.
        """
        path = path.resolve()
        self.cohort_path = None if output_directory is None and is_output_directory(path) else path
        default_directory = path.with_name(f"{path.stem if path.is_file() else path.name}_gliomaseg")
        self.output_directory = (output_directory or default_directory).resolve() if self.cohort_path else path
        self._files = CohortFiles(self.output_directory, self.cohort_path, on_message)
        self._files.check_replaceable()
        self._failures: dict[str, str] = {}
        self._causes: dict[str, str] = {}
        entries = discover_studies(path, self.output_directory) if self.cohort_path else []
        self.entries = [*entries, *self._find_stored_entries(entries)]
        self._entries_by_name = {entry.name: entry for entry in self.entries}

    def get_entry(self, name: str) -> CohortEntry:
        return self._entries_by_name[name]

    def get_result_directory(self, name: str) -> Path:
        return self.output_directory / self.get_entry(name).directory_name

    def list_studies(self) -> list[StudyOutcome]:
        """Return the unreviewed results, least certain first, then the pending, failed and reviewed studies.

        No mask is decoded and no file is written, so the outcomes may lack lesions and edits made in other programs.
        """
        ranks = {StudyStatus.PENDING: 1, StudyStatus.FAILED: 2}
        return sorted(
            (self._read_outcome(entry, _read_for_list) for entry in self.entries),
            key=lambda outcome: (outcome.is_reviewed, ranks.get(outcome.status, 0), -(outcome.uncertainty or 0)),
        )

    def record_run(self, name: str, status: StudyStatus, cause: str = "") -> None:
        """Record the status and the cause that `run_study` returned, perhaps in another process."""
        self._failures.pop(name, None)
        self._causes.pop(name, None)
        (self._failures if status == StudyStatus.FAILED else self._causes)[name] = cause

    def save_result(self, name: str, result: Result) -> StudyOutcome:
        """Save the reader's `result` over the study's, and rewrite the cohort's tables."""
        outcome = save_and_measure(self.get_entry(name), result, self.get_result_directory(name), overwrite=True)
        self.record_run(name, outcome.status)
        self.write_tables()
        return outcome

    def write_tables(self) -> None:
        """Rewrite the tables and the index page from the result directories. Only changed masks are measured."""
        with open_atomic_directory(self.output_directory):  # of two writers, the later reads the later results
            directories = (self.output_directory / entry.directory_name for entry in self.entries)
            outdated_count = sum(
                (directory / MEASUREMENTS_FILE).exists() and not read_cached_outcome(entry, directory)
                for entry, directory in zip(self.entries, directories, strict=True)
            )
            read = read_outcome if outdated_count <= MAX_MEASURED_COUNT else _read_unless_automatic
            self._files.write_summaries([self._read_outcome(entry, read) for entry in self.entries])

    def _find_stored_entries(self, cohort_entries: Sequence[CohortEntry]) -> list[CohortEntry]:
        """Return the other studies in the volumes table or with a result, and restore the table's failures."""
        table = self.output_directory / VOLUMES_TABLE
        rows = read_table(table, ["study"]) if table.is_file() else []
        rows = [{column: unescape_cell(cell) for column, cell in row.items()} for row in rows]
        entries = []
        for row in rows:
            self.record_run(
                row["study"],
                StudyStatus.FAILED if row.get("status") == "failed" else StudyStatus.DONE,
                row.get("cause", ""),
            )
            entry = create_failed_entry(row["study"], NO_SCANS_CAUSE)
            entries.append(replace(entry, subject=row.get("subject", ""), session=row.get("session", "")))
        entries = assign_directories(entries)
        for entry in entries:  # the user may have resolved a failure with `gliomaseg segment`
            measurements = self.output_directory / entry.directory_name / MEASUREMENTS_FILE
            is_newer = measurements.exists() and measurements.stat().st_mtime_ns > table.stat().st_mtime_ns
            if is_newer and not self._failures.get(entry.name, "").startswith(CHANGED_SCANS_CAUSE):
                self.record_run(entry.name, StudyStatus.DONE)
        known_directories = {entry.directory_name for entry in cohort_entries}
        entries = [entry for entry in entries if entry.directory_name not in known_directories]
        known_directories |= {entry.directory_name for entry in entries}
        for directory in _find_result_directories(self.output_directory):
            if directory.name not in known_directories:
                (entry,) = assign_directories([create_failed_entry(directory.name, NO_SCANS_CAUSE)])
                entries.append(replace(entry, directory_name=directory.name))
        return entries

    def _read_outcome(self, entry: CohortEntry, read: Callable[[CohortEntry, Path], StudyOutcome]) -> StudyOutcome:
        directory = self.output_directory / entry.directory_name
        try:
            if not entry.has_unique_name:
                raise InputError(DUPLICATE_NAME_CAUSE)
            if entry.name in self._failures:
                return entry.create_outcome(StudyStatus.FAILED, cause=self._failures[entry.name])
            if not (directory / MEASUREMENTS_FILE).exists():
                return entry.create_outcome(StudyStatus.PENDING)
            outcome = read(entry, directory)
        except (InputError, OSError) as error:
            return entry.create_failed_outcome(error)
        return replace(outcome, cause=self._causes.get(entry.name, ""))


def is_output_directory(path: Path) -> bool:
    """Return whether `path` holds a cohort's results, as opposed to its scans."""
    results = _find_result_directories(path)
    return not any(map(_has_scans, results)) if results else is_generated_file(path / INDEX_PAGE)


def _has_scans(directory: Path) -> bool:
    return bool(get_named_sequences(directory, [file for file in directory.iterdir() if get_image_stem(file)]))


def _find_result_directories(path: Path) -> list[Path]:
    return sorted(file.parent for file in path.glob(f"[!.]*/{LAYERS_FILE}"))


def _read_for_list(entry: CohortEntry, directory: Path) -> StudyOutcome:
    return read_cached_outcome(entry, directory) or read_saved_outcome(entry, directory)


def _read_unless_automatic(entry: CohortEntry, directory: Path) -> StudyOutcome:
    """Like `read_outcome`, but an automatic result without a current cache is not measured, and has no lesions."""
    outcome = read_cached_outcome(entry, directory)
    if outcome is None:
        outcome = read_saved_outcome(entry, directory)
        if outcome.status is StudyStatus.KEPT or may_be_edited(directory):
            return read_outcome(entry, directory)
    return replace(outcome, thumbnail=read_thumbnail(directory))
