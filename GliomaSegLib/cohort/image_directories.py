"""Directories that hold the images of many studies, or only labels."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ..datasets.nnunet import DESCRIPTION_FILE, EXAMPLE_DESCRIPTION, NnunetDataset, group_channel_files
from ..datasets.reference_files import LABEL_DIRECTORY_PATTERN
from ..io.listing import UnusedCallback
from ..io.source_discovery import get_named_sequences
from ..io.sources import StudySources
from .entry import NO_HINTS, CohortEntry, SelectionHints, create_failed_entry
from .flat_layout import group_flat_files


def read_dataset_directory(
    directory: Path, images: Sequence[Path], get_prefix: Callable[[Path], str], on_unused: UnusedCallback
) -> list[CohortEntry] | None:
    """Return the entries of an nnU-Net or Decathlon directory, none for one of labels, and None for any other.

    `get_prefix` returns the start of the names of the studies in a data set's root.
    """
    has_scan_names = bool(get_named_sequences(directory, images))
    if LABEL_DIRECTORY_PATTERN.fullmatch(directory.name) and not has_scan_names:
        on_unused(directory, "the directory holds labels")
        return []
    if dataset := NnunetDataset.find(directory):
        cases = dataset.group_images(images)
        if cases or not has_scan_names:
            for file in sorted(set(images).difference(*cases.values())):
                on_unused(file, "its name does not end with a channel's index, such as _0000")
            prefix = get_prefix(dataset.file.parent)
            return [
                CohortEntry(prefix + name, partial(_select_sources, dataset, name, files))
                for name, files in cases.items()
            ]
    elif (
        re.fullmatch(r"images[A-Z]\w*", directory.name)
        and not has_scan_names
        and (cases := group_channel_files(images))
    ):
        cause = (
            f"{directory.parent / DESCRIPTION_FILE} is missing, so the channels are unknown. Create it, as in "
            f"{EXAMPLE_DESCRIPTION}."
        )
        return [create_failed_entry(get_prefix(directory.parent) + name, cause) for name in cases]
    return None


def is_flat_directory(directory: Path, images: Sequence[Path]) -> bool:
    """Return whether a subdirectory holds several studies: differently numbered sets of three or more sequences."""
    if len(images) < 6 or (
        any(file.name.startswith("sub-") for file in images) and directory.name.startswith(("sub-", "ses-"))
    ):
        return False
    groups = {
        name: files
        for name, files in group_flat_files(images).items()
        if len(get_named_sequences(directory, files)) > 2
    }
    return len({tuple(re.findall(r"\d+", name)) for name in groups} - {()}) > 1


def _select_sources(
    dataset: NnunetDataset, name: str, files: Sequence[Path], hints: SelectionHints = NO_HINTS
) -> StudySources:
    return dataset.select_sources(name, files)
