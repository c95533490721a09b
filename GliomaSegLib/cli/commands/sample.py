"""`gliomaseg sample`."""

from argparse import ArgumentParser, Namespace

from ..shared_arguments import add_output_argument

DESCRIPTION = "Download a public sample study (11 MB)."


def add_arguments(parser: ArgumentParser) -> None:
    add_output_argument(parser, "the directory for its four files", default="gliomaseg-sample")


def run_command(arguments: Namespace) -> None:
    from ...datasets.sample import download_sample

    download_sample(arguments.output_directory)
    print(f"The sample study (BraTS 2023, CC BY-NC 4.0) is in {arguments.output_directory}")
