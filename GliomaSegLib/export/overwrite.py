"""The check that protects existing output files."""

from collections.abc import Iterable
from pathlib import Path

from ..utils.errors import InputError


def check_not_existing(paths: Iterable[Path], *, overwrite: bool) -> None:
    """Raise `InputError` if one of `paths` exists and `overwrite` is False."""
    existing_path = next(filter(Path.exists, paths), None)
    if existing_path and not overwrite:
        raise InputError(f"{existing_path} exists. Choose another name, or replace it with --overwrite.")
