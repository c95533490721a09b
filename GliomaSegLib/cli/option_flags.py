"""The flag of each field of `Options`. Choices, defaults and help texts come from the fields."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..core.options import Options

OPTION_FLAGS = {
    "method": "--method",
    "device": "--device",
    "models": "--models",
    "fusion": "--fusion",
    "small_enhancing": "--small-enhancing",
    "crf": "--crf",
    "bias_correction": "--bias-correction",
    "override_checks": "--override-checks",
    "enhancing_label": "--enhancing-label",
}
_OPTION_FIELDS = {option.name: option for option in fields(Options)}


def add_option_arguments(parser: ArgumentParser) -> None:
    for field_name in _OPTION_FIELDS:
        add_option_argument(parser, field_name)


def add_option_argument(parser: ArgumentParser, field_name: str, description: str | None = None) -> None:
    """Add the flag of one field. `description` replaces the field's help text."""
    option, flag = _OPTION_FIELDS[field_name], OPTION_FLAGS[field_name]
    description = description or option.metadata["help"]
    if option.default is False:
        parser.add_argument(flag, dest=field_name, action="store_true", help=description)
    elif choices := option.metadata["choices"]:
        value_type = int if isinstance(choices[0], int) else str  # argparse would print an enum member's repr
        parser.add_argument(
            flag,
            dest=field_name,
            type=value_type,
            choices=[value_type(choice) for choice in choices],
            default=option.default,
            help=f"{description} (default: %(default)s)",
        )
    else:
        parser.add_argument(flag, dest=field_name, type=Path, metavar="DIR", help=description)


def get_option_values(arguments: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `Options`."""
    return {field_name: getattr(arguments, field_name) for field_name in _OPTION_FIELDS}
