"""What produced a result, which scans it used, and which preprocessing steps ran."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from .options import Options
from .sequences import SequenceName


@dataclass(frozen=True)
class Provenance:
    package_version: str
    model_version: str
    options: Options
    """Without the model directory, whose path can identify, and with the device that ran the networks."""


class StepKind(StrEnum):
    """The values are stored, and shown in the report."""

    REGISTRATION = "registration"
    REORIENTATION = "reorientation"
    RESAMPLING = "resampling"
    SUPPLIED_BRAIN_MASK = "supplied brain mask"
    SKULL_STRIPPING = "skull stripping"
    SHADING_CORRECTION = "shading correction"
    BIAS_CORRECTION = "bias correction"


@dataclass(frozen=True)
class PreprocessingStep:
    kind: StepKind
    sequences: tuple[SequenceName, ...] = ()
    mean_shift_mm: float | None = None
    transform_lps: list[list[float]] | None = None
    """Of a registration: the rigid transform from the sequence to the reference."""
    rotation_degrees: int | None = None
    """Of a reorientation."""


@dataclass(frozen=True)
class ScanRecord:
    """The scan that was used for a sequence. It holds no description or file name, since those can name the patient.

    Attributes:
        series: The series number, with a letter if the number is that of several volumes, as in "3b".
        series_digest: A digest of the series' UID, for DICOM input.
        technique: The pulse sequence, plane and timing, as in "2D spin echo, axial, TR 500 ms, TE 12 ms".
        slice_distance_mm: The distance between the centres of the acquired slices.
        reason: Why the scan was chosen.
    """

    series: str | None = None
    series_digest: str | None = None
    technique: str = ""
    slice_distance_mm: float | None = None
    reason: str = ""

    def describe(self) -> str:
        """Return the series and its technique in one line, for a reader."""
        slices = f"{self.slice_distance_mm:.2g} mm slices" if self.slice_distance_mm else None
        return ", ".join(filter(None, (self.series and f"series {self.series}", self.technique, slices)))

    def to_json(self) -> dict[str, Any]:
        """Return the record as `measurements.json` stores it."""
        return {
            "series": self.series,
            "series_digest": self.series_digest,
            "technique": self.technique,
            "slice_distance_mm": self.slice_distance_mm,
            "reason": self.reason,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "ScanRecord":
        """Return the record that `to_json` serialized as `data`."""
        return cls(data["series"], data["series_digest"], data["technique"], data["slice_distance_mm"], data["reason"])
