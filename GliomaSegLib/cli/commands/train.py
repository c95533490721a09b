"""`gliomaseg train`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..argument_types import parse_name_list, parse_setting
from ..option_flags import add_option_argument
from ..output import print_summary, print_table, print_unused, report_failures
from ..shared_arguments import add_labels_argument, add_output_argument

DESCRIPTION = "Train or fine-tune a model. After an interruption, the same command goes on."


def add_arguments(parser: ArgumentParser) -> None:
    add_output_argument(parser, "the model directory")
    parser.add_argument(
        "cases_path", type=Path, metavar="CASES", help="case directories, or an nnU-Net or BIDS data set"
    )
    add_labels_argument(parser)
    parser.add_argument(
        "--preset", choices=("cpu", "gpu", "paper", "finetune"), default="cpu", help="(default: %(default)s)"
    )
    parser.add_argument("--stages", type=parse_name_list, default=(), help="run only these, as in unet3d,tune")
    description = "a model to continue (finetune: the shipped one)"
    parser.add_argument("--start-from", dest="initial_model_directory", type=Path, metavar="DIR", help=description)
    description = "train the parcellation too, on targets from this atlas"
    parser.add_argument("--atlas", dest="atlas_directory", type=Path, metavar="DIR", help=description)
    description = "cross-validate by patient, with a model a fold"
    parser.add_argument("--folds", dest="fold_count", type=int, default=0, metavar="N", help=description)
    description = "patients to set aside (default: a fifth of the cases, up to 12)"
    parser.add_argument("--tuning-cases", dest="tuning_case_count", type=int, metavar="N", help=description)
    parser.add_argument("--seed", type=int, default=0)
    add_option_argument(parser, "device")
    parser.add_argument(
        "--set",
        dest="preset_overrides",
        type=parse_setting,
        action="append",
        default=[],
        metavar="FIELD=VALUE",
        help="change the preset: steps=500",
    )


def run_command(arguments: Namespace) -> int:
    from ...evaluation.evaluator import compute_mean_scores, get_failures
    from ...evaluation.summary import summarize_scores
    from ...training.trainer import TrainingSettings, train_models

    settings = TrainingSettings(
        preset=arguments.preset,
        stages=arguments.stages,
        start_from=arguments.initial_model_directory,
        atlas=arguments.atlas_directory,
        tuning_cases=arguments.tuning_case_count,
        seed=arguments.seed,
        device=arguments.device,
        labels=arguments.label_convention,
        changes=dict(arguments.preset_overrides),
    )
    rows = train_models(
        arguments.cases_path,
        arguments.output_directory,
        settings,
        fold_count=arguments.fold_count,
        on_unused=print_unused,
    )
    print_table(compute_mean_scores(rows))
    print_summary(summarize_scores(rows, {}) if rows else [])
    return report_failures(get_failures(rows))
