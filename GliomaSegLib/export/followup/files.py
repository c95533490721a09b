"""Writing a follow-up's directory."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...analysis.followup.timeline import FollowUp
from ...utils.atomic import open_atomic_directory
from ...utils.errors import InputError
from ...utils.generated_files import is_generated_file
from ...utils.tables import write_table
from ..document import write_document
from .page import create_followup_document

JSON_FILE, TABLE_FILE, LESIONS_FILE = "followup.json", "followup.csv", "followup-lesions.csv"
PAGE_FILES = ("followup.html", "followup.pdf")
CHECKSUMS_KEY = "checksums"
LESION_COLUMNS = (
    *("visit", "day", "lesion", "kind", "role", "side", "new", "in_sum", "volume_ml", "longest_mm"),
    *("perpendicular_mm", "product_mm2", "plane", "measurability", "part_count", "merged_with"),
)


def write_followup(followup: FollowUp, directory: Path, name: str | None = None, *, overwrite: bool = False) -> None:
    """Write all files of `followup`. Unless `overwrite` is set, replace only unmodified files of an earlier one."""
    document, content = create_followup_document(followup, name), followup.to_json()
    lesion_rows = [
        {
            "visit": visit["visit"],
            "day": visit["day"],
            **lesion,
            "merged_with": " ".join(map(str, lesion["merged_with"])),
        }
        for visit in content["timepoints"]
        for lesion in visit["lesions"]
    ]
    with open_atomic_directory(directory) as staging_directory:
        for file_name in PAGE_FILES:
            write_document(document, staging_directory / file_name)
        write_table(staging_directory / TABLE_FILE, [timepoint.to_row() for timepoint in followup.timepoints])
        write_table(staging_directory / LESIONS_FILE, lesion_rows, LESION_COLUMNS)
        content[CHECKSUMS_KEY] = _compute_checksums(content, staging_directory)
        (staging_directory / JSON_FILE).write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
        if not overwrite:
            check_no_foreign_files(directory)


def list_foreign_files(directory: Path) -> list[str]:
    """Return the files in `directory` that a follow-up would replace, but that GliomaSeg did not write as they are."""
    generated = {name for name in PAGE_FILES if is_generated_file(directory / name)}
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        content = json.loads((directory / JSON_FILE).read_bytes())
        stored = content.pop(CHECKSUMS_KEY)
        generated |= {
            name for name, checksum in _compute_checksums(content, directory).items() if stored[name] == checksum
        }
    names = (JSON_FILE, TABLE_FILE, LESIONS_FILE, *PAGE_FILES)
    return [name for name in names if (directory / name).exists() and name not in generated]


def check_no_foreign_files(directory: Path) -> None:
    if names := list_foreign_files(directory):
        raise InputError(
            f"{directory} holds {' and '.join(names)}, which GliomaSeg did not write or which changed since. "
            "Choose another directory, or continue with --overwrite."
        )


def _compute_checksums(content: dict[str, Any], directory: Path) -> dict[str, str]:
    contents = {
        name: (directory / name).read_bytes() for name in (TABLE_FILE, LESIONS_FILE) if (directory / name).is_file()
    }
    contents[JSON_FILE] = json.dumps(content).encode()
    return {name: hashlib.sha256(data).hexdigest()[:16] for name, data in contents.items()}
