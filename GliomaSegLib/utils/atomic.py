"""Atomic writes, with one writer at a time in each directory."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError

STAGING_PREFIX = ".partial-gliomaseg-"
LOCK_FILE = ".gliomaseg.lock"
LOCK_TIMEOUT_SECONDS = 30


@contextmanager
def open_atomic_directory(directory: Path) -> Iterator[Path]:
    """Lock `directory`, and yield a staging directory whose files move into it if the block succeeds."""
    with _lock_directory(directory):
        # On Windows, mkdtemp would give the files an owner-only ACL, which they keep when they are moved.
        staging_directory = directory / f"{STAGING_PREFIX}{secrets.token_hex(4)}"
        staging_directory.mkdir()
        try:
            yield staging_directory
            for file in sorted(staging_directory.iterdir(), key=lambda file: (file.suffix == ".json", file.name)):
                file.replace(directory / file.name)  # a JSON file describes the others, so it comes last
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def open_atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    with open_atomic_directory(path.parent) as staging_directory:
        yield staging_directory / path.name


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, and exclude other threads and processes from writing there. The lock is reentrant."""
    import filelock  # Slicer does not bundle it

    if directory.is_file():
        raise InputError(f"{directory} is a file, but the output must be a directory. Choose another name.")
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory.resolve() / LOCK_FILE, is_singleton=True)
    try:
        lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except filelock.Timeout as error:
        raise InputError(f"Another run is writing to {directory}. Wait for it, or choose another directory.") from error
    is_outermost = lock.lock_counter == 1
    try:
        if is_outermost:  # so any staging directory is that of a killed run
            for stale_directory in directory.glob(f"{STAGING_PREFIX}*"):
                shutil.rmtree(stale_directory, ignore_errors=True)
        yield
    finally:
        if is_outermost:
            with suppress(OSError):  # Windows cannot unlink an open file; there `release` does it
                (directory / LOCK_FILE).unlink()
        lock.release()
