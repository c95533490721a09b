"""The public follow-up function."""

import os
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path

from ...analysis.followup.assessment import assess_visits
from ...analysis.followup.timeline import FollowUp
from ...core.result import Result
from ...io.result_directory import open_result
from ...io.visit_dates import parse_date, read_visit_dates
from ...utils.errors import InputError

type PathLike = str | os.PathLike[str]


def analyze_followup(
    results: Sequence[Result | PathLike],
    output: PathLike | None = None,
    *,
    dates: Sequence[date | str | None] | None = None,
    dicom: PathLike | Sequence[PathLike] = (),
    targets: Collection[int] | None = None,
    name: str | None = None,
    overwrite: bool = False,
) -> FollowUp:
    """Follow one patient's lesions across reviewed visits, by the imaging rules of RANO 2.0.

    Args:
        results: Two or more results or result directories, the baseline first.
        output: The directory for `followup.json`, the CSV tables, and the page as HTML and PDF. Nothing is written if
            it is None.
        dates: The date of each visit, as a `date` or as "YYYY-MM-DD"; None where it is unknown. Only the days between
            them are kept.
        dicom: Directories that hold the visits' DICOM series, from which any date that `dates` lacks is read.
        targets: The numbers of the target lesions in the baseline's report. By default they are those chosen in the
            panel, or else the largest measurable ones.
        name: A title for the page, which otherwise names no patient.
        overwrite: Replace files in `output` even if GliomaSeg did not write them.

    Returns:
        The measurements, changes and imaging thresholds of each visit. No response category is assigned.

    Raises:
        InputError: A mask is not reviewed, the visits are of different brains or out of order, a date or a target is
            invalid, or `output` holds a file that would be lost.

    Example:
        >>> from GliomaSegLib import analyze_followup
        >>> followup = analyze_followup(["january", "april"], "followup", dates=["2026-01-12", "2026-04-09"])
        >>> followup.timepoints[-1].changes["sum_of_products"].from_nadir_percent
    """
    if isinstance(results, str | os.PathLike | Result):
        raise InputError("results must be a list of at least two results or result directories.")
    if output is not None and not overwrite:
        from .files import check_no_foreign_files

        check_no_foreign_files(Path(output))
    visit_dates: list[date | None] = [None] * len(results) if dates is None else [parse_date(value) for value in dates]
    visits = [result if isinstance(result, Result) else open_result(Path(result)) for result in results]
    if dicom and len(visit_dates) == len(visits):
        directories = [Path(dicom)] if isinstance(dicom, str | os.PathLike) else list(map(Path, dicom))
        visit_dates = read_visit_dates([visit.record for visit in visits], directories, visit_dates)
    followup = assess_visits(visits, visit_dates, targets)
    if output is not None:
        from .files import write_followup

        write_followup(followup, Path(output), name, overwrite=overwrite)
    return followup
