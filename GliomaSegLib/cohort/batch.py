"""Segmentation of a cohort, locally or on a Dask cluster."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Semaphore

from tqdm import tqdm

from ..core.options import Options
from ..models.config import ModelConfig
from ..models.devices import choose_device
from ..utils.atomic import open_atomic_directory
from ..utils.errors import InputError
from ..utils.progress import ProgressCallback, ignore_progress
from .batch_files import CohortFiles
from .discovery import discover_studies
from .entry import CohortEntry
from .outcome import StudyOutcome
from .stored_outcome import read_outcome
from .study_runner import run_study

CONCURRENT_STUDY_COUNT = 3
CPU_INFERENCE_COUNT = 2
"""How many of them may run the networks at once, each with its own activations."""


def segment_cohort(
    cohort_path: Path,
    output_directory: Path,
    options: Options,
    *,
    bids: bool = False,
    locate: bool = False,
    scheduler_address: str | None = None,
    on_message: ProgressCallback = ignore_progress,
) -> list[StudyOutcome]:
    """Return each study's outcome, in the cohort's order. A second run repeats only what is missing or outdated.

    With `bids`, `output_directory` is also a BIDS derivative, as it always is for a cohort in BIDS.
    With `locate`, the tables have the lobes, the deep structures and the midline shift.
    `on_message` is called with each message for the user about the files in `output_directory`.
    """
    ModelConfig.open(options.models)  # an unusable model fails the batch, not each study
    cohort_path, output_directory = cohort_path.resolve(), output_directory.resolve()
    files = CohortFiles(output_directory, cohort_path, on_message, bids=bids)
    files.check_replaceable()
    root = cohort_path.parent if cohort_path.is_file() else cohort_path
    unused_paths: list[tuple[str, str]] = []
    entries = discover_studies(
        cohort_path, output_directory, lambda path, reason: unused_paths.append((str(path.relative_to(root)), reason))
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    if scheduler_address:
        outcome_iterator = _run_on_cluster(entries, output_directory, options, locate, scheduler_address)
    else:
        outcome_iterator = _run_locally(entries, output_directory, options, locate)
    with closing(outcome_iterator):
        outcomes = list(tqdm(outcome_iterator, desc="Studies", total=len(entries), unit="study"))
    with open_atomic_directory(output_directory):  # a worklist writes the tables under this lock too
        outcomes = [_refresh_outcome(*pair, output_directory) for pair in zip(entries, outcomes, strict=True)]
        files.write_unused_table(outcomes, unused_paths)
        files.write_summaries(outcomes)
    return outcomes


def _refresh_outcome(entry: CohortEntry, outcome: StudyOutcome, output_directory: Path) -> StudyOutcome:
    """Return `outcome` with any edit that was saved while the rest of the batch ran."""
    if not outcome.has_result:
        return outcome
    try:
        current = read_outcome(entry, output_directory / entry.directory_name)
    except (InputError, OSError) as error:
        return entry.create_failed_outcome(error)
    return replace(current, cause=outcome.cause, unused_inputs=outcome.unused_inputs, scan_files=outcome.scan_files)


def _run_locally(
    entries: Sequence[CohortEntry], output_directory: Path, options: Options, locate: bool
) -> Generator[StudyOutcome]:
    """Run several studies at once, so that the cores stay busy while one of them is read, measured or written."""
    device = choose_device(options.device)  # an unavailable device fails the batch, not each study
    inference_lock = Semaphore(CPU_INFERENCE_COUNT if device == "cpu" else 1)
    with ThreadPoolExecutor(CONCURRENT_STUDY_COUNT) as executor:
        run = partial(
            run_study, output_directory=output_directory, options=options, locate=locate, inference_lock=inference_lock
        )
        yield from executor.map(run, entries)  # an interruption cancels the studies that have not started


def _run_on_cluster(
    entries: Sequence[CohortEntry], output_directory: Path, options: Options, locate: bool, scheduler_address: str
) -> Generator[StudyOutcome]:
    """The workers must share this machine's file system, through which they read and write."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'gliomaseg[cluster]'") from error
    options = replace(options, models=options.models and options.models.resolve())
    with Client(scheduler_address) as client:
        futures = [
            client.submit(run_study, entry, output_directory, options, locate=locate, pure=False) for entry in entries
        ]
        for entry, future in zip(entries, futures, strict=True):
            try:
                yield future.result()
            except KilledWorker:
                yield entry.create_failed_outcome(
                    InputError("Every worker that tried this study died, perhaps for lack of memory.")
                )
