"""Matching a stored result with a study's current scans."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.record import RunRecord
from ..core.result import Result
from ..core.sequences import SEQUENCES, SequenceName
from ..core.study import get_reference_sequence
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume
from ..io.result_directory import MEASUREMENTS_FILE, has_user_edits, open_result, read_measurements
from ..io.scan_choice import NO_SERIES, ChoiceError
from ..io.sources import ScanClassifier, StudySources, parse_input_fingerprint
from ..utils.errors import InputError
from .entry import CohortEntry, SelectionHints

MIN_GRADIENT_CORRELATION = 0.9
CHANGED_SCANS_CAUSE = "The scans have changed"


def find_entry_sources(entry: CohortEntry, directory: Path, classify: ScanClassifier | None) -> StudySources:
    """Return the study's scans. Between equal candidates, take those that the result in `directory` was made from."""
    hints = SelectionHints(classify)
    try:
        return entry.find_sources(hints)
    except ChoiceError as first_error:
        error = first_error
        with suppress(InputError):
            record = RunRecord.from_json(read_measurements(directory))
            for _ in SEQUENCES:  # each may have a tie
                hints = _add_stored_choice(hints, error, record)
                try:
                    sources = entry.find_sources(hints)
                except ChoiceError as next_error:
                    error = next_error
                    continue
                if matches_sources(directory, sources):
                    return sources
                break
        raise first_error from None


def _add_stored_choice(hints: SelectionHints, error: ChoiceError, record: RunRecord) -> SelectionHints:
    sequence = error.sequence
    if error.is_series:
        label = record.scans[sequence].series if sequence in record.scans else None
        return replace(hints, series={**hints.series, sequence: label or NO_SERIES})
    checksums = parse_input_fingerprint(record.input_fingerprint)[1].values()
    candidates = (StudySources({sequence: Path(choice)}) for choice in error.choices)
    unused_files = [
        other.get_files()[0] for other in candidates if other.compute_checksums()[sequence] not in checksums
    ]
    return replace(hints, excluded_files=hints.excluded_files.union(unused_files))


def check_no_edits_under_other_name(entry: CohortEntry, directory: Path, sources: StudySources) -> None:
    """Raise `InputError` if `directory` has no result, and an edited one of `sources` has a former name of `entry`."""
    for name in () if (directory / MEASUREMENTS_FILE).exists() else entry.related_directory_names:
        other, is_same_study = directory.with_name(name), False
        with suppress(InputError):
            is_same_study = has_user_edits(other) and matches_sources(other, sources)
        if is_same_study:
            raise InputError(
                f"{other} holds an edited or reviewed mask of these scans, but the study's name has changed. "
                f"Rename that directory to {directory.name}, or move it away to segment the scans again."
            )


def matches_sources(directory: Path, sources: StudySources) -> bool:
    """Return whether `sources` holds the scans of the result in `directory`, perhaps copied or renamed."""
    record = RunRecord.from_json(read_measurements(directory))
    file_fingerprint, checksums = parse_input_fingerprint(record.input_fingerprint)
    if file_fingerprint == sources.compute_file_fingerprint():
        return True
    if not checksums:  # an older result, or one of images in memory
        return _matches_reference_scan(open_result(directory), sources)
    current_checksums = sources.compute_checksums()
    matches = [checksums[name] == checksum for name, checksum in current_checksums.items() if name in checksums]
    return bool(matches) and all(matches)


def _matches_reference_scan(result: Result, sources: StudySources) -> bool:
    sequence = get_reference_sequence(result.record.sequences)
    if sequence not in sources.scans:
        return False
    return matches_scan(
        result, sequence, StudySources({sequence: sources.scans[sequence]}).read().scans[sequence].volume
    )


def matches_scan(result: Result, sequence: SequenceName, volume: Volume) -> bool:
    """Return whether the gradients of `volume`, which must be aligned with `result`, correlate with its layer's."""
    stored = result.layers[sequence]
    current = resample_volume(volume, stored.grid)
    is_unclipped = (stored.array > 1) & (stored.array < 255) & np.isfinite(current)
    is_valid = is_unclipped[..., 1:] & is_unclipped[..., :-1]
    stored_gradient, current_gradient = (
        np.diff(np.nan_to_num(array).astype(float))[is_valid] for array in (stored.array, current)
    )
    return bool(
        stored_gradient @ current_gradient
        > MIN_GRADIENT_CORRELATION * np.linalg.norm(stored_gradient) * np.linalg.norm(current_gradient)
    )
