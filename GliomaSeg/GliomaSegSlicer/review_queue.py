"""A cohort's studies in review order: their states, their background segmentation, and reading them ahead."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from GliomaSegLib.analysis.review_candidates import find_review_candidates
from GliomaSegLib.cohort.entry import VOLUMES_TABLE
from GliomaSegLib.cohort.outcome import ReviewState
from GliomaSegLib.cohort.scan_matching import CHANGED_SCANS_CAUSE, find_entry_sources, matches_sources
from GliomaSegLib.cohort.worklist import Worklist
from GliomaSegLib.core.findings import FindingKind
from GliomaSegLib.core.options import Options
from GliomaSegLib.core.record import RunRecord
from GliomaSegLib.core.review_candidate import ReviewCandidate
from GliomaSegLib.core.sequences import SequenceName
from GliomaSegLib.imaging.volume import Volume
from GliomaSegLib.models.config import ModelConfig
from GliomaSegLib.utils.errors import InputError, describe_error
from GliomaSegLib.validation.scan_classifier import create_scan_classifier
from GliomaSegLib.worker.cohort_requests import write_tables
from GliomaSegLib.worker.messages import CohortRequest, ErrorEvent, ProgressEvent, TableRequest

from .mrml.scans import match_scans
from .storage import StoredResult, compute_signature
from .worker_client import WorkerClient
from .worklist_item import StudyState, WorklistItem

PREFETCH_TIME_SLICE_S = 0.02
TABLE_INTERVAL_S = 60
"""While studies are being segmented, the tables are rewritten at most this often, unless the reader saves."""


@dataclass(frozen=True)
class StudyContent:
    stored: StoredResult | None
    """None if the study has no result of its current scans."""
    scans: dict[SequenceName, Volume]
    files: Sequence[Path] = ()
    """Of `scans`."""
    scan_error: str = ""
    """Why `scans` is empty, although their location is known."""
    candidates: list[ReviewCandidate] | None = None
    """None unless the study was read ahead."""


class ReviewQueue:
    """Non-blocking: call `poll` repeatedly. A worker of its own segments the studies and writes the tables."""

    def __init__(self, path: Path, output_directory: Path | None, create_worker: Callable[[], WorkerClient]) -> None:
        """`path` and `output_directory` are those of `Worklist`. Any thread can call this."""
        self._worklist = worklist = Worklist(path, output_directory)
        self.cohort_path, self.output_directory = worklist.cohort_path, worklist.output_directory
        self.requested_item: WorklistItem | None = None
        """The study to segment before all others."""
        self.table_message = ""
        """Why the last update of the tables failed, or went to another file."""
        self._create_worker = create_worker
        self._worker: WorkerClient | None = None
        self._request: CohortRequest | TableRequest | None = None
        self._table_due_time: float | None = None
        self._executor = ThreadPoolExecutor(1)
        self._prefetch: tuple[WorklistItem, Future[StudyContent]] | None = None
        self._items: dict[str, WorklistItem] = {}
        for outcome in worklist.list_studies():
            self._items[outcome.name] = item = WorklistItem(outcome.name, worklist.get_result_directory(outcome.name))
            if outcome.has_result:
                is_edited = outcome.review_state == ReviewState.EDITED
                item.set_segmented(outcome.uncertainty, is_edited=is_edited, is_reviewed=outcome.is_reviewed)
            elif self.cohort_path:  # a failed study is retried, since the user may have repaired its files
                item.set_waiting(outcome.cause)
            else:
                item.set_failed(outcome.cause or "It is not segmented. Choose the folder of the scans.")
        self.output_directory.mkdir(parents=True, exist_ok=True)
        if not (self.output_directory / VOLUMES_TABLE).exists():
            self._schedule_tables()

    @property
    def items(self) -> list[WorklistItem]:
        """The segmented studies, least certain first, then the waiting ones, then the failed ones."""
        return sorted(
            self._items.values(),
            key=lambda item: (item.state is StudyState.FAILED, not item.has_result, -(item.uncertainty or 0)),
        )

    @property
    def is_segmenting(self) -> bool:
        return any(item.is_queued for item in self._items.values())

    def find_next(self, current: WorklistItem | None) -> WorklistItem | None:
        """Return the least certain unreviewed study other than `current`. Those that the reader skipped come last."""
        items = [item for item in self.items if item.has_result and item.state is not StudyState.REVIEWED]
        return min((item for item in items if item is not current), key=lambda item: item.was_opened, default=None)

    @property
    def is_table_current(self) -> bool:
        return self._table_due_time is None and not isinstance(self._request, TableRequest)

    def poll(self, options: Options) -> bool:
        """Advance the prefetch and the worker. Return whether the worker has started or finished a request."""
        if self._prefetch and not self._prefetch[1].done():
            time.sleep(PREFETCH_TIME_SLICE_S)  # Slicer holds the GIL while it is idle, which would starve the thread
        had_request = bool(self._request)
        self._receive_events()
        if self._request:
            return False
        path = self.cohort_path or self.output_directory
        waiting = [item for item in self._items.values() if item.state is StudyState.WAITING]
        if self._table_due_time is not None and (not waiting or self._table_due_time <= time.monotonic()):
            self._table_due_time, self.table_message = None, ""
            self._send_request(TableRequest(path, self.output_directory, self._get_failures()))
        elif waiting:
            item = self.requested_item if self.requested_item in waiting else waiting[0]
            item.state = StudyState.SEGMENTING
            self._send_request(CohortRequest(path, self.output_directory, item.name, options))
        return had_request or bool(self._request)

    def prefetch(self, item: WorklistItem | None) -> None:
        """Start reading `item` in a thread."""
        if item and not (self._prefetch and self._prefetch[0] is item):
            if self._prefetch:
                self._prefetch[1].cancel()
            self._prefetch = item, self._executor.submit(self._read_ahead, item)

    def read_study(self, item: WorklistItem) -> StudyContent:
        """Return the result and scans of `item`. If the result is of other scans, queue the study for segmentation."""
        content = None
        try:
            if self._prefetch and self._prefetch[0] is item:
                future, self._prefetch = self._prefetch[1], None
                content = future.result()
            if not (content and content.stored and content.stored.signature == compute_signature(item.directory)):
                content = self._read_content(item)
        except (InputError, OSError) as error:
            item.set_failed(describe_error(error))
            self._schedule_tables()
            raise InputError(f"{item.name}: {item.cause}") from error
        if content.stored:  # another program may have edited its mask since it was saved
            result = content.stored.result
            item.set_segmented(result.record.uncertainty, is_edited=result.edited, is_reviewed=result.reviewed)
        elif item.has_result:
            item.set_waiting(f"{CHANGED_SCANS_CAUSE} since the study was segmented.")
            self._schedule_tables()
        return content

    def record_save(self, item: WorklistItem) -> None:
        """Update the state of `item` and schedule the tables' update, after its result directory has been written."""
        item.read_state()
        self._table_due_time = 0

    def close(self) -> None:
        """Stop the background work, and bring the tables up to date."""
        self._stop_worker()
        self._executor.shutdown(cancel_futures=True)
        if not self.is_table_current:
            self._request = self._table_due_time = None
            write_tables(self._worklist, self._get_failures())

    def _schedule_tables(self) -> None:
        if self._table_due_time is None:
            self._table_due_time = time.monotonic() + TABLE_INTERVAL_S

    def _get_failures(self) -> dict[str, str]:
        return {name: item.cause for name, item in self._items.items() if item.cause}

    def _send_request(self, request: CohortRequest | TableRequest) -> None:
        if not (self._worker and self._worker.is_alive):
            self._stop_worker()
            self._worker = self._create_worker()
        self._worker.send_request(request)
        self._request = request

    def _receive_events(self) -> None:
        request = self._request
        for event in self._worker.read_events() if self._worker and request else ():
            if isinstance(event, ProgressEvent):
                self.table_message = event.stage
                continue
            self._request, error = None, event.message if isinstance(event, ErrorEvent) else ""
            if not isinstance(request, CohortRequest):
                self.table_message = f"The tables were not updated. {error}" if error else self.table_message
                continue
            if error:
                self._items[request.name].set_failed(error)
            else:
                self._items[request.name].read_state()
            self._schedule_tables()

    def _stop_worker(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None

    def _read_ahead(self, item: WorklistItem) -> StudyContent:
        content = self._read_content(item)
        return replace(content, candidates=find_review_candidates(content.stored.result)) if content.stored else content

    def _read_content(self, item: WorklistItem) -> StudyContent:
        stored = StoredResult.read(item.directory) if item.has_result else None
        if not self.cohort_path:
            return StudyContent(stored, {})
        try:
            sources = find_entry_sources(
                self._worklist.get_entry(item.name), item.directory, create_scan_classifier(ModelConfig.open())
            )
            if stored and not matches_sources(item.directory, sources):
                return StudyContent(None, {})
            scans = {sequence: scan.volume for sequence, scan in sources.read().scans.items()}
        except (InputError, OSError) as error:
            return StudyContent(stored, {}, scan_error=describe_error(error))
        if stored and _may_have_other_sequences(stored.result.record):
            scans = {sequence: scans[key] for sequence, key in match_scans(stored.result, scans).items()}
        return StudyContent(stored, scans, sources.get_files())


def _may_have_other_sequences(record: RunRecord) -> bool:
    """Return whether the run, or the user in Slicer, may have assigned the scans otherwise than their names do."""
    kinds = {finding.kind for finding in record.findings}
    return not record.input_fingerprint or FindingKind.REASSIGNED_SEQUENCE in kinds
