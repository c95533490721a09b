"""`gliomaseg evaluate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...core.options import Options
from ...utils.errors import InputError
from ..option_flags import add_option_arguments, get_option_values
from ..output import check_table_path, print_note, print_summary, print_unused, report_failures, show_table
from ..shared_arguments import add_labels_argument, add_table_arguments

DESCRIPTION = (
    "Score results against reference labels: Dice, sensitivity, specificity, HD95, and lesion-wise Dice and HD95."
)


def add_arguments(parser: ArgumentParser) -> None:
    description = "case directories, a directory of label files, an nnU-Net or BIDS data set, or a label file"
    parser.add_argument("cases_path", type=Path, metavar="CASES", help=description)
    description = "existing results to score, in place of segmenting"
    parser.add_argument("--predictions", dest="predictions_path", type=Path, metavar="PREDICTIONS", help=description)
    add_labels_argument(parser)
    description = "what the values in the label files of --predictions mean, as for --labels"
    parser.add_argument("--prediction-labels", dest="prediction_convention", metavar="CONVENTION", help=description)
    description = "a table with the columns case and group (default: each case's source, subdirectory or BraTS cohort)"
    parser.add_argument("--groups", dest="groups_path", type=Path, metavar="TABLE", help=description)
    description = "write each group's means, medians and confidence intervals to this file"
    parser.add_argument("--summary", dest="summary_path", type=Path, metavar="CSV", help=description)
    add_table_arguments(parser)
    add_option_arguments(parser)


def run_command(arguments: Namespace) -> int:
    from ...datasets.label_conventions import get_convention
    from ...datasets.sources import find_weighted_cases
    from ...evaluation.evaluator import compute_mean_scores, evaluate_cases, get_failures
    from ...evaluation.groups import find_groups, read_groups
    from ...evaluation.summary import summarize_scores
    from ...utils.tables import write_table

    _check_arguments(arguments)
    weighted_cases = find_weighted_cases(arguments.cases_path, arguments.label_convention, print_unused)
    for source in dict.fromkeys(weighted.source for weighted in weighted_cases if weighted.is_model_labelled):
        print_unused(arguments.cases_path / source, "its labels are a model's. To score it, give this directory")
    weighted_cases = [weighted for weighted in weighted_cases if not weighted.is_model_labelled]
    if not weighted_cases:
        raise InputError(f"Every source in {arguments.cases_path} is model-labelled.")
    cases = [weighted.case for weighted in weighted_cases]
    if not arguments.label_convention and any(case.convention is get_convention("brats2021") for case in cases):
        print_note("In the references, 4 was read as enhancing tumour. If it is a cavity, give --labels brats2024.")
    if arguments.groups_path:
        groups = read_groups(arguments.groups_path, [case.name for case in cases])
    else:
        groups = find_groups(weighted_cases, arguments.cases_path)
    rows = evaluate_cases(
        cases,
        Options(**get_option_values(arguments)),
        arguments.predictions_path,
        prediction_labels=arguments.prediction_convention,
        on_message=print_note,
    )
    summaries = summarize_scores(rows, groups)
    if arguments.summary_path:
        write_table(arguments.summary_path, summaries)
    table = [
        row | ({"group": groups.get(row["case"], "")} if groups else {}) for row in rows + compute_mean_scores(rows)
    ]
    show_table(table, arguments.table_path)
    print_summary(summaries)
    return report_failures(get_failures(rows))


def _check_arguments(arguments: Namespace) -> None:
    paths = [path for path in (arguments.table_path, arguments.summary_path) if path]
    for path in paths:
        check_table_path(path, overwrite=arguments.overwrite)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("-o and --summary name the same file. Give each its own.")
    if arguments.prediction_convention and not arguments.predictions_path:
        raise InputError("--prediction-labels describes the files of --predictions. Give that too.")
    if arguments.groups_path and not arguments.groups_path.is_file():
        raise InputError(f"{arguments.groups_path} does not exist, or is not a file.")
