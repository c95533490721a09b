"""The groups of cases, such as sites or cohorts, that are summarized separately."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..datasets.sources import WeightedCase
from ..utils.errors import InputError
from ..utils.tables import read_table, unescape_cell

GROUP_COLUMNS = ("group", "cohort", "source", "site")
_BRATS_COHORT_PATTERN = re.compile(r"BraTS-[A-Z]{3}(?=-)|BraTS\d+(?=_)", re.IGNORECASE)


def find_groups(cases: Sequence[WeightedCase], root: Path) -> dict[str, str]:
    """Return each case's group by its name: its source, its subdirectory of `root`, or its BraTS cohort.

    The first of these that all cases have, and that differs between them, applies. Without one, return no groups.
    """
    names = [weighted.case.name for weighted in cases]
    for groups in (
        [weighted.source for weighted in cases],
        [_get_subdirectory(weighted, root) for weighted in cases],
        [match[0] if (match := _BRATS_COHORT_PATTERN.match(name)) else "" for name in names],
    ):
        if all(groups) and len(set(groups)) > 1:
            return dict(zip(names, groups, strict=True))
    return {}


def read_groups(table: Path, names: Sequence[str]) -> dict[str, str]:
    """Return the group of each of `names` from `table`, which may list other cases too."""
    groups: dict[str, str] = {}
    for row in read_table(table, ("case", *GROUP_COLUMNS)):
        name = unescape_cell(row.get("case", ""))
        group = next((row[column] for column in GROUP_COLUMNS if column in row), "")
        if name and groups.setdefault(name, group) != group:
            raise InputError(f"{table} puts {name} in two groups: '{groups[name]}' and '{group}'. Keep one.")
    if missing_names := [name for name in names if not groups.get(name)]:
        raise InputError(f"{table} gives no group for {missing_names[0]}. It needs the columns case and group.")
    return {name: groups[name] for name in names}


def _get_subdirectory(weighted: WeightedCase, root: Path) -> str:
    """Return `HGG` for the case directory `root/HGG/case1`."""
    directory = weighted.case.label_file.parent
    parts = directory.relative_to(root).parts if directory.is_relative_to(root) else ()
    return parts[0] if len(parts) > 1 and parts[-1] == weighted.case.name and not parts[-1].startswith(parts[0]) else ""
