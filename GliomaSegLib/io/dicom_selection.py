"""Selecting one DICOM series for each sequence."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from ..core.sequences import SequenceName
from ..core.study import StudyIdentity
from ..utils.errors import InputError
from .acquisition import Acquisition, Tags
from .contrast_phase import ContentClassifier
from .dicom_series import DicomSeries, find_series
from .listing import format_list
from .scan_choice import ChoiceError, parse_series_label
from .scan_ranking import Selection, SelectionCallback, select_scans
from .sequence_names import parse_sequence
from .weighting import UNIDENTIFIED, classify_weighting


def find_single_series(files: Iterable[Path], source: Path, sequence: SequenceName) -> Selection[DicomSeries]:
    """Select the volume for `sequence` of the only series among `files`, or raise an error that names `source`."""
    all_series = find_series(files)
    if not all_series:
        raise InputError(f"{source} is not NIfTI, NRRD, MHA or an intact DICOM series.")
    selection = select_scans(_get_acquisitions(all_series), [sequence], choices={sequence: all_series})
    if selection.ties or len({series.digest for series in all_series}) > 1:
        raise InputError(
            f"{source} holds several series where one is expected: {format_list(all_series)}. "
            "Give it as the study's directory, and choose a series by its number."
        )
    return selection


def get_series(all_series: Sequence[DicomSeries], choice: int | str) -> DicomSeries:
    """Return the one of `all_series` that `choice` names, or raise an `InputError` that lists the alternatives."""
    matches = _match_label(all_series, parse_series_label(choice))
    if len(matches) != 1:
        cause = "Several series have" if matches else "No series has"
        raise InputError(f"{cause} the number {choice}. Choose from: {format_list(matches or all_series, 40)}.")
    return matches[0]


def select_series(
    directory: Path,
    all_series: Sequence[DicomSeries],
    sequences: Sequence[SequenceName],
    labels: Mapping[SequenceName, str],
    *,
    classify: ContentClassifier[DicomSeries] | None = None,
    on_selection: SelectionCallback | None = None,
) -> Selection[DicomSeries]:
    """Select the series in `labels` and, for the rest of `sequences`, the best candidate in the same study.

    `on_selection` is called before any `InputError`, and once for each study if none can be selected.
    """
    try:
        study = _select_study(directory, all_series, labels.values())
    except InputError:
        if on_selection:
            for study in group_by_study(all_series).values():
                on_selection(select_scans(_get_acquisitions(study)))
        raise
    choices = {sequence: _match_label(study, label) for sequence, label in labels.items()}
    selection = select_scans(_get_acquisitions(study), sequences, choices=choices, classify=classify)
    if on_selection:
        on_selection(selection)
    for sequence, candidates in selection.ties.items():
        is_identified = any(selection.sequences[series] for series in candidates)
        cause = "Several series could be" if is_identified else "Nothing says which series is"
        raise ChoiceError(
            f"{cause} the {sequence.display_name} in {directory}: {format_list(candidates)}.",
            sequence,
            [series.label for series in candidates],
            is_series=True,
        )
    for series in selection.chosen.values():
        series.compute_grid()  # raises for missing or damaged slices
    return selection


def check_no_sequence_damaged(damaged_files: Mapping[Path, Tags], missing_sequences: Collection[SequenceName]) -> None:
    """Raise `InputError` if a damaged file may be all that is left of one of `missing_sequences`."""
    for file, tags in damaged_files.items() if missing_sequences else ():
        description = tags.get("SeriesDescription", "")
        weighting = classify_weighting(Acquisition(description, parse_sequence(description), None, tags))
        if weighting.sequence or weighting is UNIDENTIFIED:
            names = " or ".join(sequence.display_name for sequence in missing_sequences)
            raise InputError(
                f"{file} is an empty, truncated or damaged DICOM file, and may be the {names} that the study lacks. "
                "Export its series again, or remove the file if it is another's."
            )


def group_by_study(all_series: Iterable[DicomSeries]) -> dict[StudyIdentity, list[DicomSeries]]:
    studies = defaultdict(list)
    for series in all_series:
        studies[series.study_identity].append(series)
    return studies


def _get_acquisitions(all_series: Iterable[DicomSeries]) -> dict[DicomSeries, Acquisition]:
    return {series: series.acquisition for series in all_series}


def _match_label(all_series: Iterable[DicomSeries], label: str) -> list[DicomSeries]:
    return [series for series in all_series if label in (series.label, str(series.number))]


def _is_candidate(series: DicomSeries) -> bool:
    weighting = classify_weighting(series.acquisition)
    return bool(weighting.sequence) or weighting is UNIDENTIFIED


def _filter_studies(
    studies: Mapping[StudyIdentity, list[DicomSeries]], predicate: Callable[[list[DicomSeries]], bool]
) -> dict[StudyIdentity, list[DicomSeries]]:
    return {identity: group for identity, group in studies.items() if predicate(group)}


def _select_study(directory: Path, all_series: Sequence[DicomSeries], labels: Collection[str]) -> list[DicomSeries]:
    """Return the series of the only study that has all of `labels`, and a candidate for a sequence."""
    studies = _filter_studies(
        group_by_study(all_series), lambda group: all(_match_label(group, label) for label in labels)
    )
    studies = _filter_studies(studies, lambda group: any(map(_is_candidate, group))) or (studies if labels else {})
    if len(studies) > 1:
        patient_count = len({identity.patient for identity in studies})
        cause = "different patients" if patient_count > 1 else "different dates or exams"
        names = format_list(
            [f"{identity.date or 'undated'} ({', '.join(map(str, group[:4]))})" for identity, group in studies.items()]
        )
        raise InputError(f"{directory} holds DICOM studies of {cause}: {names}. Put each in a directory of its own.")
    if not studies:
        cause = "no study with these series numbers" if labels else "no MR series of T1, T1ce, T2 or FLAIR"
        names = format_list([f"{series} ({series.modality})" for series in all_series], 40)
        raise InputError(f"{directory} holds {cause}. It has: {names}.")
    return next(iter(studies.values()))
