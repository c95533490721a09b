"""One study of a cohort, on this machine or on a cluster's worker."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from ..core.options import Options
from ..core.record import RunRecord
from ..io.result_directory import RESULT_FILES, has_user_edits, read_measurements
from ..io.sources import StudySources, parse_input_fingerprint
from ..models.config import ModelConfig
from ..pipeline import create_provenance, load_study, segment_loaded_study
from ..utils.errors import InputError
from ..utils.process import release_memory
from ..utils.progress import ProgressCallback, ignore_progress
from ..validation.scan_classifier import create_scan_classifier
from .entry import CohortEntry, describe_study_error
from .outcome import StudyOutcome, StudyStatus
from .scan_matching import CHANGED_SCANS_CAUSE, check_no_edits_under_other_name, find_entry_sources, matches_sources
from .stored_outcome import read_cached_outcome, read_outcome, save_and_measure


def run_study(
    entry: CohortEntry,
    output_directory: Path,
    options: Options,
    progress: ProgressCallback = ignore_progress,
    *,
    locate: bool = False,
    inference_lock: AbstractContextManager[object] | None = None,
) -> StudyOutcome:
    """Segment and save one study, unless its stored result is current, edited or reviewed.

    Any `Exception` becomes a failed outcome. With `locate`, the outcome has the location's columns.
    `inference_lock` is held while the networks run.
    """
    directory = output_directory / entry.directory_name
    try:
        model = ModelConfig.open(options.models)
        if entry.has_unique_name and _has_user_edits(entry, directory):
            return _keep_user_result(entry, directory, model, locate)
        sources = find_entry_sources(entry, directory, create_scan_classifier(model))
        if _is_up_to_date(directory, sources, model, options):
            return _add_sources(read_outcome(entry, directory, locate=locate), sources)
        check_no_edits_under_other_name(entry, directory, sources)
        study = load_study(sources.read(), options, progress)
        with inference_lock or nullcontext():
            result = segment_loaded_study(study, model, options, progress)
        del study
        outcome = _add_sources(save_and_measure(entry, result, directory, locate=locate), sources)
        return replace(outcome, unused_inputs=result.unused_inputs)
    except Exception as error:
        return entry.create_failed_outcome(error)
    finally:
        release_memory(between_studies=True)


def _has_user_edits(entry: CohortEntry, directory: Path) -> bool:
    cached_outcome = read_cached_outcome(entry, directory)
    return cached_outcome.status is StudyStatus.KEPT if cached_outcome else has_user_edits(directory)


def _is_up_to_date(directory: Path, sources: StudySources, model: ModelConfig, options: Options) -> bool:
    """Return whether the result has the current files, package version, `model` and `options`, on any device."""
    if not all(map(Path.is_file, [*(directory / name for name in RESULT_FILES), *sources.get_files()])):
        return False
    record = RunRecord.from_json(read_measurements(directory))
    file_fingerprint, _ = parse_input_fingerprint(record.input_fingerprint)
    provenance = create_provenance(model, options, record.provenance.options.device)
    return file_fingerprint == sources.compute_file_fingerprint() and record.provenance == provenance


def _keep_user_result(entry: CohortEntry, directory: Path, model: ModelConfig, locate: bool) -> StudyOutcome:
    """Measure the edited or reviewed result in `directory`. Raise `InputError` if it is of other scans."""
    outcome = read_outcome(entry, directory, locate=locate)
    try:
        sources = find_entry_sources(entry, directory, create_scan_classifier(model))
        is_same_study = matches_sources(directory, sources)
    except (InputError, OSError) as error:  # the user may have made the result with `segment`, choosing its scans
        return replace(outcome, cause=f"The mask was not compared with the scans. {describe_study_error(error)}")
    if not is_same_study:
        raise InputError(
            f"{CHANGED_SCANS_CAUSE} since the mask in {directory} was edited or reviewed, or that mask is of another "
            "study with this name. It is untouched. Move that directory to segment the current scans."
        )
    return _add_sources(outcome, sources)


def _add_sources(outcome: StudyOutcome, sources: StudySources) -> StudyOutcome:
    scan_files = {str(sequence): scan for sequence, scan in sources.scans.items() if isinstance(scan, Path)}
    return replace(outcome, unused_inputs=sources.unused_inputs, scan_files=scan_files)
