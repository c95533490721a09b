"""`gliomaseg compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..output import check_table_path, show_table
from ..shared_arguments import add_table_arguments
from .followup import print_assessment

DESCRIPTION = "Measure the change between two reviewed results."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("baseline_directory", type=Path, metavar="BEFORE")
    parser.add_argument("followup_directory", type=Path, metavar="AFTER")
    add_table_arguments(parser)


def run_command(arguments: Namespace) -> None:
    from ...analysis.followup.tables import create_comparison_rows
    from ...core.volumes import NOT_ASSESSABLE
    from ...export.followup.api import analyze_followup

    check_table_path(arguments.table_path, overwrite=arguments.overwrite)
    followup = analyze_followup([arguments.baseline_directory, arguments.followup_directory])
    show_table(create_comparison_rows(followup), arguments.table_path)
    new_lesion_count = followup.timepoints[1].new_lesion_count
    print(f"New lesions: {NOT_ASSESSABLE if new_lesion_count is None else new_lesion_count}")
    print_assessment(followup)
