"""Listing the input files below a directory, and reporting each path that is skipped."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .image_files import get_image_stem
from .result_directory import LAYERS_FILE, REPORT_FILE, RESULT_FILES

THUMBNAIL_FILE = "thumbnail.jpg"
RESULT_DIRECTORY_FILES = {*RESULT_FILES, REPORT_FILE, THUMBNAIL_FILE}
EXPORTED_LAYERS = {"automatic.nii.gz", "brain.nii.gz"}
UNREADABLE_DIRECTORY_REASON = "the directory cannot be read"
UNSUPPORTED_SUFFIXES = {".hdr", ".img", ".mgh", ".mgz", ".mnc", ".par", ".rec", ".7z", ".gz", ".rar", ".tar", ".zip"}
"""Of image formats that are not read, and of archives."""
DOCUMENT_SUFFIXES = {".csv", ".html", ".jpg", ".json", ".log", ".md", ".npz", ".pdf", ".png", ".tsv", ".txt", ".xlsx"}

UnusedCallback = Callable[[Path, str], None]
"""Called with a path that is not used, and the reason."""


def ignore_unused(path: Path, reason: str) -> None:
    """The `UnusedCallback` of a caller that reports nothing."""


def iterate_files(
    root: Path, excluded: Path | None = None, *, recursive: bool = True, on_unused: UnusedCallback = ignore_unused
) -> Iterator[Path]:
    """Yield the files below `root`, except hidden files, GliomaSeg's own output, and the directory `excluded`."""
    walk = os.walk(
        root, followlinks=True, onerror=lambda error: on_unused(Path(error.filename), UNREADABLE_DIRECTORY_REASON)
    )
    for name, subdirectories, files in walk:
        directory = Path(name)
        if not (files or subdirectories):
            on_unused(directory, "the directory is empty")
        if directory != root and EXPORTED_LAYERS.issubset(files):
            on_unused(directory, "the directory holds a result's exported layers")
            subdirectories.clear()
            continue
        resolved = directory.resolve()
        candidates = sorted(subdirectories)
        subdirectories.clear()
        for subdirectory in candidates:
            path = directory / subdirectory
            target = path.resolve()
            if target == excluded:
                continue
            if subdirectory.startswith((".", "__MACOSX")):
                on_unused(path, "the directory is hidden")
            elif resolved.is_relative_to(target):
                on_unused(path, "the link points to its own parent directory")
            elif not recursive:
                on_unused(path, "every sequence was found outside this directory")
            else:
                subdirectories.append(subdirectory)
        generated_files = RESULT_DIRECTORY_FILES if LAYERS_FILE in files else ()
        yield from (
            directory / file for file in sorted(files) if not file.startswith(".") and file not in generated_files
        )


def is_unsupported_image(file: Path) -> bool:
    return file.suffix.lower() in UNSUPPORTED_SUFFIXES and not get_image_stem(file)


def may_be_dicom(file: Path) -> bool:
    """DICOM files have any suffix, `.img` included, so only image files and documents are ruled out."""
    return file.suffix.lower() not in DOCUMENT_SUFFIXES and not get_image_stem(file)


def format_list(names: Sequence[object], max_count: int = 8) -> str:
    """Join the first `max_count` of `names`, and append the number of omitted ones."""
    omitted_count = len(names) - max_count
    return "; ".join(map(str, names[:max_count])) + (f"; and {omitted_count} more" if omitted_count > 0 else "")
