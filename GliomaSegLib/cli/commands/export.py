"""`gliomaseg export`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...utils.errors import InputError
from ..option_flags import add_option_argument

DESCRIPTION = "Export a result as NIfTI, .seg.nrrd, CSV, DICOM SEG, RTSTRUCT or SR, aligned scans or a training case."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result_directory", type=Path, metavar="OUT")
    description = "its extension selects the format, such as .nii.gz, .seg.nrrd, .csv or .dcm"
    parser.add_argument("output_files", type=Path, nargs="*", metavar="FILE", help=description)
    description = "the kind of a .dcm file: seg (default), rtstruct or sr"
    parser.add_argument("--format", dest="format_name", metavar="KIND", help=description)
    description = "the study's directory or files, for a .dcm file and --aligned-scans; may be repeated"
    parser.add_argument(
        "--dicom", "--study", dest="study", type=Path, action="append", default=[], metavar="PATH", help=description
    )
    description = "the series that a .dcm file refers to: t1, t1ce, t2, flair, or any series number of the study"
    parser.add_argument("--series", help=description)
    description = "add TC and WT to an RTSTRUCT, expanded by this distance within the brain"
    parser.add_argument("--margin", dest="margin_mm", type=float, metavar="MM", help=description)
    description = "write a mask on the grid of t1, t1ce, t2, flair, an image file, or a directory of one DICOM series"
    parser.add_argument("--grid", metavar="SCAN", help=description)
    description = (
        "head motion of --grid or --series: auto corrects it (default), header does not, "
        "and t1, t1ce, t2 or flair applies that scan's correction"
    )
    parser.add_argument("--align", default="auto", metavar="MODE", help=description)
    description = "write the co-registered scans of --study on the mask's grid, at full precision"
    parser.add_argument("--aligned-scans", dest="scans_directory", type=Path, metavar="DIR", help=description)
    description = "write a case that 'gliomaseg train' reads"
    parser.add_argument("--training-case", dest="case_directory", type=Path, metavar="DIR", help=description)
    description = "write each member's result and the review images"
    parser.add_argument("--layers", dest="layers_directory", type=Path, metavar="DIR", help=description)
    add_option_argument(parser, "enhancing_label", "in a NIfTI file")
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist")


def run_command(arguments: Namespace) -> None:
    from ...export.directories import export_aligned_scans, export_layers, export_training_case
    from ...export.exporters import export_result
    from ...io.result_directory import open_result

    directories = (arguments.scans_directory, arguments.case_directory, arguments.layers_directory)
    if not (arguments.output_files or any(directories)):
        raise InputError("Name a file to write, or give --aligned-scans, --training-case or --layers.")
    result, overwrite = open_result(arguments.result_directory), arguments.overwrite
    notes = export_result(
        result,
        arguments.output_files,
        overwrite=overwrite,
        enhancing_label=arguments.enhancing_label,
        format=arguments.format_name,
        dicom_files=arguments.study,
        series=arguments.series,
        grid=arguments.grid,
        align=arguments.align,
        margin_mm=arguments.margin_mm,
    )
    sys.stderr.writelines(f"{note}\n" for note in notes)
    if arguments.scans_directory:
        export_aligned_scans(result, arguments.scans_directory, arguments.study, overwrite=overwrite)
    if arguments.case_directory:
        export_training_case(result, arguments.case_directory, overwrite=overwrite)
    if arguments.layers_directory:
        export_layers(result, arguments.layers_directory, overwrite=overwrite)
