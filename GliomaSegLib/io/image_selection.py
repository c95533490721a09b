"""Selecting one image file for each sequence."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.sequences import SEQUENCES, SequenceName
from ..utils.errors import InputError
from .acquisition import Acquisition
from .contrast_phase import ContentClassifier
from .image_files import get_image_stem, read_grid, read_volume
from .listing import format_list
from .scan_choice import ChoiceError
from .scan_ranking import Selection, SelectionCallback, select_scans
from .sequence_names import ParsedSequence
from .sidecars import create_file_acquisition, read_sidecar
from .visit_evidence import find_second_visit_evidence
from .weighting import UNIDENTIFIED, classify_weighting

MAX_NAMED_FILE_COUNT = 100


def select_images(
    directory: Path,
    named_sequences: Mapping[Path, ParsedSequence],
    sequences: Sequence[SequenceName],
    choices: Mapping[SequenceName, Path],
    *,
    classify: ContentClassifier[Path] | None = None,
    on_selection: SelectionCallback | None = None,
) -> Selection[Path]:
    """Select among the keys of `named_sequences` for each of `sequences`. The user has assigned those in `choices`.

    No image is opened if each sequence is named by one file at most, and no file has a sidecar.
    """
    _check_single_session(directory, list(named_sequences))
    if (file_count := sum(sequence in sequences for sequence in named_sequences.values())) > MAX_NAMED_FILE_COUNT:
        raise InputError(
            f"{directory} holds {file_count} scans, past the limit of {MAX_NAMED_FILE_COUNT} for one study. "
            "Use 'gliomaseg batch' for several."
        )
    sidecars = {file: read_sidecar(file) for file in named_sequences}
    scans = {
        file: create_file_acquisition(get_image_stem(file) or file.name, sequence, sidecars[file], None)
        for file, sequence in named_sequences.items()
    }
    named = [scan.named_sequence for scan in scans.values() if scan.named_sequence in SEQUENCES]
    is_unambiguous = len(named) == len(set(named))
    is_named_by_user = all(scan.is_named_by_user or not scan.tags for scan in scans.values())
    if is_unambiguous and is_named_by_user and len(named) == len(SEQUENCES):
        # Beside a file that the user has named as the T1ce, the name T1 means without contrast.
        scans = {
            file: replace(scan, named_contrast=False) if scan.named_sequence == SequenceName.T1 else scan
            for file, scan in scans.items()
        }
    elif sequences and (
        evidence := find_second_visit_evidence({file: scans[file] for file in scans if file not in choices.values()})
    ):
        raise InputError(
            f"{directory} appears to hold scans of several studies, since {evidence}. Put each in a directory of its "
            "own or, if they are one, name each scan in place of the directory."
        )
    scans = {file: _add_grid(file, scan) if scan.tags or not is_unambiguous else scan for file, scan in scans.items()}
    chosen = {sequence: [file] for sequence, file in choices.items()}
    selection = select_scans(scans, [*chosen, *sequences], choices=chosen, classify=classify)
    if on_selection:
        on_selection(selection)
    for sequence, candidates in selection.ties.items():
        is_identified = any(selection.sequences[file] for file in candidates)
        cause = "Several files could be" if is_identified else "No name clearly says which file is"
        names = format_list([file.relative_to(directory) for file in candidates])
        raise ChoiceError(
            f"{cause} the {sequence.display_name} in {directory}: {names}.",
            sequence,
            list(map(str, candidates)),
            is_series=False,
        )
    return selection


def _add_grid(file: Path, scan: Acquisition) -> Acquisition:
    weighting = classify_weighting(scan)
    if not weighting.sequence and weighting is not UNIDENTIFIED and not scan.is_echo_planar:
        return scan
    try:
        grid, volume_count = read_grid(file)
    except InputError:
        return replace(scan, defect="cannot be read")
    defect = "has several volumes" * (volume_count > 1)
    return replace(scan, grid=grid, volume_count=volume_count, defect=defect, read_volume=partial(read_volume, file))


def _check_single_session(directory: Path, images: Sequence[Path]) -> None:
    sessions = {tuple(re.findall(r"\b(?:sub|ses)-[a-z0-9]+", file.name.replace("_", " "), re.I)) for file in images}
    if len(sessions - {()}) > 1:
        raise InputError(
            f"{directory} holds several subjects or sessions. Choose one's directory, or use 'gliomaseg batch'."
        )
