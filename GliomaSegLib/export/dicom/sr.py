"""The volumes and diameters as a DICOM structured report (TID 1500)."""

import unicodedata
from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from ...analysis.lesions import Lesion, measure_lesions
from ...core import terminology
from ...core.diameters import LesionKind
from ...core.display_text import INTENDED_USE
from ...core.findings import summarize_findings
from ...core.labels import Region
from ...core.result import Result
from ...utils.version import __version__
from ..alignment import transform_points
from ..interface import ExportOptions
from ..structures import list_structures
from .instance import (
    PRODUCT_NAME,
    SourceContext,
    convert_code,
    create_instance_arguments,
    describe_review_state,
    list_instances,
)
from .target import DicomTarget

MILLILITRE = Code("mL", "UCUM", "milliliter")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
LATERALITIES = {"left": codes.SCT.Left, "right": codes.SCT.Right, "both sides": codes.SCT.Bilateral}
ASCII_REPLACEMENTS = {ord("\N{DEGREE SIGN}"): " degrees", ord("\N{MULTIPLICATION SIGN}"): "x"}


def create_instance(result: Result, target: DicomTarget, options: ExportOptions) -> Dataset:
    """Return a report with one measurement group for each region's volume, and one for each lesion.

    The groups reference images and coordinates but no SEG (TID 1501), so the report is complete without another file.
    """
    context = SourceContext(target.series)
    groups = [
        _create_group(Region(region).display_name, result, Region(region), volume_ml)
        for region, volume_ml in result.volumes_ml.items()
        if volume_ml is not None
    ]
    for number, lesion in enumerate(measure_lesions(result), 1):
        groups.append(_create_lesion_group(f"Lesion {number}", lesion, result, target, context))
    device = hd.sr.DeviceObserverIdentifyingAttributes(generate_uid(entropy_srcs=[PRODUCT_NAME]), name=PRODUCT_NAME)
    (content,) = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.DCM.MultiparametricMRI,
        imaging_measurements=groups,
    )
    evaluations = hd.sr.ContainerContentItem(QUALITATIVE_EVALUATIONS, relationship_type="CONTAINS")
    comments = [
        INTENDED_USE,
        f"Mask: {describe_review_state(result).lower()}.",
        *summarize_findings(result.findings),
        *(f"Overridden: {message}" for message in result.record.overridden_checks),
    ]
    evaluations.ContentSequence = hd.sr.ContentSequence([_create_comment(comment) for comment in comments])
    content.ContentSequence.append(evaluations)
    report = hd.sr.Comprehensive3DSR(
        evidence=[
            context.create_stub(item.ReferencedSOPInstanceUID, item.ReferencedSOPClassUID)
            for item in list_instances(target.series.slices)
        ],
        content=content,
        is_complete=True,
        **create_instance_arguments(result, target.series, 3000),
    )
    report.update(context.attributes)
    del report.FrameOfReferenceUID  # an SR states it with each coordinate
    return report


def _create_lesion_group(
    name: str, lesion: Lesion, result: Result, target: DicomTarget, context: SourceContext
) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    """The volume and the diameters are of the same tissue: ET in an enhancing lesion, else WT."""
    measurements = []
    centre = np.array(lesion.centre_lps)
    if diameters := lesion.diameters:
        centre = np.mean(diameters.longest_lps, axis=0)
        for code, length_mm, ends in (
            (codes.SCT.LongAxis, diameters.longest_mm, diameters.longest_lps),
            (codes.SCT.ShortAxis, diameters.perpendicular_mm, diameters.perpendicular_lps),
        ):
            points = transform_points(np.array(ends), np.linalg.inv(target.transform))
            line = hd.sr.CoordinatesForMeasurement3D("POLYLINE", points, context.frame_of_reference_uid)
            measurements.append(
                hd.sr.Measurement(code, round(length_mm, 1), codes.UCUM.Millimeter, referenced_coordinates=[line])
            )
    slices = target.series.slices
    source = slices[int(np.clip(target.grid_in_mask_space.lps_to_index(centre)[0].round(), 0, len(slices) - 1))]
    frame_numbers = [source.frame_number] if source.frame_number else None
    image = hd.sr.SourceImageForMeasurementGroup(source.sop_class_uid, source.sop_instance_uid, frame_numbers)
    region = Region.ET if lesion.kind is LesionKind.ENHANCING else Region.WT
    volume_ml = lesion.volumes_ml[region] or 0.0
    group = _create_group(
        name, result, region, volume_ml, diameters=measurements, laterality=LATERALITIES[lesion.side], image=image
    )
    comment = f"{lesion.description.capitalize()} lesion, {lesion.measurability}. {lesion.size_text}"
    group[0].ContentSequence.append(_create_comment(comment.strip()))
    return group


def _create_group(
    name: str,
    result: Result,
    region: Region,
    volume_ml: float,
    *,
    diameters: Sequence[hd.sr.Measurement] = (),
    laterality: Code | None = None,
    image: hd.sr.SourceImageForMeasurementGroup | None = None,
) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    finding = next(structure.code for structure in list_structures(result) if structure.id == region)
    method = codes.DCM.SumOfSegmentedVoxelMethodForVolume
    return hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(generate_uid(None), name + " (lower bound)" * (region in result.at_least)),
        finding_type=convert_code(finding),
        finding_sites=[hd.sr.FindingSite(convert_code(terminology.BRAIN_CODE), laterality)],
        algorithm_id=hd.sr.AlgorithmIdentification(PRODUCT_NAME, __version__),
        measurements=[hd.sr.Measurement(codes.SCT.Volume, volume_ml, MILLILITRE, method=method), *diameters],
        source_images=[image] if image else None,
    )


def _create_comment(text: str) -> hd.sr.TextContentItem:
    """The text is reduced to ASCII, since the character set is the source's."""
    ascii_text = unicodedata.normalize("NFKD", text.translate(ASCII_REPLACEMENTS)).encode("ascii", "ignore").decode()
    return hd.sr.TextContentItem(codes.DCM.Comment, ascii_text, relationship_type="CONTAINS")
