"""Attributing empty and truncated files to the series that they may be slices of."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from .acquisition import Tags, get_number

DICOM_SUFFIXES = (".dcm", ".ima", ".dic", ".dicom", ".mr")


def is_empty_slice(file: Path) -> bool:
    """Return whether `file` is empty and named like a DICOM file, unlike the `LOCKFILE` of a disc."""
    is_numbered = re.search(r"\d$", file.name) is not None
    return (is_numbered or file.suffix.lower() in DICOM_SUFFIXES) and not file.stat().st_size


def attribute_damaged_files(damaged: Mapping[Path, Tags], intact: Mapping[Path, Tags]) -> dict[str, list[Path]]:
    """Return the `damaged` files by the UID of each series that they may belong to, and the rest under ""."""
    series_uids = {tags["SeriesInstanceUID"] for tags in intact.values()}
    instance_uids = {tags.get("SOPInstanceUID") for tags in intact.values()} - {None}
    files_by_directory, unidentified, attributed = defaultdict(list), defaultdict(list), defaultdict(list)
    for file in intact if damaged else ():
        files_by_directory[file.parent].append(file)
    for file, tags in damaged.items():
        if tags.get("SOPInstanceUID", tags.get("MediaStorageSOPInstanceUID")) in instance_uids:  # a broken copy
            continue
        if uid := tags.get("SeriesInstanceUID"):
            attributed[uid if uid in series_uids else ""].append(file)
        else:
            unidentified[file.parent].append(file)
    for directory, files in unidentified.items():
        siblings = sorted(files_by_directory[directory], key=_get_natural_key)
        for file, uids in zip(files, _find_suspects(files, siblings, intact), strict=True):
            for uid in uids or [""]:
                attributed[uid].append(file)
    return attributed


def _find_suspects(files: Sequence[Path], siblings: Sequence[Path], intact: Mapping[Path, Tags]) -> list[set[str]]:
    """Return the UIDs of the series that each of `files` may belong to, among those of its directory."""
    uids = [intact[sibling]["SeriesInstanceUID"] for sibling in siblings]
    numbers = defaultdict(set)
    for uid, sibling in zip(uids, siblings, strict=True):
        if number := int(get_number(intact[sibling], "InstanceNumber")):
            numbers[uid].add(number)
    gap_counts = {uid: max(values) - len(values) for uid, values in numbers.items() if max(values) > len(values)}
    if sum(gap_counts.values()) == len(files):
        return [set(gap_counts)] * len(files)
    if len(list(groupby(uids))) > len(set(uids)):  # the names are not in the order of the series
        return [set(uids)] * len(files)
    keys = list(map(_get_natural_key, siblings))
    indices = [bisect(keys, _get_natural_key(file)) for file in files]
    # The file may end the series before it, or begin the one after it unless that is numbered from 1 without a gap.
    return [
        {
            *uids[max(index - 1, 0) : index],
            *(uid for uid in uids[index : index + 1] if uid in gap_counts or uid not in numbers or not index),
        }
        for index in indices
    ]


def _get_natural_key(file: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(40), file.name)
