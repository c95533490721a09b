"""Finding a study's four sequences in a directory, and the reason why each other file is not used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.sequences import SEQUENCES, SequenceName
from ..core.study import Scan
from ..utils.errors import InputError
from .acquisition import Tags
from .contrast_phase import ContentClassifier
from .explicit_sources import check_arguments, open_scan_sources
from .image_files import get_image_stem
from .image_selection import select_images
from .listing import is_unsupported_image, iterate_files, may_be_dicom
from .result_directory import MEASUREMENTS_FILE
from .scan_choice import NO_SERIES, parse_series_label
from .scan_ranking import Selection, SelectionCallback, select_scans
from .sequence_names import OTHER_SEQUENCE, ParsedSequence, group_names_by_sequence, parse_sequence
from .sources import ScanClassifier, ScanSource, StudySources, parse_order, read_scan
from .unused_inputs import check_no_sequence_omitted, describe_unused_inputs

if TYPE_CHECKING:
    from .dicom_series import DicomSeries


def find_sources(
    study: Path | None,
    scan_paths: Mapping[SequenceName, Path | Scan] | None = None,
    *,
    order: Sequence[str] = (),
    series: Mapping[SequenceName, int | str] | None = None,
    brain_mask: Path | None = None,
    classify: ScanClassifier | None = None,
    on_selection: SelectionCallback | None = None,
) -> StudySources:
    """Return the scans in `scan_paths` and, for the other sequences, the best that `study` holds.

    `order` names the volumes of `study` if it is a 4-D file. `series` selects DICOM series by their labels.
    `classify` decides by the image where names and tags do not. `on_selection` gets the verdict on every candidate,
    even if a `ChoiceError` follows.
    """
    scan_paths = scan_paths or {}
    labels = {sequence: parse_series_label(value) for sequence, value in (series or {}).items()}
    check_arguments(study, scan_paths, order, labels)
    assigned = replace(open_scan_sources(scan_paths), brain_mask=brain_mask)
    if study is None:
        return assigned
    if study.is_file():
        replaced_volumes = {
            f"volume {number} of {study.name}": f"--{sequence} replaces it"
            for number, sequence in enumerate(map(parse_sequence, order), 1)
            if sequence in scan_paths
        }
        explicit_sequences = frozenset({*scan_paths, *parse_order(order)})
        return replace(
            assigned, stack=study, order=order, explicit_sequences=explicit_sequences, unused_inputs=replaced_volumes
        )
    return _SourceSelector(study, assigned, labels, classify, on_selection).search_directory()


def select_sources(
    directory: Path, images: Sequence[Path], other_files: Sequence[Path], *, classify: ScanClassifier | None = None
) -> StudySources:
    """Return the best scans among `images`, or among the DICOM series in `other_files`."""
    return _SourceSelector(directory, classify=classify).select_sources(images, other_files)


@dataclass
class _SourceSelector:
    directory: Path
    assigned: StudySources = field(default_factory=StudySources)
    labels: Mapping[SequenceName, str] = field(default_factory=dict)
    classify: ScanClassifier | None = None
    on_selection: SelectionCallback | None = None

    def __post_init__(self) -> None:
        omitted = {sequence for sequence, label in self.labels.items() if label == NO_SERIES}
        self.labels = {sequence: label for sequence, label in self.labels.items() if sequence not in omitted}
        self.sequences = [name for name in SEQUENCES if name not in self.assigned.scans and name not in omitted]

    def search_directory(self) -> StudySources:
        """The images are those directly in the directory or, if none of them names a sequence, those at any depth."""
        study = self.directory
        direct_images = sorted(file for file in study.iterdir() if get_image_stem(file) and not file.is_dir())
        named_sequences = get_named_sequences(study, direct_images)
        skipped: dict[Path, str] = {}
        is_complete = not self.labels and named_sequences.issuperset(self.sequences)
        files = list(iterate_files(study, recursive=not is_complete, on_unused=skipped.__setitem__))
        images = list(filter(get_image_stem, files))
        if named_sequences:
            images = [file for file in images if file.parent == study]
        else:  # an image beside a result is an export
            images = [file for file in images if file.parent == study or not (file.parent / MEASUREMENTS_FILE).exists()]
        image_set = set(images)
        sources = self.select_sources(images, [file for file in files if file not in image_set])
        skipped_inputs = {str(path.relative_to(study)): reason for path, reason in skipped.items()}
        return replace(sources, unused_inputs={**sources.unused_inputs, **skipped_inputs})

    def select_sources(self, images: Sequence[Path], other_files: Sequence[Path]) -> StudySources:
        """Complete `assigned` from `images` or from the DICOM series among `other_files`, never from both.

        Raise `InputError` if a sequence remains missing although an unused file or series appears to be it.
        """
        directory, assigned = self.directory, self.assigned
        assigned_files = {file.resolve() for file in assigned.get_files()}
        used = {file for file in (*images, *other_files) if assigned_files and file.resolve() in assigned_files}
        other_files = [file for file in other_files if file not in used]
        all_names = _name_files(directory, images)
        names = {file: sequence for file, sequence in all_names.items() if file not in used}
        named_sequences = set(self.sequences).intersection(names.values())
        needs_dicom = self.labels or len(named_sequences) < len(self.sequences)
        all_series, damaged_files = _read_dicom_files(other_files if needs_dicom else [])
        # One image that names a sequence can accompany DICOM. Two or more are a conversion of it, and take precedence.
        is_conversion = named_sequences and len(set(SEQUENCES).intersection(all_names.values())) > 1
        series_sequences = _infer_series_sequences(all_series, self.sequences)
        has_missing_series = any(sequence in self.sequences for sequence in series_sequences.values())
        selection: Selection[Any]
        is_only_dicom = not (named_sequences or assigned.scans)
        if self.labels or (all_series and not is_conversion and (has_missing_series or is_only_dicom)):
            selection = self._select_series(all_series)
        else:
            selection = self._select_images(names, all_names)
        sources = self._create_sources(selection)
        other_images = [file for file in other_files if get_image_stem(file) or is_unsupported_image(file)]
        candidates: dict[Any, ParsedSequence] = {**names, **series_sequences, **_name_files(directory, other_images)}
        missing_sequences = [sequence for sequence in self.sequences if sequence not in sources.scans]
        apart = {key: sequence for key, sequence in candidates.items() if key not in selection.scans}
        check_no_sequence_omitted(directory, missing_sequences, apart)
        if damaged_files:
            from .dicom_selection import check_no_sequence_damaged

            check_no_sequence_damaged(damaged_files, missing_sequences)
        if not sources.scans:
            raise InputError(f"{directory} holds no MR scans that are named or tagged as T1, T1ce, T2 or FLAIR.")
        unused_inputs = describe_unused_inputs(
            directory, sources, [*names, *other_files], candidates, selection=selection, damaged_files=damaged_files
        )
        return replace(sources, unused_inputs=unused_inputs)

    def _select_series(self, all_series: Sequence["DicomSeries"]) -> Selection["DicomSeries"]:
        if not all_series:
            raise InputError(f"A series is chosen by its number, but {self.directory} holds none in DICOM format.")
        from .dicom_selection import select_series

        return select_series(
            self.directory,
            all_series,
            self.sequences,
            self.labels,
            classify=self._get_classifier(),
            on_selection=self.on_selection,
        )

    def _select_images(
        self, names: Mapping[Path, ParsedSequence], all_names: Mapping[Path, ParsedSequence]
    ) -> Selection[Path]:
        assigned = {scan.resolve(): name for name, scan in self.assigned.scans.items() if isinstance(scan, Path)}
        choices = {assigned[path]: file for file in all_names.keys() - names if (path := file.resolve()) in assigned}
        return select_images(
            self.directory,
            {file: sequence for file, sequence in all_names.items() if file in names or file in choices.values()},
            self.sequences,
            choices,
            classify=self._get_classifier(),
            on_selection=self.on_selection,
        )

    def _get_classifier(self) -> ContentClassifier[ScanSource] | None:
        def classify_source(source: ScanSource) -> Sequence[float] | None:
            try:
                return self.classify(read_scan(source)) if self.classify else None
            except InputError:  # the cause is reported if the scan is chosen
                return None

        return classify_source if self.classify else None

    def _create_sources(self, selection: Selection[Any]) -> StudySources:
        records = {
            sequence: selection.create_record(sequence)
            for sequence, key in selection.chosen.items()
            if selection.scans[key].grid or not selection.scans[key].is_named_by_user
        }
        return replace(
            self.assigned,
            scans={
                **{name: selection.chosen[name] for name in self.sequences if name in selection.chosen},
                **self.assigned.scans,
            },
            explicit_sequences=self.assigned.explicit_sequences.union(self.labels),
            records={**records, **self.assigned.records},
        )


def group_by_sequence(directory: Path, files: Sequence[Path]) -> dict[ParsedSequence, list[Path]]:
    """Group `files` by the sequence that their paths below `directory` name."""
    return group_names_by_sequence(
        {file: str(file.relative_to(directory).with_name(get_image_stem(file) or file.name)) for file in files}
    )


def get_named_sequences(directory: Path, files: Sequence[Path]) -> set[SequenceName]:
    return set(SEQUENCES).intersection(group_by_sequence(directory, files))


def _infer_series_sequences(
    all_series: Sequence["DicomSeries"], sequences: Sequence[SequenceName]
) -> dict["DicomSeries", ParsedSequence]:
    """Return what the tags make each series, or else one of `sequences` that it could be."""
    selection = select_scans({series: series.acquisition for series in all_series}, sequences)
    tied = {series: sequence for sequence, group in selection.ties.items() for series in group}
    return {series: sequence or tied.get(series, OTHER_SEQUENCE) for series, sequence in selection.sequences.items()}


def _name_files(directory: Path, files: Sequence[Path]) -> dict[Path, ParsedSequence]:
    names = {file: sequence for sequence, group in group_by_sequence(directory, files).items() for file in group}
    return {file: names[file] for file in files}


def _read_dicom_files(files: Sequence[Path]) -> tuple[list["DicomSeries"], dict[Path, Tags]]:
    if not any(map(may_be_dicom, files)):
        return [], {}
    from .dicom_series import read_dicom_files  # pydicom takes a fifth of a second to import

    return read_dicom_files(filter(may_be_dicom, files))
