"""Removes identifiers from the messages that a result stores."""

from ..core.sequences import SequenceName
from ..core.study import Study


def remove_scan_names(message: str, study: Study) -> str:
    """Return `message` without the names of `study.scans`, since a file name can identify the patient."""
    for sequence in study.scans:
        message = message.replace(study.describe_scan(sequence), SequenceName(sequence).display_name)
    return message
