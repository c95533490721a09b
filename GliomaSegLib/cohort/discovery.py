"""Discovery of a cohort's studies in BraTS, BIDS, nnU-Net or DICOM directories, or in a table of paths."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ..core.sequences import SEQUENCES
from ..core.study import compute_uid_digest
from ..datasets.reference_files import SCAN_DIRECTORY_NAMES
from ..datasets.study_names import iterate_prefixes
from ..io.dicom_series import read_study_digest
from ..io.image_files import get_image_stem
from ..io.listing import (
    UNREADABLE_DIRECTORY_REASON,
    UnusedCallback,
    ignore_unused,
    is_unsupported_image,
    iterate_files,
    may_be_dicom,
)
from ..io.result_directory import LAYERS_FILE
from ..io.sequence_names import OTHER_SEQUENCE, parse_sequence
from ..io.source_discovery import find_sources, get_named_sequences, group_by_sequence, select_sources
from ..io.sources import StudySources
from ..io.unused_inputs import NOT_A_SCAN_REASON, UNSUPPORTED_FORMAT_REASON
from ..utils.errors import InputError
from .entry import (
    NO_HINTS,
    CohortEntry,
    SelectionHints,
    add_related_directories,
    assign_directories,
    create_failed_entry,
)
from .flat_layout import group_flat_files
from .image_directories import is_flat_directory, read_dataset_directory
from .study_table import read_study_table

EXCLUDED_BIDS_DIRECTORIES = {"derivatives", "sourcedata", "code", "func", "dwi", "fmap", "perf"}


@dataclass
class _StudyFiles:
    name: str
    directory: Path
    images: list[Path] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)

    def create_entry(self) -> CohortEntry:
        return CohortEntry(self.name, self.select_sources)

    def select_sources(self, hints: SelectionHints = NO_HINTS) -> StudySources:
        """The DICOM headers are read again: those of a whole cohort would not fit in memory."""
        if hints.series:
            return find_sources(self.directory, series=hints.series, classify=hints.classify)
        images = [file for file in self.images if file not in hints.excluded_files]
        sources = select_sources(self.directory, images, self.other_files, classify=hints.classify)
        excluded_inputs = {file.name: "another file was chosen before" for file in sorted(hints.excluded_files)}
        return replace(sources, unused_inputs={**sources.unused_inputs, **excluded_inputs})


def discover_studies(
    cohort_path: Path, output_directory: Path, on_unused: UnusedCallback = ignore_unused
) -> list[CohortEntry]:
    """Return an entry for each study. `on_unused` is called for each path that belongs to none."""
    if not cohort_path.exists():
        raise InputError(f"{cohort_path} does not exist.")
    entries = list(
        read_study_table(cohort_path, on_unused)
        if cohort_path.is_file()
        else _scan_cohort(cohort_path, output_directory, on_unused)
    )
    if not entries:
        raise InputError(f"{cohort_path} holds no studies: no NIfTI, NRRD, MHA or DICOM scans, or no rows.")
    return add_related_directories(assign_directories(entries), output_directory)


def _scan_cohort(cohort_path: Path, output_directory: Path, on_unused: UnusedCallback) -> Iterator[CohortEntry]:
    files, skipped = _list_raw_files(cohort_path, output_directory)
    images = defaultdict(list)
    for file in filter(get_image_stem, files):
        images[cohort_path / _get_study_directory(file.relative_to(cohort_path).parent)].append(file)
    get_prefix = partial(_get_name_prefix, cohort_path)
    unsupported_files = list(filter(is_unsupported_image, files))
    for directory in list(images):
        if (entries := read_dataset_directory(directory, images[directory], get_prefix, on_unused)) is not None:
            yield from entries
            del images[directory]
        elif directory == cohort_path or is_flat_directory(directory, images[directory]):
            entries = list(_group_flat_studies(directory, images.pop(directory), unsupported_files, on_unused))
            yield from (replace(entry, name=get_prefix(directory) + entry.name) for entry in entries)
    dicom_studies = _group_dicom_studies(cohort_path, filter(may_be_dicom, files))
    studies = _merge_directories(cohort_path, images, dicom_studies, on_unused)
    in_dicom_study = {file for study in dicom_studies for file in study.other_files}
    unsupported: dict[Path, Path] = {}
    parent_studies = _index_by_directory(study for study in studies if study.directory != cohort_path)
    for file in (file for file in files if not get_image_stem(file) and file not in in_dicom_study):
        enclosing = _find_enclosing(file, parent_studies)
        if len(enclosing) == 1:
            enclosing[0].other_files.append(file)
        elif is_unsupported_image(file) and file.parent != cohort_path:
            unsupported.setdefault(cohort_path / _get_study_directory(file.relative_to(cohort_path).parent), file)
        else:
            on_unused(file, UNSUPPORTED_FORMAT_REASON if is_unsupported_image(file) else NOT_A_SCAN_REASON)
    yield from (study.create_entry() for study in studies)
    for directory, file in unsupported.items():
        cause = f"{file} cannot be read: {UNSUPPORTED_FORMAT_REASON}. Unpack or convert it."
        yield create_failed_entry(_get_study_name(cohort_path, directory), cause)
    for path, reason in skipped.items():
        if reason == UNREADABLE_DIRECTORY_REASON:
            yield create_failed_entry(
                _get_study_name(cohort_path, path), f"{path} cannot be read. Check its permissions."
            )
        else:
            on_unused(path, reason)


def _list_raw_files(cohort_path: Path, output_directory: Path) -> tuple[list[Path], dict[Path, str]]:
    """Return the files that may belong to a study, and the reason for each directory that is skipped."""
    is_bids = any(cohort_path.glob("sub-*"))
    files, skipped = [], dict[Path, str]()
    for file in iterate_files(cohort_path, output_directory.resolve(), on_unused=skipped.__setitem__):
        directories = reversed(file.relative_to(cohort_path).parents)
        if is_bids and (
            excluded_directory := next((path for path in directories if path.name in EXCLUDED_BIDS_DIRECTORIES), None)
        ):
            skipped[cohort_path / excluded_directory] = "in BIDS, this directory holds no raw anatomical scan"
        else:
            files.append(file)
    return files, skipped


def _get_study_directory(path: Path) -> Path:
    """Return the parent of `path` if it is a BIDS `anat` directory or is named for a sequence, as converters do."""
    is_subdirectory = path.name == "anat" or (
        len(path.parts) > 1 and parse_sequence(path.name) in (*SEQUENCES, OTHER_SEQUENCE)
    )
    return path.parent if is_subdirectory else path


def _get_study_name(cohort_path: Path, directory: Path) -> str:
    return "_".join(directory.relative_to(cohort_path).parts) or cohort_path.resolve().name


def _get_name_prefix(cohort_path: Path, directory: Path) -> str:
    """Return the start of the name of a study whose files lie among other studies' in `directory`."""
    parts = directory.relative_to(cohort_path).parts if directory.is_relative_to(cohort_path) else ()
    return "".join(f"{part}_" for part in parts if part not in SCAN_DIRECTORY_NAMES)


def _group_flat_studies(
    directory: Path, images: Sequence[Path], unsupported: Sequence[Path], on_unused: UnusedCallback
) -> Iterator[CohortEntry]:
    """Yield the studies whose `images` are directly in `directory`."""
    studies = {name: _StudyFiles(name, directory, group) for name, group in group_flat_files(images).items()}
    sequence_counts = {name: len(get_named_sequences(directory, study.images)) for name, study in studies.items()}
    # A single scan or an archive may be a missing sequence of the study whose name is a prefix of its name.
    single_scans = [(name, study.images) for name, study in studies.items() if sequence_counts[name] == 1]
    for name, files in single_scans + [(file.name, [file]) for file in unsupported if file.parent == directory]:
        if parent_study := next(
            (prefix for prefix in iterate_prefixes(name) if sequence_counts.get(prefix, 0) > 1), None
        ):
            studies[parent_study].other_files += files
    for name, study in studies.items():
        if sequence_counts[name] or len(group_by_sequence(directory, study.images).get(None, [])) > 1:
            study.name = name or directory.resolve().name
            yield study.create_entry()
        else:
            for file in study.images:
                on_unused(file, "its name identifies no study and no T1, T1ce, T2 or FLAIR")


def _merge_directories(
    cohort_path: Path,
    images: Mapping[Path, list[Path]],
    dicom_studies: Sequence[_StudyFiles],
    on_unused: UnusedCallback,
) -> list[_StudyFiles]:
    """Return the studies, given `images` by directory. A study and the DICOM that it was converted from are one."""
    candidates = [_StudyFiles(_get_study_name(cohort_path, path), path, files) for path, files in images.items()]
    sequence_counts = {study.directory: len(get_named_sequences(study.directory, study.images)) for study in candidates}
    converted = _index_by_directory(study for study in candidates if sequence_counts[study.directory] > 1)
    parent_studies = [next(iter(_find_enclosing(study.directory, converted)), None) for study in dicom_studies]
    dicom_counts = Counter(parent_study.directory for parent_study in parent_studies if parent_study)
    separate_studies = []
    for study, parent_study in zip(dicom_studies, parent_studies, strict=True):
        if parent_study and dicom_counts[parent_study.directory] == 1:
            parent_study.other_files += study.other_files
        else:
            separate_studies.append(study)
    studies = []
    dicom_index, siblings = _index_by_directory(separate_studies), defaultdict(list)
    for study in separate_studies:
        siblings[study.directory.parent].append(study)
    for study in candidates:
        enclosing = _find_enclosing(study.directory, dicom_index) or siblings[study.directory]
        sequence_count = sequence_counts[study.directory]
        if sequence_count > 1:
            studies.append(study)
        elif len(enclosing) == 1:
            enclosing[0].directory = min(enclosing[0].directory, study.directory)
            enclosing[0].other_files += study.images
        elif enclosing or (not sequence_count and (study.directory / LAYERS_FILE).exists()):
            for file in study.images:
                on_unused(
                    file, "it lies beside several DICOM studies" if enclosing else "it lies in a result directory"
                )
        else:
            studies.append(study)
            for parent in _find_enclosing(study.directory, converted):  # it may be a sequence that `parent` lacks
                parent.other_files += study.images
    return studies + separate_studies


def _index_by_directory(studies: Iterable[_StudyFiles]) -> dict[Path, list[_StudyFiles]]:
    index = defaultdict(list)
    for study in studies:
        index[study.directory].append(study)
    return index


def _find_enclosing(path: Path, index: Mapping[Path, list[_StudyFiles]]) -> list[_StudyFiles]:
    """Return the studies of the innermost directory in `index` that is `path` or contains it."""
    return next((index[directory] for directory in (path, *path.parents) if directory in index), [])


def _group_dicom_studies(cohort_path: Path, files: Iterable[Path]) -> list[_StudyFiles]:
    """Group `files` by study. Each is named for its common directory, plus its digest if that directory has several."""
    groups, damaged_files = defaultdict(list), []
    for file in files:
        try:
            if digest := read_study_digest(file):
                groups[digest].append(file)
        except (InputError, OSError):
            damaged_files.append(file)
    studies = [
        _StudyFiles(digest, Path(os.path.commonpath([file.parent for file in group])), other_files=group)
        for digest, group in groups.items()
    ]
    index = _index_by_directory(studies)
    for file in damaged_files:  # it fails the studies that it may belong to, or else is a study of its own
        if not _find_enclosing(file, index):
            studies.append(_StudyFiles(compute_uid_digest(file.name), file.parent))
            index[file.parent].append(studies[-1])
        for study in _find_enclosing(file, index):
            study.other_files.append(file)
    for study in studies:
        name = _get_study_name(cohort_path, study.directory)
        study.name = name if len(index[study.directory]) == 1 else f"{name}_{study.name}"
    return studies
