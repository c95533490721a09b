"""The parts of a study's name."""

import re
from collections.abc import Iterator

from pathvalidate import sanitize_filename

MAX_DIRECTORY_NAME_LENGTH = 120
WORD_PATTERN = re.compile(r"[^\W_]+")
_SESSION = (
    r"(?:ses|session|visit|tp|timepoint|week|month|day|fu|follow-?up)[-_ ]?\d+|ses-[a-z0-9]+|"
    r"baseline|follow-?up|(?:pre|post)-?op|(?:19|20)\d\d-\d\d-\d\d|(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d"
)
_NAME_PATTERNS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:^|_)(sub-[a-z0-9]+)_(ses-[a-z0-9]+)(?:_|$)",
        r"(?:^|_)(BraTS-\w{3}-\d{5})-(\d{3})$",
        rf"^(.*\d.*?)[-_ ]({_SESSION})$",
    )
)


def parse_study_name(name: str) -> tuple[str, str]:
    """Return the subject and the session in `name`. A name without a session is the subject's."""
    match = next(filter(None, (pattern.search(name) for pattern in _NAME_PATTERNS)), None)
    return (match[1], match[2]) if match else (name, "")


def sanitize_directory_name(name: str) -> str:
    """Return `name` as one visible path component that is valid on every platform."""
    return sanitize_filename(re.sub(r"^[. ]|[. ]$", "_", name[:MAX_DIRECTORY_NAME_LENGTH]), replacement_text="_")


def iterate_prefixes(name: str) -> Iterator[str]:
    """Yield `name` up to the end of each of its words, longest first."""
    return (name[: word.end()] for word in reversed(list(WORD_PATTERN.finditer(name))))
