"""The attributes of classic and Enhanced MR images, as each vendor writes them."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from GliomaSegLib.imaging.grid import Grid

DERIVED_PIXEL_CONTRASTS = {"ADC": "ADC", "TRACEW": "ISOTROPIC", "SUB": "SUBTRACTION", "MPR": "RESAMPLED"}


@dataclass(frozen=True)
class Stack:
    """The parallel slices of one volume of a series."""

    array: np.ndarray
    grid: Grid
    attributes: dict
    start: datetime
    temporal_index: int
    temporal_count: int
    has_agent: bool

    def get_plane_attributes(self):
        directions = (self.grid.affine[:3, :3] / self.grid.spacing).T
        distance, *pixel_spacing = self.grid.spacing
        is_contiguous = self.attributes["MRAcquisitionType"] == "3D"
        return {
            "ImageOrientationPatient": format_decimals([*directions[2], *directions[1]]),
            "PixelSpacing": format_decimals(pixel_spacing),
            "SliceThickness": f"{distance if is_contiguous else distance / 1.1:.1f}",
            "SpacingBetweenSlices": f"{distance:.2f}",
        }

    def format_position(self, slice_index):
        return format_decimals(self.grid.index_to_lps(np.array([slice_index, 0, 0])))


def format_decimals(values):
    return "\\".join(f"{value:.7f}" for value in values)


def create_pixel_attributes(shape, samples_per_pixel=1):
    bit_count = 16 if samples_per_pixel == 1 else 8
    return {
        "SamplesPerPixel": samples_per_pixel,
        "PhotometricInterpretation": "MONOCHROME2" if samples_per_pixel == 1 else "RGB",
        "Rows": shape[0],
        "Columns": shape[1],
        "BitsAllocated": bit_count,
        "BitsStored": bit_count,
        "HighBit": bit_count - 1,
        "PixelRepresentation": 0,
    }


def create_private_elements(element_count):
    """Return `element_count` private elements without meaning, which a reader has to parse or skip."""
    elements = {}
    for index in range(element_count):
        group = (0x0011, 0x0025, 0x0045)[index % 3] << 16
        elements |= {(group | 0x10, "LO"): "SYNTHETIC", (group | 0x1000 + index // 3, "DS"): str(index)}
    return elements


def create_classic_attributes(protocol, stack):
    """Return the attributes that the slices of `stack` share."""
    attributes = {"EchoNumbers": "1", "AcquisitionNumber": stack.temporal_index + 1} | stack.attributes
    attributes |= stack.get_plane_attributes() | create_pixel_attributes(stack.array.shape[1:])
    del attributes["AcquisitionContrast"]
    if not attributes["InversionTime"]:
        del attributes["InversionTime"]
    if stack.has_agent:
        attributes["ContrastBolusAgent"] = protocol.agent
    if protocol.has_times:
        attributes |= {"AcquisitionDate": f"{stack.start:%Y%m%d}", "AcquisitionTime": f"{stack.start:%H%M%S.%f}"}
    if protocol.vendor == "siemens":
        if attributes["MRAcquisitionType"] == "3D":
            del attributes["SpacingBetweenSlices"]
        return attributes
    attributes["TemporalPositionIdentifier"] = stack.temporal_index + 1
    attributes["NumberOfTemporalPositions"] = stack.temporal_count
    name = attributes.pop("SequenceName")
    if protocol.vendor == "ge":
        return attributes | {(0x00190010, "LO"): "GEMS_ACQU_01", (0x0019109C, "LO"): name, "PixelRepresentation": 1}
    attributes |= {"RescaleIntercept": "0", "RescaleSlope": str(protocol.rescale_slope), "RescaleType": "normalized"}
    return (
        {"DiffusionBValue": 0} | attributes | {(0x20010010, "LO"): "Philips Imaging DD 001", (0x20011020, "LO"): name}
    )


def create_frame_type(protocol, stack):
    """Return the enhanced image type of `stack`, and the attributes that describe it."""
    types, contrast = stack.attributes["ImageType"].split("\\"), stack.attributes["AcquisitionContrast"]
    flavor = types[2] if protocol.vendor == "siemens" else contrast
    pixel_contrast = next((DERIVED_PIXEL_CONTRASTS[name] for name in types if name in DERIVED_PIXEL_CONTRASTS), "NONE")
    return "\\".join([*types[:2], flavor, pixel_contrast]), {
        "PixelPresentation": "MONOCHROME",
        "VolumetricProperties": "VOLUME",
        "VolumeBasedCalculationTechnique": "MPR" if "MPR" in types else "NONE",
        "ComplexImageComponent": "PHASE" if "P" in types else "MAGNITUDE",
        "AcquisitionContrast": contrast,
    }


def create_frame_groups(protocol, stack, stack_id):
    """Yield the per-frame functional groups of each slice of `stack`."""
    frame_type, description = create_frame_type(protocol, stack)
    plane = stack.get_plane_attributes()
    groups = {
        "MREchoSequence": [{"EffectiveEchoTime": stack.attributes["EchoTime"]}],
        "MRImageFrameTypeSequence": [{"FrameType": frame_type} | description],
        "PlaneOrientationSequence": [{"ImageOrientationPatient": plane.pop("ImageOrientationPatient")}],
        "PixelMeasuresSequence": [plane],
        "PixelValueTransformationSequence": [
            {"RescaleIntercept": "0", "RescaleSlope": str(protocol.rescale_slope), "RescaleType": "US"}
        ],
    }
    if "DiffusionBValue" in stack.attributes:
        groups["MRDiffusionSequence"] = [{"DiffusionBValue": stack.attributes["DiffusionBValue"]}]
    if protocol.agent:
        administered = "YES" if stack.has_agent else "NO"
        groups["ContrastBolusUsageSequence"] = [
            {"ContrastBolusAgentNumber": 1, "ContrastBolusAgentAdministered": administered}
        ]
    if protocol.vendor == "siemens":
        private_item = {(0x00210011, "LO"): "SIEMENS MR SDI 02", (0x00211175, "CS"): stack.attributes["ImageType"]}
        groups |= {(0x00210011, "LO"): "SIEMENS MR SDI 02", (0x002111FE, "SQ"): [private_item]}
    content = {
        "FrameAcquisitionDateTime": f"{stack.start:%Y%m%d%H%M%S.%f}",
        "StackID": str(stack_id),
        "TemporalPositionIndex": stack.temporal_index + 1,
    }
    for slice_index in range(len(stack.array)):
        yield groups | {
            "FrameContentSequence": [content | {"InStackPositionNumber": slice_index + 1}],
            "PlanePositionSequence": [{"ImagePositionPatient": stack.format_position(slice_index)}],
        }


def create_enhanced_attributes(protocol, stacks):
    """Return the attributes and pixel data of one Enhanced MR instance that holds `stacks`."""
    first = stacks[0]
    classic, techniques = first.attributes, first.attributes["ScanningSequence"].split("\\")
    image_type, description = create_frame_type(protocol, first)
    modifier = {"InversionRecovery": "YES" if classic["InversionTime"] else "NO"}
    if classic["InversionTime"]:
        modifier["InversionTimes"] = classic["InversionTime"]
    timing = {keyword: classic[keyword] for keyword in ("RepetitionTime", "FlipAngle", "EchoTrainLength")}
    is_echo_planar = "EP" in techniques or classic["SequenceName"] in ("DwiSE", "FEEPI")
    is_gradient_echo = "GR" in techniques or "epfid" in classic["SequenceName"]
    stack_ids = {}
    frames = [
        frame
        for stack in stacks
        for frame in create_frame_groups(
            protocol, stack, stack_ids.setdefault(stack.grid.affine.tobytes(), len(stack_ids) + 1)
        )
    ]
    attributes = {
        "ImageType": image_type,
        "AcquisitionDateTime": f"{first.start:%Y%m%d%H%M%S.%f}",
        "MRAcquisitionType": classic["MRAcquisitionType"],
        "PulseSequenceName": classic["SequenceName"],
        "EchoPulseSequence": "GRADIENT" if is_gradient_echo else "SPIN",
        "EchoPlanarPulseSequence": "YES" if is_echo_planar else "NO",
        "PhaseContrast": "YES" if "PCA" in classic["ImageType"] else "NO",
        "TimeOfFlightContrast": "NO",
        "NumberOfFrames": len(frames),
        "SharedFunctionalGroupsSequence": [
            {"MRTimingAndRelatedParametersSequence": [timing], "MRModifierSequence": [modifier]}
        ],
        "PerFrameFunctionalGroupsSequence": frames,
        "PixelData": b"".join(stack.array.tobytes() for stack in stacks),
    }
    if protocol.agent:
        attributes["ContrastBolusAgentSequence"] = [{"CodeMeaning": protocol.agent, "ContrastBolusAgentNumber": 1}]
    return attributes | description | create_pixel_attributes(first.array.shape[1:])
