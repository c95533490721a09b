"""Selecting among volumes that a viewer has already loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from ..core.provenance import ScanRecord
from ..imaging.grid import Grid
from .acquisition import Acquisition
from .contrast_phase import ContentClassifier
from .scan_ranking import USER_CHOICE_REASON, Selection, select_scans
from .sequence_names import ParsedSequence, group_names_by_sequence, parse_sequence
from .sidecars import create_file_acquisition, read_sidecar


@dataclass(frozen=True)
class LoadedVolume:
    name: str
    grid: Grid | None
    file: Path | None = None
    """The image file that it was loaded from, beside which a BIDS sidecar may lie."""
    dicom_files: Sequence[Path] = ()


def select_loaded_volumes[Key](
    volumes: Mapping[Key, LoadedVolume], classify: ContentClassifier[Key] | None = None
) -> Selection[Key]:
    """Select among the `volumes` of one study, as among its files."""
    groups = group_names_by_sequence({key: volume.name for key, volume in volumes.items()})
    named_sequences = {key: sequence for sequence, keys in groups.items() for key in keys}
    scans = {key: _create_acquisition(volume, named_sequences[key]) for key, volume in volumes.items()}
    return select_scans(scans, classify=classify)


def create_scan_record(volume: LoadedVolume) -> ScanRecord:
    """Return the record of a volume that the user chose."""
    return _create_acquisition(volume, parse_sequence(volume.name)).create_record(USER_CHOICE_REASON)


def _create_acquisition(volume: LoadedVolume, named_sequence: ParsedSequence) -> Acquisition:
    if volume.dicom_files and (scan := _read_dicom_acquisition(tuple(volume.dicom_files))):
        return replace(scan, grid=volume.grid or scan.grid)
    return create_file_acquisition(
        volume.name, named_sequence, read_sidecar(volume.file) if volume.file else {}, volume.grid
    )


@lru_cache(maxsize=256)
def _read_dicom_acquisition(files: tuple[Path, ...]) -> Acquisition | None:
    from .dicom_series import find_series  # pydicom takes a fifth of a second to import

    return next((series.acquisition for series in find_series(files)), None)
