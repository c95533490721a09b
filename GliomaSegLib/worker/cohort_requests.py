"""The worker's requests about a cohort."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ..cohort.outcome import StudyStatus
from ..cohort.worklist import Worklist
from ..utils.errors import InputError
from ..utils.progress import ProgressCallback
from .messages import CohortRequest, TableRequest

_table_messages: list[str] = []


def segment_cohort_study(request: CohortRequest) -> None:
    from ..cohort.study_runner import run_study

    entry = _open_worklist(request.path, request.output_directory).get_entry(request.name)
    outcome = run_study(entry, request.output_directory, request.options)
    if outcome.status is StudyStatus.FAILED:
        raise InputError(outcome.cause)


def update_cohort_tables(request: TableRequest, on_message: ProgressCallback) -> None:
    write_tables(_open_worklist(request.path, request.output_directory), request.failures)
    if _table_messages:
        on_message(" ".join(_table_messages))
    _table_messages.clear()


def write_tables(worklist: Worklist, failures: Mapping[str, str]) -> None:
    """Rewrite the tables of `worklist`. `failures` has the cause of each failed study, by name."""
    for entry in worklist.entries:
        status = StudyStatus.FAILED if entry.name in failures else StudyStatus.DONE
        worklist.record_run(entry.name, status, failures.get(entry.name, ""))
    worklist.write_tables()


@cache
def _open_worklist(path: Path, output_directory: Path) -> Worklist:
    """A client starts a new worker each time that it opens a cohort, so the studies are discovered once."""
    return Worklist(path, None if path == output_directory else output_directory, on_message=_table_messages.append)
