"""The user's choice of a series, and the error that asks for a choice."""

import re
from collections.abc import Sequence

from ..core.sequences import SequenceName
from ..utils.errors import InputError

NO_SERIES = "none"
"""The choice that leaves a sequence out."""


class ChoiceError(InputError):
    """The user must choose the scan of `sequence`. `str(error)` has the remedy for `gliomaseg segment`.

    `choices` are the candidates: series labels if `is_series`, else file paths.
    """

    def __init__(self, cause: str, sequence: SequenceName, choices: Sequence[str], is_series: bool) -> None:
        super().__init__(cause, sequence, choices, is_series)
        self.cause, self.sequence, self.choices, self.is_series = cause, sequence, list(choices), is_series

    def __str__(self) -> str:
        if not self.is_series:
            return f"{self.cause} Choose with --{self.sequence} FILE, or name each scan in place of the directory."
        options = " or ".join(f"--series {self.sequence}={label}" for label in self.choices[:3])
        return f"{self.cause} Choose with {options}, or leave it out with --series {self.sequence}={NO_SERIES}."

    def describe_for_table(self) -> str:
        """Return the message with the remedy for `gliomaseg batch`."""
        column, value = str(self.sequence), "the file"
        if self.is_series:
            column, value = f"{self.sequence}_series", " or ".join([*self.choices[:3], NO_SERIES])
        return (
            f"{self.cause} Run the batch on a table with the study's path in the column 'directory', and {value} in "
            f"the column '{column}'."
        )


def parse_series_label(value: int | str) -> str:
    """Return `value` as `gliomaseg series` prints it, or `NO_SERIES`. A spreadsheet writes 9 as 9.0."""
    text = str(value).strip().lower()
    if match := re.fullmatch(r"(\d+)(?:\.0+|([a-z]*))", text, re.ASCII):
        return f"{int(match[1])}{match[2] or ''}"
    if text != NO_SERIES:
        raise InputError(f"'{value}' is not a series. Give a number like 13 or 3b, or {NO_SERIES}.")
    return text
