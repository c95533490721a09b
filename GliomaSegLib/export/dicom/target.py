"""Selecting the series that a DICOM export references, and verifying that the mask can be positioned on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.result import Result
from ...core.scan_geometry import compute_voxel_digest
from ...core.sequences import SequenceName
from ...core.study import get_reference_sequence
from ...imaging.grid import Grid
from ...io.dicom_selection import get_series
from ...io.dicom_series import DicomSeries, find_series
from ...io.listing import may_be_dicom
from ...utils.errors import InputError
from ..alignment import (
    check_coverage,
    find_image_transform,
    get_scan_geometry,
    get_stored_transform,
    is_same_grid,
    is_subgrid,
)
from ..input_scans import iterate_series_on_grids
from ..interface import ExportOptions
from .source_series import SourceSeries, read_header


@dataclass(frozen=True)
class DicomTarget:
    series: SourceSeries
    transform: np.ndarray
    """From the series' LPS coordinates to the mask's."""

    @property
    def grid_in_mask_space(self) -> Grid:
        return self.series.grid.apply_transform(self.transform)


def find_target(result: Result, options: ExportOptions) -> DicomTarget:
    """Return the series that `options.series` selects among `options.dicom_files`, and its transform."""
    all_series = find_series(filter(may_be_dicom, options.dicom_files))
    all_series = [series for series in all_series if series.modality != "SEG"]  # an earlier export
    reference = get_reference_sequence(result.record.sequences)
    choice = options.series or reference
    if isinstance(choice, SequenceName):
        if choice != reference:
            get_scan_geometry(result, choice, f"give the series' number: --series NUMBER --align {choice}")
        series = _find_input_series(result, all_series, choice)
        if series is None:
            raise InputError(
                f"The DICOM series of this result's {choice.display_name} is not among the given files. "
                "Give its study's directory, or choose another series with --series NUMBER."
            )
        transform = _get_input_transform(result, series, choice, options)
    else:
        reference_series = _find_input_series(result, all_series, reference)
        series = _select_series(all_series, choice, reference_series)
        transform = _find_series_transform(result, series, reference_series, options)
    target = DicomTarget(SourceSeries(series), transform)
    check_coverage(result.labels, target.grid_in_mask_space, str(series))
    if not _read_frame_of_reference_uid(series):
        options.add_note(
            f"The {series} has no FrameOfReferenceUID, so one was derived from its SeriesInstanceUID. "
            "A system that matches by that attribute may not link the file to the series."
        )
    return target


def _select_series(all_series: Sequence[DicomSeries], label: str, reference_series: DicomSeries | None) -> DicomSeries:
    """Series numbers repeat between studies, so the study of `reference_series` takes precedence."""
    if not all_series:
        raise InputError("The given files hold no DICOM series. Give the study's directory with --dicom.")
    identity = reference_series and reference_series.study_identity
    own_series = [series for series in all_series if series.study_identity == identity]
    return get_series(own_series if any(series.label == label for series in own_series) else all_series, label)


def _find_series_transform(
    result: Result, series: DicomSeries, reference_series: DicomSeries | None, options: ExportOptions
) -> np.ndarray:
    for sequence in result.record.sequences:
        if _find_input_series(result, [series], sequence):
            return _get_input_transform(result, series, sequence, options)
    reference, is_header_valid = get_reference_sequence(result.record.sequences), False
    if reference_series:
        if series.study_identity.patient != reference_series.study_identity.patient:
            raise InputError(f"The {series} has another PatientID than this result's {reference.display_name}.")
        is_header_valid = (
            series.study_identity == reference_series.study_identity
            and _read_frame_of_reference_uid(series) == _read_frame_of_reference_uid(reference_series)
            and _is_unmoved(result, reference_series, reference)
        )
    return find_image_transform(result, series.read_volume(), str(series), options, is_header_valid=is_header_valid)


def _find_input_series(result: Result, candidates: Sequence[DicomSeries], sequence: SequenceName) -> DicomSeries | None:
    """Match by SeriesInstanceUID. Among echoes, or after anonymization or conversion, match by grid and voxels."""
    scan = result.record.scan_geometries.get(sequence)
    is_reference = sequence == get_reference_sequence(result.record.sequences)
    digest = result.record.source_series if is_reference else scan and scan.series_digest
    same_uid = [series for series in candidates if series.digest == digest]
    if scan and len(same_uid) != 1:
        for series, volume in iterate_series_on_grids(same_uid or candidates, [scan.grid]):
            if compute_voxel_digest(volume) == scan.voxel_digest:
                return series
    return same_uid[0] if same_uid else None


def _get_input_transform(
    result: Result, series: DicomSeries, sequence: SequenceName, options: ExportOptions
) -> np.ndarray:
    if not _is_unmoved(result, series, sequence):
        raise InputError(
            f"The mask no longer lies where the {series} does: the {sequence.display_name} was moved, cropped or "
            "resampled, or the series has lost slices. Segment the series as it is stored."
        )
    return get_stored_transform(result, sequence, options)


def _is_unmoved(result: Result, series: DicomSeries, sequence: SequenceName) -> bool:
    """Return whether `series` has the grid that was segmented as `sequence`, and the mask has the reference's."""
    scans, (grid, _) = result.record.scan_geometries, series.compute_grid()
    if not scans:  # then `series` is the reference, whose grid is extended in the mask if tumour exceeds it
        return is_subgrid(grid, result.labels.grid)
    reference_grid = scans[get_reference_sequence(scans)].grid
    return is_same_grid(grid, scans[sequence].grid) and is_subgrid(reference_grid, result.labels.grid)


def _read_frame_of_reference_uid(series: DicomSeries) -> str:
    return str(read_header(series).get("FrameOfReferenceUID") or "")
