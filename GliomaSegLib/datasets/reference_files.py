"""Label files in case directories, or in flat directories, and the scans that they belong to."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..core.sequences import SEQUENCES
from ..io.image_files import get_image_stem
from ..io.listing import UnusedCallback, iterate_files
from ..io.sequence_names import parse_sequence
from ..io.source_discovery import find_sources, get_named_sequences, select_sources
from ..io.sources import StudySources
from ..utils.errors import InputError
from .study_names import iterate_prefixes, parse_study_name

LABEL_DIRECTORY_PATTERN = re.compile(
    r"(?:labels?|masks?|references?|refs|gt|ground.?truth|segs?|segmentations?)(T[rs]|Val)?", re.IGNORECASE
)
SCAN_DIRECTORY_NAMES = ("images", "scans")
_LABEL_WORDS = "d?segm?|segmentation|labels?|truth|gt"
_LABEL_FILE_PATTERN = re.compile(rf"(?:^|[\W_])(?:{_LABEL_WORDS})$", re.IGNORECASE)
_LABEL_SUFFIX_PATTERN = re.compile(rf"(?:(?:^|[\W_])(?:{_LABEL_WORDS}|mask|tumou?r))+$", re.IGNORECASE)


@dataclass(frozen=True)
class Reference:
    name: str
    label_files: Sequence[Path]
    """More than one makes the reference ambiguous."""
    find_sources: Callable[[], StudySources]


def get_reference_name(label_file: Path) -> str:
    """Return the file's stem without a suffix such as `_seg`."""
    return _LABEL_SUFFIX_PATTERN.sub("", get_image_stem(label_file) or label_file.name)


def find_references(root: Path, on_unused: UnusedCallback) -> list[Reference]:
    images = defaultdict(list)
    for file in filter(get_image_stem, iterate_files(root, on_unused=on_unused)):
        images[file.parent].append(file)
    named_label_files = {directory: [*filter(_is_label_file, files)] for directory, files in images.items()}
    has_named_label_files = any(named_label_files.values())
    references: list[Reference] = []
    for directory, files in images.items():
        label_files = named_label_files[directory]
        is_flat_root = directory == root and not any(map(_is_scan, files))
        if not has_named_label_files and (is_flat_root or LABEL_DIRECTORY_PATTERN.fullmatch(directory.resolve().name)):
            label_files = files
        if label_files:
            references += _split_directory(
                directory, root, label_files, sorted(set(files).difference(label_files)), on_unused
            )
    used = {reference.label_files[0].parent for reference in references}
    used |= {path for directory in used for path in _get_scan_directories(directory)}
    for directory in images:
        if used.isdisjoint((directory, *directory.parents)):
            on_unused(directory, "the directory has no label file like CASE_seg.nii.gz")
    return references


def _is_label_file(file: Path) -> bool:
    return bool(_LABEL_FILE_PATTERN.search(get_image_stem(file) or ""))


def _is_scan(file: Path) -> bool:
    return parse_sequence(get_image_stem(file) or "") in SEQUENCES


def _split_directory(
    directory: Path, root: Path, label_files: Sequence[Path], other_images: Sequence[Path], on_unused: UnusedCallback
) -> Iterator[Reference]:
    """Yield one reference if `directory` is a case's, and one for each name of `label_files` if it is flat."""
    labels_by_name = defaultdict(list)
    for file in label_files:
        labels_by_name[get_reference_name(file)].append(file)
    directory_name = directory.resolve().name
    has_case_names = "" not in labels_by_name and directory_name not in labels_by_name
    has_scans = any(map(_is_scan, other_images))
    scans_by_name = _group_by_prefix(other_images if has_scans else _list_sibling_scans(directory), labels_by_name)
    unassigned = sorted(set(other_images).difference(*scans_by_name.values()))
    if has_scans:  # the scans of an unlabelled case repeat a sequence
        sequence_sets = [get_named_sequences(directory, files) for files in (unassigned, *scans_by_name.values())]
        is_flat = len(scans_by_name) > 1 or (
            has_case_names and len(sequence_sets) > 1 and len(set.intersection(*sequence_sets)) > 1
        )
    else:
        is_collection = LABEL_DIRECTORY_PATTERN.fullmatch(directory_name) or not _is_label_file(label_files[0])
        is_flat = has_case_names and bool(len(labels_by_name) > 1 or is_collection)
    if not is_flat:
        yield Reference(_get_case_name(directory, root), label_files, partial(find_sources, directory))
        return
    for file in unassigned:
        on_unused(file, "there is no label file with its name, like CASE_seg.nii.gz")
    for name, files in labels_by_name.items():
        yield Reference(name, files, partial(_select_flat_sources, files[0], scans_by_name.get(name, [])))


def _get_case_name(directory: Path, root: Path) -> str:
    """Return the name of `directory`. One that is only a session's, as in `P1/baseline`, gets its subject's too."""
    joined_name = "_".join(directory.relative_to(root).parts)
    return (
        joined_name if joined_name and parse_study_name(joined_name)[1] == directory.name else directory.resolve().name
    )


def _get_scan_directories(label_directory: Path) -> list[Path]:
    """Return the siblings that may hold the scans: `images` for `labels`, and `imagesTr` for `labelsTr`."""
    match = LABEL_DIRECTORY_PATTERN.fullmatch(label_directory.resolve().name)
    parent = label_directory.parent if label_directory.name else Path("..")
    return [parent / f"{name}{match[1] or ''}" for name in SCAN_DIRECTORY_NAMES] if match else []


def _list_sibling_scans(label_directory: Path) -> list[Path]:
    paths = (path for directory in _get_scan_directories(label_directory) for path in sorted(directory.glob("[!.]*")))
    return [path for path in paths if get_image_stem(path) or path.is_dir()]


def _group_by_prefix(paths: Iterable[Path], names: Collection[str]) -> dict[str, list[Path]]:
    """Assign each of `paths` to the longest of `names` that it starts with. A directory must have the very name."""
    groups = defaultdict(list)
    for path in paths:
        stem = get_image_stem(path)
        if name := next(filter(names.__contains__, iterate_prefixes(stem) if stem else [path.name]), None):
            groups[name].append(path)
    return groups


def _select_flat_sources(label_file: Path, paths: Sequence[Path]) -> StudySources:
    """`paths` are the case's image files, or its directory."""
    if not paths:
        raise InputError(
            f"No scans were found for {label_file}, beside it or in a sibling directory named images. "
            "To score existing results, give --predictions."
        )
    return find_sources(paths[0]) if paths[0].is_dir() else select_sources(paths[0].parent, paths, [])
