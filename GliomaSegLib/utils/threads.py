"""Runs independent work in threads. numpy, ITK and ONNX Runtime release the GIL."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

MAX_DEFAULT_THREADS = 16


def get_thread_count() -> int:
    """Return `OMP_NUM_THREADS`, or else the number of processors that this process may use, up to a limit."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return (value.isdecimal() and int(value)) or min(available, MAX_DEFAULT_THREADS)


def map_in_threads[Key, Value, Output](
    function: Callable[[Key, Value], Output], items: Mapping[Key, Value]
) -> dict[Key, Output]:
    """Return `function` of each key and value of `items`. If several calls raise, the first key's error is raised."""
    with ThreadPoolExecutor(get_thread_count()) as pool:
        return dict(zip(items, pool.map(function, items, items.values()), strict=True))
