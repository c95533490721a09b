"""A persistent process that reads requests from standard input and writes events to standard output."""

import os
import shutil
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from ..core.options import Options
from ..inference.runner import preload_networks
from ..models.config import ModelConfig
from ..utils.errors import ContentError, InputError, describe_error
from ..utils.process import release_memory, tune_process
from ..utils.progress import ProgressCallback
from .messages import (
    CohortRequest,
    DoneEvent,
    ErrorEvent,
    ProgressEvent,
    SegmentationRequest,
    SpeculativeRequest,
    TableRequest,
    WorkerEvent,
    WorkerRequest,
    deserialize_request,
    serialize_event,
)
from .run_cache import RunCache
from .study_transfer import pack_result

BACKGROUND_NICENESS = 10

_run_cache = RunCache()


def handle_request(request: WorkerRequest, send_event: Callable[[WorkerEvent], None]) -> None:
    def report_progress(stage: str) -> None:
        send_event(ProgressEvent(stage))

    if isinstance(request, SpeculativeRequest):
        _segment_speculatively(request)
        return
    try:
        if isinstance(request, SegmentationRequest):
            _segment_packed_study(request, report_progress)
        else:
            _handle_cohort_request(request, report_progress)
    except Exception as error:
        failures = error.failures if isinstance(error, ContentError) else ()
        details = "" if isinstance(error, InputError) else traceback.format_exc()
        send_event(ErrorEvent(describe_error(error), tuple(failures), details))
    else:
        send_event(DoneEvent())


def _segment_speculatively(request: SpeculativeRequest) -> None:
    def raise_if_cancelled(_: str) -> None:
        if not request.study_directory.exists():
            raise CancelledError

    with suppress(Exception):  # a `SegmentationRequest` for the study raises any error again, and reports it
        _run_cache.segment_study(request.study_directory, request.options, raise_if_cancelled)
    shutil.rmtree(request.study_directory, ignore_errors=True)


def _segment_packed_study(request: SegmentationRequest, report_progress: ProgressCallback) -> None:
    report_progress("Preparing the scans")
    directory = request.study_directory
    pack_result(
        *_run_cache.segment_study(directory, request.options, report_progress, request.accepted_checks), directory
    )
    _run_cache.release_study()  # after a failed check it is kept, for the run that overrides the check


def _handle_cohort_request(request: CohortRequest | TableRequest, on_message: ProgressCallback) -> None:
    from .cohort_requests import segment_cohort_study, update_cohort_tables

    if sys.platform != "win32":  # this worker runs in the background, and must not delay the reader's previews
        os.nice(max(0, BACKGROUND_NICENESS - os.nice(0)))
    if isinstance(request, CohortRequest):
        segment_cohort_study(request)
    else:
        update_cohort_tables(request, on_message)


def serve_requests(temporary_directory: Path) -> None:
    """Serve until standard input closes, as it does on any exit of the client. Then remove `temporary_directory`."""
    # Both streams use duplicated descriptors: on Windows, a blocking read of standard input blocks the loading of
    # libraries, and output that a library prints must not reach the event stream.
    null_descriptor = os.open(os.devnull, os.O_RDWR)  # first, so that it takes the number of a closed standard error
    request_stream, event_stream = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(null_descriptor, 0)
    os.dup2(null_descriptor, 1)
    request_lines: SimpleQueue[bytes] = SimpleQueue()

    def read_requests() -> None:
        for line in request_stream:
            request_lines.put(line)
        shutil.rmtree(temporary_directory, ignore_errors=True)
        os._exit(0)

    def send_event(event: WorkerEvent) -> None:
        event_stream.write(serialize_event(event))
        event_stream.flush()

    Thread(target=read_requests, daemon=True).start()
    tune_process()
    with suppress(InputError):  # the first request reports it
        preload_networks(ModelConfig.open(), Options(device="cpu"))

    while True:
        request = deserialize_request(request_lines.get())
        handle_request(request, send_event)
        release_memory(between_studies=isinstance(request, SpeculativeRequest))
