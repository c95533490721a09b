"""The mask as a binary DICOM Segmentation."""

from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from ...core import terminology
from ...core.labels import Label, SegmentDefinition
from ...core.result import Result
from ...imaging.grid import Grid
from ...imaging.resampling import resample_volume
from ...utils.version import __version__
from ..alignment import get_voxel_positions, note_missed_segments
from ..interface import ExportOptions
from .instance import (
    PRODUCT_NAME,
    SourceContext,
    convert_code,
    create_dataset,
    create_instance_arguments,
    describe_review_state,
    get_algorithm_type,
    list_instances,
)
from .source_series import SourceSeries, SourceSlice
from .target import DicomTarget


def create_instance(result: Result, target: DicomTarget, options: ExportOptions) -> Dataset:
    """Return the SEG on the grid of the series, which is extended where the mask exceeds it."""
    series, context = target.series, SourceContext(target.series)
    box = _find_frame_box(result, target)
    grid = series.grid.crop(box)
    labels = resample_volume(result.labels, grid.apply_transform(target.transform), nearest=True)
    note_missed_segments(result, target.grid_in_mask_space, str(series), options)
    segments = result.segments
    segment_numbers = np.zeros(max(Label) + 1, np.uint8)
    segment_numbers[[segment.label.value for segment in segments]] = range(1, len(segments) + 1)

    # Without its in-plane extension, a frame has the position that its source image states.
    in_plane_offset = series.grid.affine[:3, 1:3] @ [box[1].start, box[2].start]
    slices = [_get_slice(series, index) for index in range(box[0].start, box[0].stop)]
    positions = [
        source.position_lps + in_plane_offset if source else grid.index_to_lps(np.array([index, 0, 0]))
        for index, source in enumerate(slices)
    ]
    geometry = _describe_geometry(grid)
    seg = hd.seg.Segmentation(
        source_images=[
            context.create_stub(series.slices[0].sop_instance_uid, ImagePositionPatient=[0, 0, 0], **geometry)
        ],
        pixel_array=segment_numbers[labels],
        plane_positions=[hd.PlanePositionSequence("PATIENT", position.round(6).tolist()) for position in positions],
        segmentation_type="BINARY",
        segment_descriptions=[
            _describe_segment(number, segment, get_algorithm_type(result)) for number, segment in enumerate(segments, 1)
        ],
        content_label="GLIOMA",
        content_description=describe_review_state(result),
        omit_empty_frames=bool(labels.any()),
        **create_instance_arguments(result, series, 1000),
    )
    seg.update(context.attributes)
    seg.BodyPartExamined = "BRAIN"
    seg.LossyImageCompression = "01" if context.is_lossy else "00"
    seg.pop("SourceImageSequence", None)
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list_instances(series.slices)
    for frame in seg.PerFrameFunctionalGroupsSequence:
        position = np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float)
        source = slices[np.linalg.norm(positions - position, axis=1).argmin()]
        is_same_size = grid.shape[1:] == series.grid.shape[1:]
        frame.DerivationImageSequence = [_describe_derivation(source, is_same_size)] if source else []
    return seg


def _find_frame_box(result: Result, target: DicomTarget) -> tuple[slice, ...]:
    """Return the slices near the mask, with all rows and columns, in the indices of the series."""
    grid, points = target.grid_in_mask_space, get_voxel_positions(result.labels)
    if not len(points):
        return tuple(slice(0, size) for size in grid.shape)
    indices = grid.lps_to_index(points)
    voxel_radius = np.abs(np.linalg.solve(grid.affine, result.labels.grid.affine)[:3, :3]).sum(axis=1) / 2
    starts = np.ceil(indices.min(axis=0) - voxel_radius).astype(int).tolist()
    stops = (np.floor(indices.max(axis=0) + voxel_radius).astype(int) + 1).tolist()
    in_plane = (slice(min(starts[axis], 0), max(stops[axis], grid.shape[axis])) for axis in (1, 2))
    return slice(starts[0] - 1, stops[0] + 1), *in_plane


def _get_slice(series: SourceSeries, index: int) -> SourceSlice | None:
    return series.slices[index] if 0 <= index < len(series.slices) else None


def _describe_geometry(grid: Grid) -> dict[str, Any]:
    _, column_direction, row_direction = (grid.affine[:3, :3] / grid.spacing).T
    slice_spacing = round(abs(float(grid.affine[:3, 0] @ np.cross(row_direction, column_direction))), 6)
    return {
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "ImageOrientationPatient": np.concatenate([row_direction, column_direction]).round(10).tolist(),
        "PixelSpacing": grid.spacing[1:].round(8).tolist(),
        "SliceThickness": slice_spacing,
        "SpacingBetweenSlices": slice_spacing,
    }


def _describe_derivation(source: SourceSlice, is_same_size: bool) -> Dataset:
    image = source.create_reference()
    purpose = codes.DCM.SourceImageForImageProcessingOperation
    image.PurposeOfReferenceCodeSequence = [hd.sr.CodedConcept.from_code(purpose)]
    image.SpatialLocationsPreserved = "YES" if is_same_size else "NO"
    derivation = hd.sr.CodedConcept("113076", "DCM", "Segmentation")
    return create_dataset(DerivationCodeSequence=[derivation], SourceImageSequence=[image])


def _describe_segment(number: int, segment: SegmentDefinition, algorithm_type: str) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name,
        segmented_property_category=convert_code(terminology.CATEGORY_CODE),
        segmented_property_type=convert_code(segment.code),
        algorithm_type="MANUAL" if segment.label is Label.CAVITY else algorithm_type,
        algorithm_identification=None
        if segment.label is Label.CAVITY
        else hd.AlgorithmIdentificationSequence(PRODUCT_NAME, codes.cid7162.ArtificialIntelligence, __version__),
        anatomic_regions=[convert_code(terminology.BRAIN_CODE)],
        display_color=hd.color.CIELabColor.from_rgb(*(255 * channel for channel in segment.colour)),
    )
