"""Labelled cases from several sources, each with a sampling weight and a label convention."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..io.listing import UnusedCallback
from ..utils.errors import InputError
from ..utils.tables import read_table
from .labelled_cases import LabelledCase, find_labelled_cases

SOURCES_FILE = "sources.csv"
SOURCE_COLUMNS = ("directory", "weight", "labels", "model_labelled")
BOOLEANS = {"": False, "no": False, "false": False, "0": False, "yes": True, "true": True, "1": True}


@dataclass(frozen=True)
class WeightedCase:
    case: LabelledCase
    weight: float = 1.0
    is_model_labelled: bool = False
    source: str = ""
    """Its `directory` in `sources.csv`."""


def find_weighted_cases(directory: Path, labels: str | None, on_unused: UnusedCallback) -> list[WeightedCase]:
    """Return the cases in `directory`, or in the sources that its `sources.csv` lists. `labels` is their default."""
    table = directory / SOURCES_FILE
    if not table.is_file():
        return [WeightedCase(case) for case in find_labelled_cases(directory, labels, on_unused=on_unused)]
    cases: list[WeightedCase] = []
    used_directories: set[Path] = set()
    for row in read_table(table, SOURCE_COLUMNS, strict=True):
        name, weight, is_model_labelled = _parse_row(row, table)
        source = directory / name.replace("\\", "/")
        source_cases = find_labelled_cases(source, row.get("labels") or labels, on_unused=on_unused)
        cases += [WeightedCase(case, weight, is_model_labelled, name) for case in source_cases]
        used_directories |= {source, *source.parents}
    if not cases:
        raise InputError(f"{table} lists no source. Give each source a row with its 'directory'.")
    name, count = Counter(weighted.case.name for weighted in cases).most_common(1)[0]
    if count > 1:
        raise InputError(f"The sources in {table} hold {count} cases named {name}. Give each its own name.")
    for child in sorted(directory.iterdir()):
        if child.is_dir() and child not in used_directories:
            on_unused(child, f"{SOURCES_FILE} does not list the directory")
    return cases


def _parse_row(row: dict[str, str], table: Path) -> tuple[str, float, bool]:
    name, weight_text, flag = row.get("directory"), row.get("weight") or "1", row.get("modellabelled", "").lower()
    if not name:
        raise InputError(f"A row of {table} has no 'directory'.")
    try:
        weight = float(weight_text.replace(",", "."))  # Excel writes the locale's decimal separator
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        raise InputError(f"The weight of '{name}' in {table} is '{weight_text}'. Give a positive number, such as 0.5.")
    if flag not in BOOLEANS:
        raise InputError(f"'model_labelled' of '{name}' in {table} is '{flag}'. Give yes or no.")
    return name, weight, BOOLEANS[flag]
