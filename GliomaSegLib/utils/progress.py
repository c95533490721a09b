"""The callback that receives the name of each pipeline stage."""

from collections.abc import Callable

ProgressCallback = Callable[[str], object]


def ignore_progress(_stage: str) -> None:
    """Discard the stage name. This is the default `ProgressCallback`."""
