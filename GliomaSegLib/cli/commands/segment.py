"""`gliomaseg segment`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...core.sequences import SEQUENCES
from ...utils.errors import InputError
from ..argument_types import StoreOnceAction, add_series_argument, get_series_choices, parse_name_list
from ..option_flags import add_option_arguments, get_option_values
from ..output import print_result, print_stage
from ..shared_arguments import add_output_argument

DESCRIPTION = "Segment one study."


def add_arguments(parser: ArgumentParser) -> None:
    add_output_argument(parser, "the result directory")
    parser.add_argument(
        "study_path", type=Path, nargs="?", metavar="STUDY_DIR", help="image files, DICOM, or one 4-D file"
    )
    for sequence in SEQUENCES:
        description = "an image file, or a directory of one series"
        parser.add_argument(
            f"--{sequence}", dest=sequence.value, type=Path, action=StoreOnceAction, metavar="FILE", help=description
        )
    parser.add_argument(
        "--order", type=parse_name_list, default=(), help="the sequences in a 4-D file, as in flair,t1,t1ce,t2"
    )
    add_series_argument(parser)
    description = "use this mask in place of skull stripping"
    parser.add_argument("--brain-mask", type=Path, action=StoreOnceAction, metavar="FILE", help=description)
    parser.add_argument("--overwrite", action="store_true", help="replace a mask in OUT even if it was edited")
    add_option_arguments(parser)


def run_command(arguments: Namespace) -> None:
    from ...api import segment

    scan_paths = {sequence.value: getattr(arguments, sequence) for sequence in SEQUENCES}
    if not arguments.study_path and not any(scan_paths.values()):
        raise InputError("Give a study's directory, or its scans with --t1, --t1ce, --t2 and --flair.")
    result = segment(
        arguments.study_path,
        arguments.output_directory,
        order=arguments.order,
        series={sequence.value: label for sequence, label in get_series_choices(arguments).items()},
        brain_mask=arguments.brain_mask,
        overwrite=arguments.overwrite,
        progress=print_stage,
        **scan_paths,
        **get_option_values(arguments),
    )
    print_result(result)
