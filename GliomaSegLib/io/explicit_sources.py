"""Checking and opening the scans that the user names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..core.sequences import SEQUENCES, SequenceName
from ..core.study import Scan
from ..utils.errors import InputError
from .image_files import get_image_stem
from .listing import iterate_files
from .scan_choice import NO_SERIES
from .sources import ScanSource, StudySources


def check_arguments(
    study: Path | None,
    scan_paths: Mapping[SequenceName, object],
    order: Sequence[str],
    labels: Mapping[SequenceName, str],
) -> None:
    """Raise `InputError` for any argument that would otherwise be ignored."""
    if study and not study.exists():
        raise InputError(f"{study} does not exist.")
    if study and study.is_file() and not order:
        raise InputError(f"{study} is a file. Give a study's directory, or the order of its volumes with --order.")
    if order and not (study and study.is_file()):
        raise InputError("--order names the volumes of a 4-D file. Give that file in place of the study's directory.")
    if labels and not (study and study.is_dir()):
        raise InputError("--series chooses among DICOM series. Give the study's directory too.")
    for sequence in labels:
        if sequence not in SEQUENCES:
            raise InputError(f"'{sequence}' in series is not a sequence. Choose from {', '.join(SEQUENCES)}.")
        if sequence in scan_paths:
            display_name = SequenceName(sequence).display_name
            raise InputError(f"Both --{sequence} and --series choose the {display_name}. Keep one.")
    numbers = [label for label in labels.values() if label != NO_SERIES]
    if len(set(numbers)) < len(numbers):
        raise InputError("One series is chosen for two sequences. Choose one for each, with its letter if it has one.")


def open_scan_sources(scan_paths: Mapping[SequenceName, Path | Scan]) -> StudySources:
    scans: dict[SequenceName, ScanSource] = dict(scan_paths)
    records = {}
    for sequence, path in scan_paths.items():
        if isinstance(path, Path) and path.exists() and not get_image_stem(path):
            from .dicom_selection import find_single_series

            selection = find_single_series(
                iterate_files(path) if path.is_dir() else [path], path, SequenceName(sequence)
            )
            scans[sequence], records[sequence] = selection.chosen[sequence], selection.create_record(sequence)
    return StudySources(scans, explicit_sequences=frozenset(scans), records=records)
