"""The non-blocking client of the worker process."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from GliomaSegLib.worker.messages import (
    ErrorEvent,
    WorkerEvent,
    WorkerRequest,
    deserialize_event,
    serialize_request,
)

from .paths import ROOT


class WorkerClient:
    """One worker process, and the private temporary directory through which scans and results are transferred."""

    def __init__(self, python_command: Sequence[str]) -> None:
        self.temporary_directory = Path(tempfile.mkdtemp(prefix="gliomaseg-"))
        # Slicer's own standard error is invalid when it is started from a desktop icon.
        self._log_file = tempfile.TemporaryFile()  # noqa: SIM115  closed by `close`
        self.process = subprocess.Popen(
            [*python_command, "-m", "GliomaSegLib.worker", str(self.temporary_directory)],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log_file,
            bufsize=0,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        # A reader thread would starve, since Slicer holds the GIL while it is idle.
        assert self.process.stdout
        os.set_blocking(self.process.stdout.fileno(), False)
        self._incomplete_line = b""
        self._has_exited = False

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None and not self._has_exited

    def send_request(self, request: WorkerRequest) -> None:
        assert self.process.stdin
        with suppress(OSError):  # `read_events` reports a terminated worker
            self.process.stdin.write(serialize_request(request))

    def read_events(self) -> list[WorkerEvent]:
        """Return the events that the worker has sent since the last call."""
        assert self.process.stdout
        output = self.process.stdout.read()
        if output == b"":
            self._has_exited = True
            return [self._create_exit_event()]
        *lines, self._incomplete_line = (self._incomplete_line + (output or b"")).split(b"\n")
        events = [deserialize_event(line) for line in lines if line.startswith(b"{")]  # the launcher may print, too
        for event in events:
            if isinstance(event, ErrorEvent) and event.traceback:
                logging.error("GliomaSeg's worker: %s", event.traceback)
        return events

    def close(self) -> None:
        """Terminate the worker. PythonSlicer is only a launcher: its interpreter exits when standard input closes."""
        with self.process:
            self.process.kill()
        shutil.rmtree(self.temporary_directory, ignore_errors=True)
        self._log_file.close()

    def _create_exit_event(self) -> ErrorEvent:
        """Name the exception that ended the worker. Without one, the system has probably killed it."""
        self._log_file.seek(0)
        log = self._log_file.read().decode(errors="replace").strip()
        logging.error("GliomaSeg's worker exited: %s", log)
        if "Traceback" in log:
            return ErrorEvent(f"The segmentation process ended unexpectedly: {log.splitlines()[-1]}")
        return ErrorEvent(
            "The segmentation process ended unexpectedly, perhaps for lack of memory. Close other programs and retry."
        )
