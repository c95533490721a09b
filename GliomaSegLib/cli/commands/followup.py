"""`gliomaseg followup`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..output import print_table
from ..shared_arguments import add_output_argument

if TYPE_CHECKING:
    from ...analysis.followup.timeline import FollowUp

DESCRIPTION = "Follow the lesions across one patient's reviewed results, by the imaging rules of RANO 2.0."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "result_directories", type=Path, nargs="+", metavar="RESULT", help="two or more, the baseline first"
    )
    add_output_argument(parser, "the directory for followup.json, .csv, .html and .pdf")
    parser.add_argument("--dates", nargs="+", metavar="YYYY-MM-DD", help="one for each visit, or - if it is unknown")
    parser.add_argument(
        "--dicom",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="DIR",
        help="read the dates from this DICOM",
    )
    parser.add_argument(
        "--targets", type=int, nargs="+", metavar="NUMBER", help="the target lesions, numbered as in the first report"
    )
    parser.add_argument("--name", metavar="TEXT", help="a title for the page, which otherwise names no patient")
    parser.add_argument("--overwrite", action="store_true", help="replace files even if GliomaSeg did not write them")


def run_command(arguments: Namespace) -> None:
    from ...analysis.followup.tables import create_visit_table
    from ...export.followup.api import analyze_followup

    followup = analyze_followup(
        arguments.result_directories,
        arguments.output_directory,
        dates=arguments.dates and [text for argument in arguments.dates for text in argument.split(",")],
        dicom=arguments.dicom,
        targets=arguments.targets,
        name=arguments.name,
        overwrite=arguments.overwrite,
    )
    header, rows = create_visit_table(followup)
    print_table([dict(zip(header, row, strict=True)) for row in rows])
    print_assessment(followup)


def print_assessment(followup: "FollowUp") -> None:
    from ...analysis.followup.tables import describe_thresholds

    for timepoint in followup.timepoints[1:]:
        print(f"Imaging thresholds met at visit {timepoint.number}: {describe_thresholds(timepoint)}.")
    for note in followup.notes:
        print(note)
