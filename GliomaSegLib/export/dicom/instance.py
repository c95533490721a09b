"""What the SEG, the RTSTRUCT and the SR have in common."""

from collections.abc import Iterable
from typing import Any

from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import MRImageStorage, generate_uid

from ...core import terminology
from ...core.result import Result
from ...utils.version import __version__
from .attributes import copy_study_attributes
from .source_series import SourceSeries, SourceSlice, read_header

PRODUCT_NAME = "GliomaSeg"
MAX_SERIES_NUMBER = 2**31 - 1


def create_dataset(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def convert_code(code: terminology.Code) -> Code:
    return Code(code.value, code.scheme, code.meaning)


def create_instance_arguments(result: Result, series: SourceSeries, number_offset: int) -> dict[str, Any]:
    """Return the arguments of `highdicom.SOPClass` for a new series, numbered `number_offset` above `series`."""
    return {
        "series_instance_uid": generate_uid(None),
        "series_number": min(number_offset + series.number, MAX_SERIES_NUMBER),
        "sop_instance_uid": generate_uid(None),
        "instance_number": 1,
        "manufacturer": PRODUCT_NAME,
        "manufacturer_model_name": PRODUCT_NAME,
        "software_versions": __version__,
        "device_serial_number": result.record.provenance.model_version,
        "series_description": f"{PRODUCT_NAME} (research use only)",
    }


def describe_review_state(result: Result) -> str:
    return f"{'Edited' if result.edited else 'Automatic'}, {'reviewed' if result.reviewed else 'not reviewed'}"


def get_algorithm_type(result: Result) -> str:
    return "SEMIAUTOMATIC" if result.edited else "AUTOMATIC"


def list_instances(slices: Iterable[SourceSlice]) -> list[Dataset]:
    """Return a reference to each file that holds one of `slices`."""
    uids = dict.fromkeys((item.sop_class_uid, item.sop_instance_uid) for item in slices)
    return [create_dataset(ReferencedSOPClassUID=sop_class, ReferencedSOPInstanceUID=uid) for sop_class, uid in uids]


class SourceContext:
    """The attributes that an export takes from its series.

    highdicom raises on many values that real headers hold, and re-encodes text. So it is given `create_stub`, which
    has no patient data, and the export is then updated with `attributes`.
    """

    def __init__(self, series: SourceSeries) -> None:
        header = read_header(series.dicom_series)
        self.attributes = copy_study_attributes(header)
        self.study_uid: str = self.attributes.StudyInstanceUID
        self.series_uid: str = header.SeriesInstanceUID
        self.frame_of_reference_uid: str = self.attributes.FrameOfReferenceUID
        self.is_lossy = header.get("LossyImageCompression") == "01"

    def create_stub(self, sop_instance_uid: str, sop_class_uid: str = MRImageStorage, **attributes: Any) -> Dataset:
        empty_keywords = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID")
        return create_dataset(
            **dict.fromkeys((*empty_keywords, "StudyDate", "StudyTime")),
            StudyInstanceUID=self.study_uid,
            SeriesInstanceUID=self.series_uid,
            SOPClassUID=sop_class_uid,
            SOPInstanceUID=sop_instance_uid,
            FrameOfReferenceUID=self.frame_of_reference_uid,
            Modality="MR",
            **attributes,
        )
