"""argparse types and actions."""

import json
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from ..core.sequences import SequenceName
from ..io.scan_choice import parse_series_label
from ..utils.errors import InputError


class StoreOnceAction(Action):
    """Reject a repeated flag. argparse's default action silently keeps only its last value."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            raise ArgumentError(self, "is given twice")
        setattr(namespace, self.dest, values)


def parse_name_list(text: str) -> list[str]:
    """Split `text` at commas and whitespace."""
    return text.replace(",", " ").split()


def parse_series_choice(text: str) -> tuple[SequenceName, str]:
    """Parse `SEQUENCE=NUMBER`."""
    sequence, _, label = text.lower().partition("=")
    try:
        return SequenceName(sequence), parse_series_label(label)
    except (ValueError, InputError) as error:
        raise ArgumentTypeError(f"'{text}' is not like t1ce=13, t2=3b or t1=none") from error


def add_series_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--series",
        dest="series_choices",
        type=parse_series_choice,
        action="append",
        default=[],
        metavar="SEQUENCE=NUMBER",
        help="choose a DICOM series as 'gliomaseg series' lists it, or none to leave the sequence out",
    )


def get_series_choices(arguments: Namespace) -> dict[SequenceName, str]:
    choices = dict(arguments.series_choices)
    if len(choices) < len(set(arguments.series_choices)):
        raise InputError("--series chooses two series for one sequence. Keep one.")
    return choices


def parse_setting(text: str) -> tuple[str, Any]:
    """Parse `FIELD=VALUE`, where the value is JSON."""
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value.lower())
    except ValueError as error:
        raise ArgumentTypeError(f"'{text}' is not like steps=500 or clinical=false") from error
