"""A computation in a thread, during which the window responds."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

import qt

TIME_SLICE_S = 0.02


class BackgroundTask[Value]:
    """Runs one function at a time. It must not touch MRML or Qt."""

    def __init__(self, parent: Any, on_done: Callable[[Future[Value]], object]) -> None:
        """`on_done` is called in the main thread, unless the task was cancelled or superseded."""
        self._on_done = on_done
        self._function: Callable[[], Value] | None = None
        self._future: Future[Value] | None = None
        self._timer = qt.QTimer(parent)
        self._timer.connect("timeout()", self._poll)

    @property
    def is_running(self) -> bool:
        return self._function is not None

    def start(self, function: Callable[[], Value]) -> None:
        """Run `function` once the current event has been handled."""
        self._function, self._future = function, None
        self._timer.start()

    def cancel(self) -> None:
        """Do not start the function or, if it is running, ignore its outcome."""
        self._timer.stop()
        self._function = self._future = None

    def _poll(self) -> None:
        assert self._function
        future = self._future = self._future or _run_in_thread(self._function)
        if wait([future], TIME_SLICE_S).done:  # waiting releases the GIL, which Slicer holds while it is idle
            self.cancel()
            self._on_done(future)


def _run_in_thread[Value](function: Callable[[], Value]) -> Future[Value]:
    """Run `function` in a daemon thread: an executor's thread would delay Slicer's exit until it returns."""
    future: Future[Value] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run_function, daemon=True).start()
    return future
