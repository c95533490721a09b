"""The record of how a result was produced."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from . import serialization
from .diameters import Diameters, LesionAnchor
from .findings import Finding
from .labels import Region
from .provenance import PreprocessingStep, Provenance, ScanRecord
from .review_region import ReviewRegion
from .scan_geometry import ScanGeometry
from .sequences import SequenceName


@dataclass(frozen=True)
class RunRecord:
    """The metadata of a result. It contains no patient name, path, date or identifier."""

    provenance: Provenance
    sequences: list[SequenceName]
    preprocessing_steps: list[PreprocessingStep] = field(default_factory=list)
    overridden_checks: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    at_least: list[Region] = field(default_factory=list)
    """The regions whose volumes are lower bounds."""
    review_regions: list[ReviewRegion] = field(default_factory=list)
    uncertainty: float = 0.0
    """The expected mislabelled volume, as a fraction of itself plus the tumour volume."""
    source_series: str | None = None
    """A digest of the reference series' UID, for DICOM input."""
    input_fingerprint: str | None = None
    """`Study.input_fingerprint`, by which a batch detects that a result is up to date."""
    drawn_diameters: list[Diameters] = field(default_factory=list)
    """The diameters that the user has edited, which override the computed ones."""
    reviewed_mask: str | None = None
    """The digest of the mask that the user marked as reviewed."""
    unmeasured_lesions: list[LesionAnchor] = field(default_factory=list)
    """The lesions whose diameters the user deleted."""
    target_lesions: list[LesionAnchor] | None = None
    """The targets that the user chose, or None for the largest measurable lesions."""
    rejected_candidates: list[str] = field(default_factory=list)
    """The IDs of the review candidates that the user has rejected."""
    scans: dict[SequenceName, ScanRecord] = field(default_factory=dict)
    """The series and technique of each input scan that has them."""
    scan_geometries: dict[SequenceName, ScanGeometry] = field(default_factory=dict)
    """The grid and digests of each input scan. Empty in a result of release 0.1."""

    def to_json(self) -> dict[str, Any]:
        """Return the record as `measurements.json` and a saved scene store it."""
        return {
            "produced_by": serialization.serialize_provenance(self.provenance),
            "sequences": [str(sequence) for sequence in self.sequences],
            "preparation": [serialization.serialize_step(step) for step in self.preprocessing_steps],
            "overridden_checks": self.overridden_checks,
            "findings": [serialization.serialize_finding(finding) for finding in self.findings],
            "at_least": [str(region) for region in self.at_least],
            "places": [serialization.serialize_review_region(region) for region in self.review_regions],
            "uncertainty": self.uncertainty,
            "source_series": self.source_series,
            "inputs": self.input_fingerprint,
            "drawn_diameters": [serialization.serialize_diameters(pair) for pair in self.drawn_diameters],
            "reviewed_mask": self.reviewed_mask,
            "unmeasured_lesions": [serialization.serialize_anchor(anchor) for anchor in self.unmeasured_lesions],
            "target_lesions": self.target_lesions and list(map(serialization.serialize_anchor, self.target_lesions)),
            "rejected_candidates": self.rejected_candidates,
            "scans": {str(sequence): scan.to_json() for sequence, scan in self.scans.items()},
            "scan_geometries": {str(sequence): scan.to_json() for sequence, scan in self.scan_geometries.items()},
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "RunRecord":
        """Keys that release 0.1 did not write are optional."""
        targets = data.get("target_lesions")
        return cls(
            provenance=serialization.deserialize_provenance(data["produced_by"]),
            sequences=[SequenceName(sequence) for sequence in data["sequences"]],
            preprocessing_steps=[serialization.deserialize_step(step) for step in data["preparation"]],
            overridden_checks=data["overridden_checks"],
            findings=[serialization.deserialize_finding(finding) for finding in data["findings"]],
            at_least=[Region(region) for region in data["at_least"]],
            review_regions=[serialization.deserialize_review_region(region) for region in data["places"]],
            uncertainty=data["uncertainty"],
            source_series=data["source_series"],
            input_fingerprint=data["inputs"],
            drawn_diameters=[serialization.deserialize_diameters(pair) for pair in data["drawn_diameters"]],
            reviewed_mask=data["reviewed_mask"],
            unmeasured_lesions=list(map(serialization.deserialize_anchor, data.get("unmeasured_lesions", ()))),
            target_lesions=targets and list(map(serialization.deserialize_anchor, targets)),
            rejected_candidates=data.get("rejected_candidates", []),
            scans={SequenceName(name): ScanRecord.from_json(scan) for name, scan in data.get("scans", {}).items()},
            scan_geometries={
                SequenceName(name): ScanGeometry.from_json(scan)
                for name, scan in data.get("scan_geometries", {}).items()
            },
        )

    @property
    def has_t1ce(self) -> bool:
        return SequenceName.T1CE in self.sequences

    def get_slice_distance_mm(self, sequence: SequenceName) -> float | None:
        """Return the distance between the acquired slices of `sequence`, or None if it was not recorded."""
        if (scan := self.scans.get(sequence)) and scan.slice_distance_mm:
            return scan.slice_distance_mm
        geometry = self.scan_geometries.get(sequence)
        return float(geometry.grid.spacing.max()) if geometry else None
