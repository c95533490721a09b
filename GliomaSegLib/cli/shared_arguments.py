"""Arguments that several subcommands take."""

from argparse import ArgumentParser
from pathlib import Path


def add_output_argument(parser: ArgumentParser, description: str, *, default: str | None = None) -> None:
    parser.add_argument(
        "-o",
        "--output",
        dest="output_directory",
        type=Path,
        required=default is None,
        default=default,
        metavar="OUT",
        help=description,
    )


def add_table_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", dest="table_path", type=Path, metavar="CSV", help="also write the table to this file"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def add_labels_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        dest="label_convention",
        metavar="CONVENTION",
        help="what the label values mean: brats2015, brats2021, brats2023, brats2024 (4 is a cavity), decathlon (1 is "
        "edema), mixed (3 and 4 are enhancing) or whole-tumour (default: as the data set declares, or else inferred)",
    )
