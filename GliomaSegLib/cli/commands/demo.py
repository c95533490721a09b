"""`gliomaseg demo`."""

from argparse import ArgumentParser, Namespace

from ..output import print_result, print_stage
from ..shared_arguments import add_output_argument

DESCRIPTION = "Segment a built-in synthetic study, and draw the result."


def add_arguments(parser: ArgumentParser) -> None:
    add_output_argument(parser, "the directory for the study and its result", default="gliomaseg-demo")


def run_command(arguments: Namespace) -> None:
    from ...api import segment
    from ...datasets.phantom import write_phantom
    from ...export.figures import render_overview
    from ...utils.generated_files import check_replaceable, write_generated_file

    study_directory = arguments.output_directory / "synthetic-study"
    overlay_path = arguments.output_directory / "overlay.png"
    check_replaceable(overlay_path)
    write_phantom(study_directory)
    # The content checks are calibrated on real scans, and may reject the phantom.
    result = segment(study_directory, arguments.output_directory, progress=print_stage, override_checks=True)
    write_generated_file(overlay_path, render_overview(result))
    print("A synthetic study, not a patient's. Its volumes say nothing about accuracy.")
    print_result(result)
    print(f"Overlay: {overlay_path}")
