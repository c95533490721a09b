"""`gliomaseg series`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...utils.errors import InputError
from ..argument_types import add_series_argument, get_series_choices
from ..output import print_table, print_unused

if TYPE_CHECKING:
    from ...io.scan_ranking import Selection

DESCRIPTION = "List a study's series or files, what each is taken for, and why."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study_directory", type=Path, metavar="STUDY_DIR", help="image files or DICOM")
    add_series_argument(parser)
    parser.add_argument("--models", type=Path, metavar="DIR", help="the model that classifies images, where needed")


def run_command(arguments: Namespace) -> None:
    """The table is printed before any refusal, since it holds the remedy."""
    from ...io.source_discovery import find_sources
    from ...models.config import ModelConfig
    from ...validation.scan_classifier import create_scan_classifier

    directory = arguments.study_directory
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory. Give a study's directory.")
    listed_names: set[str] = set()

    def print_selection(selection: "Selection[Any]") -> None:
        if listed_names:
            print()
        rows = [_create_row(directory, selection, key) for key in selection.scans]
        listed_names.update(
            str(key.relative_to(directory) if isinstance(key, Path) else key) for key in selection.scans
        )
        print_table(rows)

    classify = create_scan_classifier(ModelConfig.open(arguments.models))
    sources = find_sources(
        directory, series=get_series_choices(arguments), classify=classify, on_selection=print_selection
    )
    for name, reason in sources.unused_inputs.items():
        if name not in listed_names and name.rpartition(" (")[0] not in listed_names:
            print_unused(Path(name), reason)


def _create_row(directory: Path, selection: "Selection[Any]", key: Any) -> dict[str, object]:
    scan = selection.scans[key]
    chosen = [sequence.display_name for sequence, chosen_key in selection.chosen.items() if chosen_key == key]
    tied = [f"{sequence.display_name}?" for sequence, keys in selection.ties.items() if key in keys]
    name = (
        {"file": key.relative_to(directory)}
        if isinstance(key, Path)
        else {"series": key.label, "description": key.description or None}
    )
    return {
        **name,
        "used as": " ".join(chosen + tied) or None,
        "voxel mm": scan.grid and "x".join(f"{size:.2g}" for size in scan.grid.spacing[::-1]),
        "technique": scan.describe_technique() or None,
        "reason": selection.reasons[key],
    }
