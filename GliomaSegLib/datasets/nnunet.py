"""Data sets in nnU-Net's layout, and in that of the Medical Segmentation Decathlon, from which it derives."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.sequences import SequenceName
from ..io.image_files import get_image_stem
from ..io.sequence_names import parse_sequence
from ..io.sources import StudySources, parse_order
from ..utils.errors import InputError
from .label_conventions import LabelConvention, create_named_convention

DESCRIPTION_FILE = "dataset.json"
EXAMPLE_DESCRIPTION = '{"channel_names": {"0": "T1", "1": "T1ce", "2": "T2", "3": "FLAIR"}}'
_CHANNEL_FILE_PATTERN = re.compile(r"(.+)_(\d{4})")


@dataclass(frozen=True)
class NnunetDataset:
    file: Path
    channels: Mapping[int, str]
    """The name of each channel, by its index."""
    labels: Mapping[str, Any]
    listed_cases: Sequence[tuple[Path, Path]]
    """The image and the label file of each case, which nnU-Net's version 2 does not list."""
    is_stacked: bool
    """Whether a case's channels are the volumes of one file, as in the Decathlon."""

    @classmethod
    def find(cls, directory: Path) -> "NnunetDataset | None":
        """Return the data set whose description is in `directory`, or whose `images*` or `labels*` directory it is."""
        is_subdirectory = (
            directory.name.startswith(("images", "labels")) and not (directory / DESCRIPTION_FILE).exists()
        )
        file = (directory.parent if is_subdirectory else directory) / DESCRIPTION_FILE
        if not file.is_file():
            return None
        try:
            description = json.loads(file.read_bytes())
            names = description.get("channel_names") or description["modality"]
            channels = dict(sorted((int(index), str(name)) for index, name in names.items()))
            cases = [] if "channel_names" in description else description.get("training", [])
            listed_cases = [(file.parent / case["image"], file.parent / case["label"]) for case in cases]
            labels = dict(description.get("labels", {}))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            if not any(file.parent.glob("imagesT[rs]")):  # another program's file of this name
                return None
            raise InputError(
                f"{file} does not describe an nnU-Net or Decathlon data set ({type(error).__name__}: {error}). "
                f"It needs at least {EXAMPLE_DESCRIPTION}."
            ) from error
        return cls(file, channels, labels, listed_cases, any(image.is_file() for image, _ in listed_cases))

    def read_convention(self) -> LabelConvention | None:
        """Return None if the description names no labels. Version 2 maps names to values, and version 1 the reverse."""
        if not self.labels:
            return None
        try:
            if all(map(str.isdecimal, self.labels)):
                values_by_name = defaultdict[str, list[int]](list)
                for value, name in self.labels.items():
                    values_by_name[str(name)].append(int(value))
                return create_named_convention(values_by_name, self.file)
            pairs = ((name, value if isinstance(value, list) else [value]) for name, value in self.labels.items())
            return create_named_convention({name: list(map(int, values)) for name, values in pairs}, self.file)
        except (ValueError, TypeError) as error:
            raise InputError(f"The values under 'labels' in {self.file} are not all integers.") from error

    def group_images(self, images: Iterable[Path]) -> dict[str, list[Path]]:
        """Return `images` by their case's name, omitting those that have no channel's index."""
        if self.is_stacked:
            return {get_image_stem(file) or "": [file] for file in images}
        return group_channel_files(images)

    def select_sources(self, name: str, files: Sequence[Path]) -> StudySources:
        """Return the sources of the case `name`, given its `files` from `group_images`."""
        if not files:
            raise InputError(f"The data set in {self.file.parent} has no image of {name}.")
        if self.is_stacked:
            order = list(self.channels.values())
            return StudySources(stack=files[0], order=order, explicit_sequences=frozenset(parse_order(order)))
        scans: dict[SequenceName, Path] = {}
        unused_inputs = {}
        for file in files:
            channel = self.channels.get(int((get_image_stem(file) or "")[-4:]))
            if channel is None:
                raise InputError(f"{self.file} does not name the channel of {file.name}.")
            sequence = parse_sequence(channel)
            if not isinstance(sequence, SequenceName):
                unused_inputs[file.name] = f"its channel, '{channel}', is not a T1, T1ce, T2 or FLAIR"
            elif scans.setdefault(sequence, file) != file:
                raise InputError(
                    f"By {self.file}, both {scans[sequence].name} and {file.name} are the {sequence.display_name}."
                )
        if len(scans) < len(SequenceName) and (
            unknown := [text for text in self.channels.values() if not parse_sequence(text)]
        ):
            raise InputError(
                f"The channel '{unknown[0]}' in {self.file} names no sequence. Name it T1, T1ce, T2 or FLAIR."
            )
        return StudySources(scans, explicit_sequences=frozenset(scans), unused_inputs=unused_inputs)


def group_channel_files(images: Iterable[Path]) -> dict[str, list[Path]]:
    """Return those of `images` that are named like `CASE_0000`, by case."""
    cases = defaultdict(list)
    for file in images:
        if match := _CHANNEL_FILE_PATTERN.fullmatch(get_image_stem(file) or ""):
            cases[match[1]].append(file)
    return cases
