"""Errors whose message is written for the user."""

from collections.abc import Sequence
from dataclasses import dataclass

_OUT_OF_MEMORY_MARKERS = (
    "out of memory",
    "allocate memory",
    "not enough memory",
    "bad_alloc",
    "can't start new thread",
    "failed to map segment",
    "cannot map zero-fill pages",
    "paging file is too small",
)


class InputError(Exception):
    """The input cannot be used.

    Attributes:
        args: The message, which names the file or sequence, the cause and the remedy. `str(error)` returns it.
    """


@dataclass(frozen=True)
class CheckFailure:
    """One failed content check."""

    id: str
    """The check and the sequences that it concerns, as in `swapped:t1:t1ce`. It holds no file name."""
    message: str
    swap: tuple[str, str] | None = None
    """The two sequences whose exchange would resolve the failure."""


class ContentError(InputError):
    """A content check failed: an image does not match the sequence or patient that it is assigned to.

    Pass `override_checks=True` to segment the study regardless. `str(error)` has one line for each failure.

    Args:
        failures: The failed checks.

    Attributes:
        failures: Every failed check, with its `id` and `message`.
        swap: The first pair of sequences whose exchange would resolve a failure, or None.
    """

    def __init__(self, failures: Sequence[CheckFailure]) -> None:
        super().__init__(failures)
        self.failures = tuple(failures)

    def __str__(self) -> str:
        return "\n".join(failure.message for failure in self.failures)

    @property
    def swap(self) -> tuple[str, str] | None:
        """The first pair of sequences that a failure proposes to exchange."""
        return next((failure.swap for failure in self.failures if failure.swap), None)


def describe_error(error: Exception) -> str:
    """Return a message for the user about `error`."""
    if isinstance(error, InputError):
        return str(error)
    if is_out_of_memory(error):
        return "The computer ran out of memory. Close other programs and try again."
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'} could not be read or written: {error.strerror or error}."
    return f"GliomaSeg failed unexpectedly ({type(error).__name__}: {error}). Try again, and report it if it recurs."


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an allocation failed. torch, ITK, `threading` and the dynamic loader say so only in text."""
    return isinstance(error, MemoryError) or any(marker in str(error).lower() for marker in _OUT_OF_MEMORY_MARKERS)
