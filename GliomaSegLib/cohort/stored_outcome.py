"""The outcome of a saved result. It is cached beside the result, so that a cohort's tables are rewritten quickly."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..analysis.lesion_columns import LESION_COLUMNS, TUMOUR_COLUMNS, measure_tumour
from ..core.record import RunRecord
from ..core.result import Result
from ..core.volumes import RegionVolumes
from ..io.result_directory import (
    LABEL_MAP_FILE,
    MEASUREMENTS_FILE,
    SEGMENTATION_FILE,
    has_user_edits,
    open_result,
    read_measurements,
    save_edits,
    save_result,
)
from ..utils.atomic import open_atomic_directory, open_atomic_file
from ..utils.version import __version__
from .entry import CohortEntry
from .outcome import ReviewState, StudyOutcome, StudyStatus
from .thumbnail import read_thumbnail, write_thumbnail

CACHE_FILE = ".gliomaseg-outcome.json"
_CACHED_FIELDS = (
    *("status", "volumes_ml", "at_least", "uncertainty", "finding_kinds", "overrides", "sequences"),
    *("series", "review_state", "method", "model_version", "tumour", "lesions"),
)


def save_and_measure(
    entry: CohortEntry, result: Result, directory: Path, *, overwrite: bool = False, locate: bool = False
) -> StudyOutcome:
    """Save `result` in `directory`, and return its outcome. With `overwrite`, replace an edited mask too."""
    with open_atomic_directory(directory):  # the lock ensures that the cache key is that of this result's files
        (save_edits if overwrite else save_result)(result, directory)
        cache_key, is_kept = compute_result_digest(directory), overwrite and has_user_edits(directory)
    return _measure_result(entry, result, directory, cache_key, is_kept=is_kept, locate=locate)


def read_outcome(entry: CohortEntry, directory: Path, *, locate: bool = False) -> StudyOutcome:
    """Return the outcome of the mask in `directory` as it is now.

    It is measured only if its files have changed, or if `locate` is set and it has not been located.
    """
    if (not locate or _is_located(directory)) and (outcome := read_cached_outcome(entry, directory)):
        return replace(
            outcome, thumbnail=read_thumbnail(directory) or write_thumbnail(open_result(directory), directory)
        )
    cache_key = compute_result_digest(directory)
    result = open_result(directory)
    return _measure_result(entry, result, directory, cache_key, is_kept=has_user_edits(directory), locate=locate)


def read_cached_outcome(entry: CohortEntry, directory: Path) -> StudyOutcome | None:
    """Return the outcome without its thumbnail, or None if the cache is missing, damaged or outdated."""
    try:
        cache = json.loads((directory / CACHE_FILE).read_bytes())
        values = {name: cache[name] for name in _CACHED_FIELDS}
        values |= {"status": StudyStatus(values["status"]), "review_state": ReviewState(values["review_state"])}
        return entry.create_outcome(**values) if cache["key"] == compute_result_digest(directory) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def read_saved_outcome(entry: CohortEntry, directory: Path) -> StudyOutcome:
    """Return what `measurements.json` states. It has no lesions, and no edit that another program has made since."""
    measurements = read_measurements(directory)
    record = RunRecord.from_json(measurements)
    review_state = ReviewState.from_flags(
        edited=measurements["edited"], reviewed=record.reviewed_mask == measurements["mask"]
    )
    is_kept = bool(measurements["edited"] or record.reviewed_mask or record.drawn_diameters)
    finding_kinds = [finding.kind.value for finding in record.findings]
    return _create_outcome(entry, record, measurements["volumes_ml"], finding_kinds, review_state, is_kept)


def may_be_edited(directory: Path) -> bool:
    """Return whether a mask file was written after the result was saved."""
    mask_times = [(directory / name).stat().st_mtime_ns for name in (LABEL_MAP_FILE, SEGMENTATION_FILE)]
    return max(mask_times) > (directory / MEASUREMENTS_FILE).stat().st_mtime_ns


def _is_located(directory: Path) -> bool:
    """Return whether the cache, current or not, has the location. A result that was located stays so after an edit."""
    try:
        return bool(json.loads((directory / CACHE_FILE).read_bytes())["is_located"])
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _measure_result(
    entry: CohortEntry, result: Result, directory: Path, cache_key: str, *, is_kept: bool, locate: bool
) -> StudyOutcome:
    review_state = ReviewState.from_flags(edited=result.edited, reviewed=result.reviewed)
    finding_kinds = [finding.kind.value for finding in result.findings]
    locate = locate or _is_located(directory)
    tumour, lesions = measure_tumour(result, locate=locate)
    outcome = replace(
        _create_outcome(entry, result.record, result.volumes_ml, finding_kinds, review_state, is_kept),
        at_least=list(map(str, result.at_least)),
        tumour=tumour,
        lesions=lesions,
        thumbnail=write_thumbnail(result, directory),
    )
    cache = {"key": cache_key, "is_located": locate} | {name: getattr(outcome, name) for name in _CACHED_FIELDS}
    with open_atomic_file(directory / CACHE_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(cache), "utf-8")
    return outcome


def _create_outcome(
    entry: CohortEntry,
    record: RunRecord,
    volumes_ml: RegionVolumes,
    finding_kinds: Sequence[str],
    review_state: ReviewState,
    is_kept: bool,
) -> StudyOutcome:
    return entry.create_outcome(
        StudyStatus.KEPT if is_kept else StudyStatus.DONE,
        volumes_ml=volumes_ml,
        at_least=list(map(str, record.at_least)),
        uncertainty=record.uncertainty,
        finding_kinds=finding_kinds,
        overrides=record.overridden_checks,
        sequences=list(map(str, record.sequences)),
        series=[f"{sequence}={scan.series}" for sequence, scan in record.scans.items() if scan.series],
        review_state=review_state,
        method=record.provenance.options.method.value,
        model_version=record.provenance.model_version,
    )


def compute_result_digest(directory: Path) -> str:
    """Return the cache's key. It depends on the files' content, so that a copied result keeps its cache."""
    digest = hashlib.sha256(repr((__version__, TUMOUR_COLUMNS, LESION_COLUMNS)).encode())
    for name in (MEASUREMENTS_FILE, LABEL_MAP_FILE, SEGMENTATION_FILE):
        digest.update((directory / name).read_bytes() if (directory / name).is_file() else b"")
    return digest.hexdigest()
