"""The mappings from the values in a data set's label files to `Label`."""

import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.labels import LEGACY_ET, NESTED_REGIONS, Label, Region
from ..io.image_files import read_volume
from ..io.sequence_names import split_words
from ..utils.errors import InputError


@dataclass(frozen=True)
class LabelConvention:
    label_mapping: Mapping[int, Label]
    """The label for each nonzero value in a file."""
    regions: tuple[Region, ...] = NESTED_REGIONS
    """The regions that the labels delineate."""


LABEL_CONVENTIONS = {
    "brats2015": LabelConvention({1: Label.NCR, 2: Label.ED, 3: Label.NCR, 4: Label.ET}),
    "brats2021": LabelConvention({1: Label.NCR, 2: Label.ED, 4: Label.ET}),
    "brats2023": LabelConvention({1: Label.NCR, 2: Label.ED, 3: Label.ET}),
    "brats2024": LabelConvention({1: Label.NCR, 2: Label.ED, 3: Label.ET, 4: Label.CAVITY}),
    "decathlon": LabelConvention({1: Label.ED, 2: Label.NCR, 3: Label.ET}),
    "mixed": LabelConvention({1: Label.NCR, 2: Label.ED, 3: Label.ET, 4: Label.ET}),
    "whole-tumour": LabelConvention(dict.fromkeys(range(1, 256), Label.ED), (Region.WT,)),
}
BINARY_MASK_VALUES = ({1}, {2}, {255})
_NAME_PATTERNS: tuple[tuple[str, Region | Label], ...] = (
    (r"^(background|bg|empty|unused)$", Label.BACKGROUND),
    (r"whole|^wt$", Region.WT),
    (r"edema|flair|t2|snfh|^ed$", Region.ED),
    (r"cavity|^rc$", Label.CAVITY),
    (r"^non?\b|non ?(contrast ?)?enh|necro|\b(ncr|net|netc)\b", Region.NCR),
    (r"enhanc|^et$", Region.ET),
    (r"core|^tc$", Region.TC),
    (r"tumou?r|gli(oblast)?oma|lesion|^l$", Region.WT),
)
_LABELS_OUTER_TO_INNER: dict[Region | Label, Label] = {
    Region.WT: Label.ED,
    Region.TC: Label.NCR,
    Region.ED: Label.ED,
    Region.NCR: Label.NCR,
    Region.ET: Label.ET,
    Label.CAVITY: Label.CAVITY,
}


def get_convention(name: str) -> LabelConvention:
    if name not in LABEL_CONVENTIONS:
        raise InputError(f"'{name}' is not a label convention. Choose from {', '.join(LABEL_CONVENTIONS)}.")
    return LABEL_CONVENTIONS[name]


def parse_label_name(name: str) -> Region | Label | None:
    """Return the region that `name` denotes, `Label.BACKGROUND` or `Label.CAVITY`, or None if it is unknown."""
    text = " ".join(split_words(name))
    return next((meaning for pattern, meaning in _NAME_PATTERNS if re.search(pattern, text)), None)


def create_named_convention(values_by_name: Mapping[str, Collection[int]], source: Path) -> LabelConvention:
    """Return the convention that the file `source` declares. A name has several values if it is a nested region."""
    values_by_meaning: dict[Region | Label, list[int]] = {}
    for name, values in values_by_name.items():
        if not any(values):
            continue
        if (meaning := parse_label_name(name)) is None:
            raise InputError(
                f"{source} has the label '{name}', which is not edema, necrotic or non-enhancing core, enhancing "
                "tumour, tumour core, whole tumour or a cavity. Rename it, or state the convention with --labels."
            )
        values_by_meaning.setdefault(meaning, []).extend(values)
    if values_by_meaning.keys().isdisjoint((Region.WT, Region.ED)):
        raise InputError(f"{source} names neither the edema nor the whole tumour. State the convention with --labels.")
    label_mapping = {
        value: label
        for meaning, label in _LABELS_OUTER_TO_INNER.items()
        for value in values_by_meaning.get(meaning, ())
    }
    has_subregions = {Label.NCR, Label.ET} <= set(label_mapping.values())
    return LabelConvention(dict(sorted(label_mapping.items())), NESTED_REGIONS if has_subregions else (Region.WT,))


def infer_convention(label_files: Sequence[Path]) -> LabelConvention:
    """Return the one convention that fits all of `label_files`. Raise `InputError` if they use both 3 and 4."""
    with ThreadPoolExecutor(4) as pool:
        value_sets = pool.map(_read_label_values, label_files)
        file_by_value = {value: file for file, values in zip(label_files, value_sets, strict=True) for value in values}
    if file_by_value.keys() >= {Label.ET.value, LEGACY_ET}:
        raise InputError(
            f"The label files use both 3 (as in {file_by_value[3]}) and 4 (as in {file_by_value[4]}), "
            "so 4 is ambiguous. Give --labels brats2024 if 4 is a resection cavity, "
            "--labels mixed if both are enhancing tumour, or --labels brats2015 if 3 is non-enhancing core."
        )
    if set(file_by_value) in BINARY_MASK_VALUES:
        return LABEL_CONVENTIONS["whole-tumour"]
    return LABEL_CONVENTIONS["brats2021" if LEGACY_ET in file_by_value else "brats2023"]


def _read_label_values(file: Path) -> list[float]:
    try:
        array = read_volume(file).array
    except InputError:  # raised again, for this case alone, when its labels are read
        return []
    return [value for value in np.unique(array[array != 0].round()).tolist() if value]
