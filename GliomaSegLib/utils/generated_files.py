"""HTML and image files that GliomaSeg regenerates. A trailing checksum distinguishes them from a user's files."""

import hashlib
import re
from pathlib import Path

from .atomic import open_atomic_file
from .errors import InputError

_RELEASE_0_1_SIGNATURE = re.compile(
    rb"""<!doctype html>.{0,300}'unsafe-inline'">\s+<title>GliomaSeg (report|cohort)</title>"""
    rb"|\x89PNG.{8}IHDR\x00\x00\x04\x92\x00\x00\x02\x8a.{0,40}Software\x00Matplotlib"  # the overlay, 1170 x 650
    rb"|\xff\xd8.{0,200}\xff\xc0\x00\x11\x08\x00\xc6\x01\x44",  # a thumbnail, 324 x 198
    re.DOTALL,
)
"""The start of the files of release 0.1, which have no checksum."""


def write_generated_file(path: Path, content: bytes, *, overwrite: bool = False) -> None:
    """Write HTML, PNG or JPEG `content`. Unless `overwrite` is set, replace only a generated file."""
    with open_atomic_file(path) as temporary_path:
        if not overwrite:
            check_replaceable(path)
        temporary_path.write_bytes(content + _create_trailer(content))


def is_generated_file(path: Path) -> bool:
    """Return whether `path` was written by `write_generated_file` and has not been modified since."""
    if not path.is_file():
        return False
    content = path.read_bytes()
    body = content[: -len(_create_trailer(b""))]
    return content == body + _create_trailer(body) or bool(_RELEASE_0_1_SIGNATURE.match(content))


def check_replaceable(path: Path) -> None:
    """Raise `InputError` if `path` exists and is not a generated file."""
    if path.exists() and not is_generated_file(path):
        raise create_foreign_file_error(path)


def create_foreign_file_error(path: Path) -> InputError:
    return InputError(
        f"{path} was not written by GliomaSeg, or was modified since. Move it, or choose another output directory."
    )


def _create_trailer(content: bytes) -> bytes:
    """Return an HTML comment. Image decoders ignore it too, since it follows the end marker."""
    return f"\n<!-- GliomaSeg sha256:{hashlib.sha256(content).hexdigest()} -->\n".encode()
