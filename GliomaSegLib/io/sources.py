"""The files of a study's scans, and reading them into a `Study`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.provenance import ScanRecord
from ..core.sequences import SEQUENCES, SequenceName
from ..core.study import Scan, Study
from ..utils.errors import InputError
from .image_files import read_volume, read_volumes
from .sequence_names import parse_sequence

if TYPE_CHECKING:
    from .dicom_series import DicomSeries

type ScanSource = Path | DicomSeries | Scan
type ScanClassifier = Callable[[Scan], Sequence[float] | None]
"""Returns the logits of T1, T1ce, T2 and FLAIR, or None if the scan is no MR image."""


@dataclass(frozen=True)
class StudySources:
    """A file, DICOM series or loaded scan for each sequence, or a 4-D file `stack` with the sequences in `order`."""

    scans: Mapping[SequenceName, ScanSource] = field(default_factory=dict)
    stack: Path | None = None
    order: Sequence[str] = ()
    brain_mask: Path | None = None
    explicit_sequences: frozenset[SequenceName] = frozenset()
    """The sequences that the user assigned, as opposed to those inferred from file names or DICOM tags."""
    unused_inputs: Mapping[str, str] = field(default_factory=dict)
    """The reason why each other file, directory or series of the study is not used, by its name."""
    records: Mapping[SequenceName, ScanRecord] = field(default_factory=dict)

    def get_files(self) -> list[Path]:
        scan_files = [file for scan in self.scans.values() for file in _get_files(scan)]
        return scan_files + [file for file in (self.stack, self.brain_mask) if file]

    def compute_file_fingerprint(self) -> str:
        """Return a digest that changes when a file is written, renamed, added or removed, but not when it moves."""
        files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in self.get_files()]
        # Results store the digest, so it hashes plain strings: an enum member has another `repr`.
        sequences, order = list(map(str, self.scans)), list(map(str, self.order))
        return hashlib.sha256(repr((sequences, order, files)).encode()).hexdigest()[:16]

    def compute_checksums(self) -> dict[SequenceName, str]:
        """Return a checksum of each scan's files that depends on their contents alone."""
        return {
            sequence: f"{sum(map(compute_crc32, _get_files(scan))) % 2**32:08x}"
            for sequence, scan in self.scans.items()
        }

    def read(self) -> Study:
        if missing_files := [file for file in self.get_files() if not file.is_file()]:
            raise InputError(f"{missing_files[0]} does not exist, or is not a file.")
        file_fingerprint = self.compute_file_fingerprint()
        with ThreadPoolExecutor() as pool:
            checksums = pool.submit(self.compute_checksums)
            scans = dict(zip(self.scans, pool.map(read_scan, self.scans.values()), strict=True))
        scans |= {sequence: replace(scans[sequence], record=record) for sequence, record in self.records.items()}
        if self.stack:
            scans = _read_stack(self.stack, self.order) | scans
        brain_mask = read_volume(self.brain_mask) if self.brain_mask else None
        ordered_scans = {sequence: scans[sequence] for sequence in SEQUENCES if sequence in scans}
        input_fingerprint = " ".join([file_fingerprint, *map("=".join, checksums.result().items())])
        is_in_memory = any(isinstance(scan, Scan) for scan in self.scans.values())
        return Study(
            ordered_scans,
            brain_mask=brain_mask,
            input_fingerprint=None if is_in_memory else input_fingerprint,
            explicit_sequences=self.explicit_sequences,
            unused_inputs=self.unused_inputs,
        )


def parse_input_fingerprint(input_fingerprint: str | None) -> tuple[str, dict[str, str]]:
    """Return the two parts of `Study.input_fingerprint`. Results of release 0.1.0 have no checksums."""
    file_fingerprint, *checksums = (input_fingerprint or "").split(" ")
    return file_fingerprint, dict(item.split("=") for item in checksums)


def parse_order(order: Sequence[str]) -> list[SequenceName]:
    """Return the sequences that the names in `order` identify, omitting any name that identifies none."""
    return [sequence for sequence in map(parse_sequence, order) if isinstance(sequence, SequenceName)]


def _get_files(scan: ScanSource) -> list[Path]:
    return [] if isinstance(scan, Scan) else [scan] if isinstance(scan, Path) else scan.files


def compute_crc32(file: Path) -> int:
    from zlib_ng import zlib_ng  # Slicer does not bundle it

    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            checksum = zlib_ng.crc32(block, checksum)
    return checksum


def read_scan(source: ScanSource) -> Scan:
    if isinstance(source, Scan):
        return source
    return Scan(read_volume(source), str(source)) if isinstance(source, Path) else source.read()


def _read_stack(path: Path, order: Sequence[str]) -> dict[SequenceName, Scan]:
    sequences = parse_order(order)
    if len(set(sequences)) != len(order):
        raise InputError(f"The order '{','.join(order)}' must name different sequences of {', '.join(SEQUENCES)}.")
    volumes = read_volumes(path)
    if len(volumes) != len(order):
        raise InputError(f"{path} holds {len(volumes)} volumes, but the order names {len(order)}.")
    pairs = enumerate(zip(sequences, volumes, strict=True), 1)
    return {sequence: Scan(volume, f"volume {number} of {path}") for number, (sequence, volume) in pairs}
