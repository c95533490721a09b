"""Stand-ins for `WorkerClient` that start no process."""

import tempfile
from pathlib import Path

from GliomaSegLib.worker import server
from GliomaSegLib.worker.messages import SpeculativeRequest
from GliomaSegLib.worker.run_cache import RunCache


class InProcessWorker:
    """Answers a request when its events are read: with `answer(request)`, or else with the real worker's handler."""

    is_alive = True

    def __init__(self, parent_directory, answer=lambda request: None):
        self.temporary_directory = Path(tempfile.mkdtemp(dir=parent_directory))
        self.request, self._answer = None, answer
        server._run_cache = RunCache()  # as in a new process

    def send_request(self, request):
        if isinstance(request, SpeculativeRequest):
            server.handle_request(request, None)
        else:
            self.request = request

    def read_events(self):
        if (events := self._answer(self.request)) is None:
            server.handle_request(self.request, (events := []).append)
        return events

    def close(self):
        self.is_alive = False
