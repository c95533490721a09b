"""`gliomaseg batch`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...core.options import Options
from ..option_flags import add_option_arguments, get_option_values
from ..output import report_failures
from ..shared_arguments import add_output_argument

DESCRIPTION = "Segment a cohort. After an interruption, the same command goes on."


def add_arguments(parser: ArgumentParser) -> None:
    add_output_argument(parser, "the directory for all results")
    parser.add_argument(
        "cohort_path",
        type=Path,
        metavar="COHORT_DIR",
        help="a directory of studies, or a table of their paths (CSV or .xlsx)",
    )
    parser.add_argument(
        "--bids", action="store_true", help="also make OUT a BIDS derivative (default for a BIDS cohort)"
    )
    parser.add_argument("--location", action="store_true", help="add the lobes and the midline shift to the tables")
    parser.add_argument(
        "--scheduler", dest="scheduler_address", metavar="ADDRESS", help="run on the Dask cluster with this scheduler"
    )
    add_option_arguments(parser)


def run_command(arguments: Namespace) -> int:
    from ...cohort.batch import segment_cohort
    from ...cohort.entry import INDEX_PAGE
    from ...cohort.outcome import StudyStatus

    outcomes = segment_cohort(
        arguments.cohort_path,
        arguments.output_directory,
        Options(**get_option_values(arguments)),
        bids=arguments.bids,
        locate=arguments.location,
        scheduler_address=arguments.scheduler_address,
        on_message=print,
    )
    failures = [outcome for outcome in outcomes if outcome.status is StudyStatus.FAILED]
    index_path = arguments.output_directory / INDEX_PAGE
    print(f"{len(outcomes) - len(failures)} of {len(outcomes)} studies segmented: {index_path}")
    return report_failures((outcome.name, outcome.cause) for outcome in failures)
