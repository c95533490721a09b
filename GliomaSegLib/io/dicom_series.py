"""Grouping DICOM files into series, each of which is one volume."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import ascii_lowercase

import numpy as np

from ..core.study import Scan, StudyIdentity, compute_uid_digest
from ..imaging.grid import Grid
from ..imaging.volume import Volume
from ..utils.errors import InputError
from .acquisition import Acquisition, Tags, get_number, is_echo_planar
from .dicom_damage import attribute_damaged_files, is_empty_slice
from .dicom_splitting import split_volumes
from .dicom_tags import PER_FRAME_KEYWORD, DamagedFileError, decode_text, read_tags
from .dicom_volume import Frame, SliceStack, read_frames, stack_frames
from .listing import iterate_files, may_be_dicom
from .sequence_names import parse_contrast, parse_sequence

_STUDY_DIGEST_FORMAT = "Origin(patient={0.patient!r}, date={0.date!r}, study={0.study!r})"
"""The digest names result directories of a batch, so the hashed text must never change."""


@dataclass(eq=False, repr=False)
class DicomSeries:
    """A series or, if it holds several echoes, Dixon images or stacks, one of them."""

    frames: list[Frame]
    description: str
    volume_count: int = 1
    """Over 1 for a time series, and 0 if the frames are not parallel."""
    damaged_files: Sequence[Path] = ()
    label: str = ""
    """The series number, with a letter if the study has several volumes of that number."""

    def __str__(self) -> str:
        return f"series {self.label} '{self.description}'"

    __repr__ = __str__  # the tags identify the patient

    @property
    def tags(self) -> Tags:
        return self.frames[0].tags

    @cached_property
    def files(self) -> list[Path]:
        return sorted({frame.file for frame in self.frames})

    @property
    def number(self) -> int:
        return abs(int(get_number(self.tags, "SeriesNumber")))

    @property
    def modality(self) -> str:
        return self.tags.get("Modality", "MR")

    @property
    def study_identity(self) -> StudyIdentity:
        return _get_study_identity(self.tags)

    @property
    def digest(self) -> str:
        """Of the series' UID, which its volumes share."""
        return compute_uid_digest(self.tags["SeriesInstanceUID"])

    @property
    def study_digest(self) -> str:
        return _compute_study_digest(self.tags)

    @cached_property
    def stack(self) -> SliceStack:
        if not self.volume_count:
            return SliceStack(None, np.arange(len(self.frames)), "mixes slices of different planes or sizes")
        return stack_frames(self.frames)

    @cached_property
    def acquisition(self) -> Acquisition:
        return Acquisition(
            self.description,
            parse_sequence(self.description),
            parse_contrast(self.description),
            self.tags,
            self.stack.grid,
            volume_count=self.volume_count,
            frame_count=len(self.frames) + len(self.damaged_files) if self.volume_count else 0,
            defect="has damaged files" if self.damaged_files else self.stack.defect,
            series_label=self.label,
            series_digest=self.digest,
            read_volume=self.read_volume,
        )

    def compute_grid(self) -> tuple[Grid, np.ndarray]:
        """Return the grid, and the slice index of each of `frames`. Raise `InputError` if they are no intact volume."""
        if self.damaged_files:
            raise InputError(
                f"{self.damaged_files[0]} is an empty, truncated or damaged DICOM file, and appears to be a slice of "
                f"the {self}. Export the series again, or remove the file if it is another's."
            )
        if self.stack.defect or not self.stack.grid:
            raise InputError(f"The {self} {self.stack.defect}. Export the whole original series, or choose another.")
        return self.stack.grid, self.stack.slice_indices

    def read_volume(self) -> Volume:
        return read_frames(self.frames, *self.compute_grid(), str(self))

    def read(self) -> Scan:
        if self.modality != "MR":
            raise InputError(f"The {self} is {self.modality}, not MR. Choose an MR series.")
        return Scan(self.read_volume(), str(self), self.study_identity, self.digest)


def find_series(files: Iterable[Path]) -> list[DicomSeries]:
    """Return the image series of any modality among `files`, sorted by number."""
    return read_dicom_files(files)[0]


def read_dicom_files(files: Iterable[Path]) -> tuple[list[DicomSeries], dict[Path, Tags]]:
    """Return the series, and the damaged files that belong to none of them, with the tags that could be read."""
    intact, damaged = {}, {}
    frames: dict[str, dict[tuple[object, int], Frame]] = defaultdict(dict)
    for file in files:
        try:
            if tags := _read_image_tags(file):
                series_frames = frames[tags["SeriesInstanceUID"]]
                # Parsing each frame of an enhanced fMRI or diffusion series would take longer than all the rest.
                for frame in _list_frames(file, tags, is_expanded=not (series_frames and is_echo_planar(tags))):
                    # Copies of a file have one UID and position. Some anonymizers give every file one UID.
                    instance = tags.get("SOPInstanceUID", file), tags.get("InstanceNumber"), frame.position
                    series_frames[instance, frame.index] = frame
                intact[file] = tags
        except DamagedFileError as error:
            damaged[file] = error.tags
    damaged_files = attribute_damaged_files(damaged, intact)
    protocol_counts = Counter(_get_protocol(next(iter(group.values())).tags) for group in frames.values() if group)
    all_series = [
        DicomSeries(volume, _get_description(volume[0].tags, protocol_counts), count, damaged_files.get(uid, ()))
        for uid, group in frames.items()
        if group
        for volume, count in split_volumes(list(group.values()))
    ]
    all_series.sort(key=lambda series: (series.number, series.tags["SeriesInstanceUID"]))
    _assign_labels(all_series)
    return all_series, {file: damaged[file] for file in damaged_files.get("", ())}


def read_study_digest(file: Path) -> str | None:
    """Return the study digest of `file`, or None if it is no DICOM image. Raise `InputError` if it is damaged."""
    try:
        tags = _read_image_tags(file)
    except DamagedFileError as error:
        if "SeriesInstanceUID" not in (tags := error.tags):
            raise InputError(f"{file} is an empty, truncated or damaged DICOM file. Export it again.") from error
    return _compute_study_digest(tags) if tags else None


def read_series_identities(directory: Path) -> dict[str, StudyIdentity]:
    """Return the study of each series below `directory` by the series' digest, with its date as YYYYMMDD or ""."""
    identities = {}
    for series in find_series(filter(may_be_dicom, iterate_files(directory))):
        dates = (series.tags.get(keyword, "") for keyword in ("StudyDate", "SeriesDate", "AcquisitionDate"))
        date = "".join(filter(str.isdigit, next(filter(None, dates), "")))
        identities[series.digest] = StudyIdentity(series.study_identity.patient, date, series.study_identity.study)
    return identities


def _read_image_tags(file: Path) -> Tags | None:
    tags = read_tags(file)
    if tags is None and is_empty_slice(file):
        raise DamagedFileError({})
    return tags


def _list_frames(file: Path, tags: Tags, is_expanded: bool) -> list[Frame]:
    frame_tags: list[Tags] = []
    if PER_FRAME_KEYWORD in tags and is_expanded:
        read_tags(file, frame_tags)
    frame_tags = [{**tags, **per_frame} for per_frame in frame_tags] or [tags]
    return [Frame(file, index, merged, frame_tags[0]) for index, merged in enumerate(frame_tags)]


def _get_protocol(tags: Tags) -> tuple[str, str]:
    return tags.get("StudyInstanceUID", ""), tags.get("ProtocolName", "")


def _get_description(tags: Tags, protocol_counts: Mapping[tuple[str, str], int]) -> str:
    """GE and some archives name the whole exam in ProtocolName, as in "BRAIN +C", which says nothing of a series."""
    is_exam_name = tags.get("Manufacturer", "").upper().startswith("GE") or protocol_counts[_get_protocol(tags)] > 3
    description = decode_text(tags, "SeriesDescription") or ("" if is_exam_name else decode_text(tags, "ProtocolName"))
    return "".join(character if character.isprintable() else " " for character in description).strip()


def _get_study_identity(tags: Tags) -> StudyIdentity:
    return StudyIdentity(decode_text(tags, "PatientID"), tags.get("StudyDate", ""), tags.get("StudyInstanceUID", ""))


def _compute_study_digest(tags: Tags) -> str:
    return compute_uid_digest(_STUDY_DIGEST_FORMAT.format(_get_study_identity(tags)))[:8]


def _assign_labels(all_series: Sequence[DicomSeries]) -> None:
    groups = defaultdict(list)
    for series in all_series:
        groups[series.study_identity, series.number].append(series)
    for group in groups.values():
        for index, series in enumerate(group):
            series.label = f"{series.number}{ascii_lowercase[index % 26] * (index // 26 + 1) if len(group) > 1 else ''}"
