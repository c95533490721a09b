"""The public `segment_cohort`, which converts its arguments for `batch`."""

import logging
import os
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

from ..core.options import MethodName, Options
from ..utils.progress import ProgressCallback
from . import batch
from .outcome import StudyOutcome

_LOGGER = logging.getLogger("GliomaSegLib")


class OptionArguments(TypedDict, total=False):
    """The options of `segment`."""

    method: MethodName | str
    device: str
    models: str | os.PathLike[str] | None
    fusion: str
    small_enhancing: str
    crf: bool
    bias_correction: bool
    override_checks: bool
    enhancing_label: int


def segment_cohort(
    cohort: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    bids: bool = False,
    location: bool = False,
    scheduler: str | None = None,
    on_message: ProgressCallback = _LOGGER.warning,
    **options: Unpack[OptionArguments],
) -> list[StudyOutcome]:
    """Segment every study of a cohort, as `gliomaseg batch` does. A second call repeats only what is outdated.

    Args:
        cohort: A directory of studies, or a CSV or Excel table of their paths.
        output: The directory for the results, `volumes.csv`, `lesions.csv` and `index.html`.
        bids: Also make `output` a BIDS derivative, as it always is for a cohort in BIDS.
        location: Also fill the columns of the model-labelled location and the midline shift.
        scheduler: The address of the Dask scheduler to run on.
        on_message: Called with each note about the output, such as a table that was written under another name.
            By default it is logged as a warning.
        **options: As for `segment`, from `method` to `enhancing_label`.

    Returns:
        The outcome of each study, in the cohort's order. A study that fails has its `cause`, and raises nothing.

    Raises:
        InputError: `cohort` holds no study, an option or the model cannot be used, or `output` holds a table or a page
            that GliomaSeg did not write.

    Example:
        >>> outcomes = segment_cohort("cohort", "out", method="fast")
        >>> rows = [outcome.to_row() for outcome in outcomes]
    """
    run_options = Options(**cast(dict[str, Any], options))
    return batch.segment_cohort(
        Path(cohort),
        Path(output),
        run_options,
        bids=bids,
        locate=location,
        scheduler_address=scheduler,
        on_message=on_message,
    )
