"""Writes a study as a scanner or a PACS exports it: every series of a protocol, in that export's layout."""

import re
import zlib
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import count, groupby

import numpy as np
from pydicom import uid

from GliomaSegLib.imaging.volume import Volume
from Testing.support.dicom_encoding import encode_elements, write_dicom_file
from Testing.support.scanner_headers import (
    Stack,
    create_classic_attributes,
    create_enhanced_attributes,
    create_pixel_attributes,
    create_private_elements,
)
from Testing.support.scanner_images import PLANE_DIRECTIONS

CAPTURE_ATTRIBUTES = {"ImageType": r"DERIVED\SECONDARY\SCREEN SAVE", "PlanarConfiguration": 0, "PixelData": bytes(768)}
OBJECTS_WITHOUT_GEOMETRY = {
    "capture": (uid.SecondaryCaptureImageStorage, CAPTURE_ATTRIBUTES | create_pixel_attributes((16, 16), 3)),
    "report": (uid.EnhancedSRStorage, {"Modality": "SR"}),
    "raw": (uid.RawDataStorage, {}),
    "presentation": (uid.GrayscaleSoftcopyPresentationStateStorage, {"Modality": "PR"}),
}
STUDY_DATE = date(2024, 3, 5)


def create_uid(protocol, *components):
    return ".".join(map(str, ("2.25", zlib.crc32(protocol.name.encode()), *components)))


def get_start_time(protocol, minute):
    return datetime.combine(STUDY_DATE, protocol.start_time) + timedelta(minutes=minute)


def create_series_attributes(protocol, row, series_index):
    attributes = {
        "SpecificCharacterSet": protocol.character_set,
        "StudyDate": f"{STUDY_DATE:%Y%m%d}",
        "StudyTime": f"{protocol.start_time:%H%M%S}" if protocol.has_times else "",
        "Modality": "MR",
        "Manufacturer": protocol.manufacturer,
        "ManufacturerModelName": protocol.model,
        "MagneticFieldStrength": str(protocol.field_strength),
        "StudyDescription": protocol.study_description,
        "SeriesDescription": row.description,
        # GE names the examination's protocol, and the others the series'.
        "ProtocolName": protocol.study_description if protocol.vendor == "ge" else row.description,
        "PatientName": "SYNTHETIC^EXPORT",
        "PatientID": protocol.name,
        "PatientPosition": "HFS",
        "BodyPartExamined": "BRAIN",
        "StudyInstanceUID": create_uid(protocol, 1),
        "FrameOfReferenceUID": create_uid(protocol, 2),
        "SeriesInstanceUID": create_uid(protocol, 3, row.number),
        "SeriesNumber": row.number,
    }
    if protocol.has_times:  # the time of the reconstruction, which differs between the series of one acquisition
        series_time = get_start_time(protocol, row.minute) + timedelta(seconds=series_index)
        attributes |= {"SeriesDate": f"{series_time:%Y%m%d}", "SeriesTime": f"{series_time:%H%M%S}"}
    return attributes


def acquire_stacks(protocol, row, scanner, volume_count):
    """Yield the stacks of `row`: one for each plane of a localizer, or each of `volume_count` temporal positions."""
    geometries = [row.geometry]
    if row.geometry.plane == "3pl":
        coverage_mm = 3 * row.geometry.slice_distance_mm
        geometries = [replace(row.geometry, plane=plane, coverage_mm=coverage_mm) for plane in PLANE_DIRECTIONS]
    has_agent = bool(protocol.agent) and row.minute >= protocol.agent_minute
    for geometry in geometries:
        volume = scanner.acquire_volume(row.content, geometry)
        for index in range(volume_count):
            start = get_start_time(protocol, row.minute) + timedelta(seconds=2 * index)
            yield Stack(volume.array, volume.grid, row.attributes, start, index, volume_count, has_agent)


def iterate_instances(protocol, stacks, encode, private_elements):
    """Yield the SOP class and the encoded elements of each instance that holds `stacks`."""
    if protocol.is_enhanced:  # Siemens writes an instance for each volume, and Philips one for the series
        for group in [[stack] for stack in stacks] if protocol.vendor == "siemens" else [stacks]:
            yield uid.EnhancedMRImageStorage, encode(create_enhanced_attributes(protocol, group))
        return
    for stack in stacks:
        shared_elements = private_elements | encode(create_classic_attributes(protocol, stack))
        for index in range(len(stack.array))[:: -1 if protocol.vendor == "ge" else 1]:
            attributes = {
                "ImagePositionPatient": stack.format_position(index),
                "PixelData": stack.array[index].tobytes(),
            }
            yield uid.MRImageStorage, shared_elements | encode(attributes)


def write_other_file(protocol, path):
    if path.name == "DICOMDIR":
        record = {"DirectoryRecordType": "PATIENT", "PatientID": protocol.name}
        elements = encode_elements({"FileSetID": "EXPORT", "DirectoryRecordSequence": [record]})
        write_dicom_file(path, elements, uid.MediaStorageDirectoryStorage, create_uid(protocol, 5))
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text("This medium holds DICOM images.\n")


def write_export(protocol, scanner, output_directory, *, is_minimal=False):
    """Write `protocol`'s series, and return the volume that is expected for each sequence.

    If `is_minimal` is set, a time series has at most 3 volumes, and a header has no meaningless private elements.
    """

    def encode(attributes):
        return encode_elements(attributes, protocol.is_implicit_vr, protocol.character_set)

    expected_volumes, file_indices = {}, count(1)
    private_elements = encode(create_private_elements(0 if is_minimal else protocol.private_element_count))
    for series_index, (number, rows) in enumerate(groupby(protocol.series, lambda row: row.number)):
        rows, stacks = list(rows), []
        for row in rows:
            if row.geometry:
                volume_count = min(row.volume_count, 3) if is_minimal else row.volume_count
                stacks += acquire_stacks(protocol, row, scanner, volume_count)
            if row.content.isupper():
                array = stacks[-1].array * np.float32(protocol.rescale_slope)
                expected_volumes[row.content.lower()] = Volume(array, stacks[-1].grid)
        if stacks:
            instances = iterate_instances(protocol, stacks, encode, private_elements)
        else:
            sop_class, attributes = OBJECTS_WITHOUT_GEOMETRY[rows[0].pulse_sequence]
            instances = [(sop_class, encode(attributes))]
        series_elements = encode(create_series_attributes(protocol, rows[0], series_index))
        description = re.sub(r"[^\w-]", "_", rows[0].description).upper()
        for instance, (sop_class, elements) in enumerate(instances, 1):
            file_index = next(file_indices)
            instance_uid = create_uid(protocol, 4, file_index)
            identifiers = encode({"SOPClassUID": sop_class, "SOPInstanceUID": instance_uid, "InstanceNumber": instance})
            path = output_directory / protocol.path.format(
                description=description,
                number=number,
                series_index=series_index,
                instance=instance,
                file_index=file_index,
                uid=instance_uid,
            )
            elements = series_elements | elements | identifiers
            write_dicom_file(path, elements, sop_class, instance_uid, protocol.is_implicit_vr)
    for name in protocol.other_files:
        write_other_file(protocol, output_directory / name)
    return expected_volumes
