"""The worker protocol: one JSON object per line.

Each request but a `SpeculativeRequest` is answered by any number of `ProgressEvent`s, then by a `DoneEvent` or an
`ErrorEvent`.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, assert_never

from ..core.options import Options
from ..core.sequences import SequenceName
from ..utils.errors import CheckFailure


@dataclass(frozen=True)
class SegmentationRequest:
    study_directory: Path
    """Written by `pack_study`. The worker answers there with `pack_result`."""
    options: Options
    accepted_checks: tuple[str, ...] = ()
    """The IDs of the content checks whose failure is overridden."""


@dataclass(frozen=True)
class SpeculativeRequest:
    """Segment, and cache the result of, a study for which a `SegmentationRequest` is likely to follow."""

    study_directory: Path
    """Written by `pack_study`. The worker removes it when done; the client does so to cancel the request."""
    options: Options


@dataclass(frozen=True)
class CohortRequest:
    """Segment the study `name` of the cohort at `path`, as a batch does."""

    path: Path
    output_directory: Path
    name: str
    options: Options


@dataclass(frozen=True)
class TableRequest:
    """Rewrite a cohort's tables. A `ProgressEvent` reports a table that had to be written under another name."""

    path: Path
    """The cohort, or `output_directory` if the scans' location is unknown."""
    output_directory: Path
    failures: dict[str, str]
    """The cause of each failed study, by name."""


@dataclass(frozen=True)
class ProgressEvent:
    stage: str


@dataclass(frozen=True)
class DoneEvent:
    """The result has been written."""


@dataclass(frozen=True)
class ErrorEvent:
    message: str
    failures: tuple[CheckFailure, ...] = ()
    """The failed content checks, if they caused the error."""
    traceback: str = ""
    """Of an unexpected exception, for the client's log."""


type WorkerRequest = SegmentationRequest | SpeculativeRequest | CohortRequest | TableRequest
type WorkerEvent = ProgressEvent | DoneEvent | ErrorEvent


def serialize_request(request: WorkerRequest) -> bytes:
    return _encode_line(asdict(request))


def deserialize_request(line: bytes) -> WorkerRequest:
    data = json.loads(line)
    if "failures" in data:
        return TableRequest(Path(data["path"]), Path(data["output_directory"]), data["failures"])
    options = Options(**data["options"])
    if "name" in data:
        return CohortRequest(Path(data["path"]), Path(data["output_directory"]), data["name"], options)
    if "accepted_checks" not in data:
        return SpeculativeRequest(Path(data["study_directory"]), options)
    return SegmentationRequest(Path(data["study_directory"]), options, tuple(data["accepted_checks"]))


def serialize_event(event: WorkerEvent) -> bytes:
    match event:
        case ProgressEvent():
            return _encode_line({"event": "progress", "stage": event.stage})
        case DoneEvent():
            return _encode_line({"event": "done"})
        case ErrorEvent():
            failures = [
                {"id": failure.id, "message": failure.message, "swap": failure.swap} for failure in event.failures
            ]
            return _encode_line(
                {"event": "error", "message": event.message, "failures": failures, "traceback": event.traceback}
            )
        case _:
            assert_never(event)


def deserialize_event(line: bytes) -> WorkerEvent:
    data = json.loads(line)
    match data["event"]:
        case "progress":
            return ProgressEvent(data["stage"])
        case "done":
            return DoneEvent()
        case "error":
            return ErrorEvent(data["message"], tuple(map(_deserialize_failure, data["failures"])), data["traceback"])
    raise ValueError(f"Unknown worker event {data['event']!r}.")


def _deserialize_failure(data: dict[str, Any]) -> CheckFailure:
    swap = data["swap"]
    return CheckFailure(data["id"], data["message"], (SequenceName(swap[0]), SequenceName(swap[1])) if swap else None)


def _encode_line(data: dict[str, Any]) -> bytes:
    return json.dumps(data, default=os.fspath).encode() + b"\n"
