"""A study and its scans, in memory."""

import hashlib
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from ..imaging.volume import Volume
from .provenance import ScanRecord
from .sequences import REFERENCE_PREFERENCE, SEQUENCE_DISPLAY_NAMES, SequenceName, select_sequence


def get_reference_sequence(sequences: Container[str]) -> SequenceName:
    """Return the one of `sequences` whose grid the result uses."""
    return select_sequence(REFERENCE_PREFERENCE, sequences)


def compute_uid_digest(uid: str) -> str:
    """Return a hash that identifies a DICOM object without revealing its `uid`."""
    return hashlib.sha256(uid.encode(errors="surrogateescape")).hexdigest()[:16]


@dataclass(frozen=True)
class StudyIdentity:
    """The patient and study of a scan, from its DICOM header. It is compared between scans, and never stored."""

    patient: str
    date: str
    study: str


@dataclass(frozen=True)
class Scan:
    volume: Volume
    name: str
    """The file, series or node, for messages."""
    identity: StudyIdentity | None = None
    series_digest: str | None = None
    record: ScanRecord | None = None
    """None for an image file that has no sidecar and was the only one named for its sequence."""


@dataclass(frozen=True)
class Study:
    scans: Mapping[SequenceName, Scan]
    brain_mask: Volume | None = None
    input_fingerprint: str | None = None
    """The file fingerprint, then one checksum for each scan, as in `t1=1a2b3c4d`, joined by spaces."""
    explicit_sequences: frozenset[SequenceName] = frozenset()
    """See `Sources.explicit_sequences`."""
    unused_inputs: Mapping[str, str] = field(default_factory=dict)

    @property
    def reference(self) -> SequenceName:
        return get_reference_sequence(self.scans)

    @property
    def scan_records(self) -> dict[SequenceName, ScanRecord]:
        return {sequence: scan.record for sequence, scan in self.scans.items() if scan.record}

    def describe_scan(self, sequence: SequenceName) -> str:
        return f"{SEQUENCE_DISPLAY_NAMES[sequence]} ({self.scans[sequence].name})"
