"""The outcome of one study of a cohort, and its rows in the cohort's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from ..analysis.lesion_columns import TUMOUR_COLUMNS
from ..core.labels import Region
from ..core.volumes import RegionVolumes


class StudyStatus(StrEnum):
    """The values are stored in the column `status`."""

    DONE = "done"
    FAILED = "failed"
    KEPT = "kept"
    """The user has edited or reviewed the mask, so a batch does not replace it."""
    PENDING = "pending"
    """The study has not been segmented yet."""


class ReviewState(StrEnum):
    """The values are stored in the column `review_state`."""

    AUTOMATIC = "automatic"
    EDITED = "edited"
    """The mask was edited, and is not marked as reviewed."""
    ACCEPTED = "accepted"
    """The automatic mask is marked as reviewed."""
    CORRECTED = "corrected"
    """The edited mask is marked as reviewed."""

    @classmethod
    def from_flags(cls, *, edited: bool, reviewed: bool) -> "ReviewState":
        if reviewed:
            return cls.CORRECTED if edited else cls.ACCEPTED
        return cls.EDITED if edited else cls.AUTOMATIC


@dataclass(frozen=True)
class StudyOutcome:
    """One study of a cohort. A failed or pending study has no measurements.

    Attributes:
        name: The study's name, as in the column `study`.
        directory_name: The name of its result directory, within the output directory.
        status: `"done"`, `"kept"`, `"failed"` or `"pending"`.
        cause: Why the study failed, or why a kept mask could not be compared with its scans.
        subject: The subject, from the cohort's table or from `name`.
        session: The session, or an empty string.
        volumes_ml: The volumes of WT, TC, ET, ED and NCR. None means not assessable.
        at_least: The regions whose volumes are lower bounds.
        uncertainty: The expected mislabelled fraction of the automatic mask, from 0 to 1.
        finding_kinds: The kind of each finding that holds for the current mask.
        overrides: The message of each failed check that was overridden.
        sequences: The sequences that were used.
        series: The DICOM series of each sequence that has one, as in "t1ce=13".
        review_state: `"automatic"`, `"edited"`, `"accepted"` or `"corrected"`.
        method: The method that segmented the study.
        model_version: The version of the model that segmented it.
        tumour: The columns of `volumes.csv` that give the location, the lesion count and the diameters.
        lesions: The columns of `lesions.csv` for each lesion.
        thumbnail: A JPEG of the key slice.
        unused_inputs: The reason why each unused file or series was skipped, by its name.
        scan_files: The image file of each sequence that has one.
    """

    name: str
    directory_name: str
    status: StudyStatus
    cause: str = ""
    subject: str = ""
    session: str = ""
    volumes_ml: RegionVolumes = field(default_factory=lambda: {region.value: None for region in Region})
    at_least: Sequence[str] = ()
    uncertainty: float | None = None
    finding_kinds: Sequence[str] = ()
    overrides: Sequence[str] = ()
    sequences: Sequence[str] = ()
    series: Sequence[str] = ()
    review_state: ReviewState | None = None
    method: str = ""
    model_version: str = ""
    tumour: Mapping[str, Any] = field(default_factory=dict)
    lesions: Sequence[Mapping[str, Any]] = ()
    thumbnail: bytes = field(default=b"", repr=False)
    unused_inputs: Mapping[str, str] = field(default_factory=dict)
    scan_files: Mapping[str, Path] = field(default_factory=dict)

    @property
    def has_result(self) -> bool:
        return self.status in (StudyStatus.DONE, StudyStatus.KEPT)

    @property
    def is_reviewed(self) -> bool:
        return self.review_state in (ReviewState.ACCEPTED, ReviewState.CORRECTED)

    def to_row(self) -> dict[str, Any]:
        """Return the study's row of `volumes.csv`, with None for a missing number."""
        return {
            "study": self.name,
            "status": self.status.value,
            **{f"{region}_ml": volume_ml for region, volume_ml in self.volumes_ml.items()},
            "at_least": " ".join(self.at_least),
            "uncertainty": self.uncertainty,
            "findings": len(self.finding_kinds) if self.has_result else None,
            "cause": self.cause,
            "overrides": " ".join(self.overrides),
            "subject": self.subject,
            "session": self.session,
            "sequences": " ".join(self.sequences),
            "series": " ".join(self.series),
            **{column: self.tumour.get(column) for column in TUMOUR_COLUMNS},
            "review_state": str(self.review_state or ""),
            "finding_kinds": " ".join(sorted(set(self.finding_kinds))),
            "method": self.method,
            "model_version": self.model_version,
        }

    def to_lesion_rows(self) -> list[dict[str, Any]]:
        """Return the study's rows of `lesions.csv`."""
        keys = {"study": self.name, "subject": self.subject, "session": self.session}
        return [{**keys, "lesion": number, **lesion} for number, lesion in enumerate(self.lesions, 1)]
