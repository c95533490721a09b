"""The mask as a DICOM RT Structure Set, with closed planar contours on the slices of a series."""

from datetime import datetime

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from ...core.display_text import INTENDED_USE
from ...core.labels import Region
from ...core.result import Result
from ...imaging.bounding_box import expand_bounding_box, find_bounding_box
from ...imaging.resampling import resample_volume
from ...imaging.volume import Volume
from ..alignment import check_coverage, compute_outside_fraction, format_percentage, note_missed_segments
from ..contours import trace_contours
from ..interface import ExportOptions
from ..margin import expand_within_brain
from ..structures import Structure, list_structures
from .instance import (
    PRODUCT_NAME,
    SourceContext,
    create_dataset,
    create_instance_arguments,
    describe_review_state,
    get_algorithm_type,
)
from .target import DicomTarget

DETACHED_STUDY_MANAGEMENT = "1.2.840.10008.3.1.2.3.1"
"""The SOP class by which planning systems expect a study to be referenced."""


def create_instance(result: Result, target: DicomTarget, options: ExportOptions) -> Dataset:
    series, context = target.series, SourceContext(target.series)
    rtstruct = hd.SOPClass(
        study_instance_uid=context.study_uid,
        sop_class_uid=RTStructureSetStorage,
        modality="RTSTRUCT",
        transfer_syntax_uid=ImplicitVRLittleEndian,  # explicit VR limits a contour to 64 kB
        **create_instance_arguments(result, series, 2000),
    )
    rtstruct.update(context.attributes)
    rtstruct.OperatorsName = rtstruct.PositionReferenceIndicator = ""
    rtstruct.StructureSetLabel = rtstruct.StructureSetName = PRODUCT_NAME
    rtstruct.StructureSetDescription = f"{describe_review_state(result)}. {INTENDED_USE}"
    rtstruct.StructureSetDate, rtstruct.StructureSetTime = f"{datetime.now():%Y%m%d %H%M%S}".split()
    rtstruct.ApprovalStatus = "UNAPPROVED"
    series_reference = create_dataset(
        SeriesInstanceUID=context.series_uid,
        ContourImageSequence=[source.shared_reference for source in series.slices],
    )
    study_reference = create_dataset(
        ReferencedSOPClassUID=DETACHED_STUDY_MANAGEMENT,
        ReferencedSOPInstanceUID=context.study_uid,
        RTReferencedSeriesSequence=[series_reference],
    )
    rtstruct.ReferencedFrameOfReferenceSequence = [
        create_dataset(FrameOfReferenceUID=context.frame_of_reference_uid, RTReferencedStudySequence=[study_reference])
    ]
    rtstruct.StructureSetROISequence, rtstruct.ROIContourSequence, rtstruct.RTROIObservationsSequence = [], [], []
    check_coverage(result.labels, target.grid_in_mask_space, str(series), options)
    note_missed_segments(result, target.grid_in_mask_space, str(series), options)
    labels = result.labels.crop(find_bounding_box(result.labels.array) or (slice(0, 1),) * 3)
    for number, structure in enumerate(list_structures(result, options.margin_mm), 1):
        masks = [Volume(np.isin(labels.array, structure.labels), labels.grid)]
        if structure.margin_mm and masks[0].array.any():
            masks.append(expand_within_brain(masks[0], structure.margin_mm, result.layers["brain"]))
        description = structure.name
        if outside_fraction := compute_outside_fraction(masks[-1], target.grid_in_mask_space):
            description += f". {format_percentage(outside_fraction)} of it lies outside the series, and is omitted"
            if structure.margin_mm:
                options.add_note(f"{structure.id} extends beyond {series}, and is clipped to it.")
        roi = create_dataset(
            ROINumber=number,
            ReferencedFrameOfReferenceUID=context.frame_of_reference_uid,
            ROIName=structure.id,
            ROIDescription=description,
            ROIGenerationAlgorithm="MANUAL" if structure.is_cavity else get_algorithm_type(result),
        )
        rtstruct.StructureSetROISequence.append(roi)
        roi_contour = create_dataset(
            ReferencedROINumber=number, ROIDisplayColor=[round(255 * channel) for channel in structure.colour]
        )
        if contours := _create_contours(masks, target):
            roi_contour.ContourSequence = contours
        rtstruct.ROIContourSequence.append(roi_contour)
        observation = create_dataset(
            ObservationNumber=number,
            ReferencedROINumber=number,
            RTROIInterpretedType=_get_interpreted_type(structure),
            ROIInterpreter="",
        )
        rtstruct.RTROIObservationsSequence.append(observation)
    return rtstruct


def _get_interpreted_type(structure: Structure) -> str:
    if structure.margin_mm:
        return "CTV"
    if structure.is_cavity:
        return "CAVITY"
    return "GTV" if structure.id in (Region.TC, Region.WT) else ""


def _create_contours(masks: list[Volume], target: DicomTarget) -> list[Dataset]:
    """Return the contours of the union of `masks`, on each slice of the series."""
    grid = target.grid_in_mask_space
    corners = np.concatenate([mask.grid.get_corners() for mask in masks])
    box = expand_bounding_box(grid.find_enclosing_box(corners), 1, grid.shape)
    if any(side.start >= side.stop for side in box):
        return []
    union = np.logical_or.reduce([resample_volume(mask, grid.crop(box), nearest=True) for mask in masks])
    pixel_steps = target.series.grid.affine[:3, 1:3].T
    contours = []
    for source, slice_mask in zip(target.series.slices[box[0]], union, strict=True):
        for polygon in trace_contours(slice_mask) if slice_mask.any() else ():
            points = source.position_lps + (polygon + np.array([box[1].start, box[2].start])) @ pixel_steps
            contour = create_dataset(
                ContourImageSequence=[source.shared_reference],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
            )
            # Implicit VR stores no VR, so bytes are equivalent, and pydicom need not validate each number.
            text = "\\".join(map("{:.4f}".format, points.ravel().tolist()))
            contour.add_new("ContourData", "OB", (text + " " * (len(text) % 2)).encode())
            contours.append(contour)
    return contours
