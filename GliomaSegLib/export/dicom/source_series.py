"""The series that an export references: its geometry, its slices and its header."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import MRImageStorage

from ...io.dicom_series import DicomSeries
from ...io.dicom_volume import Frame
from ...utils.errors import InputError


@dataclass(frozen=True)
class SourceSlice:
    sop_class_uid: str
    sop_instance_uid: str
    frame_number: int | None
    """None in a single-frame image."""
    position_lps: np.ndarray
    """As the image states it. The regular grid of the series can differ by a rounding error."""

    @cached_property
    def shared_reference(self) -> Dataset:
        """One `create_reference` for all users that do not modify it."""
        return self.create_reference()

    def create_reference(self) -> Dataset:
        item = Dataset()
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = self.sop_class_uid, self.sop_instance_uid
        if self.frame_number:
            item.ReferencedFrameNumber = self.frame_number
        return item


class SourceSeries:
    """The axes of `grid` are the slices, the rows and the columns, and `slices` are in its order."""

    def __init__(self, series: DicomSeries) -> None:
        self.dicom_series, self.number = series, series.number
        self.grid, slice_indices = series.compute_grid()
        self.slices = [self._create_slice(series.frames[index]) for index in np.argsort(slice_indices)]

    def __str__(self) -> str:
        return str(self.dicom_series)

    def _create_slice(self, frame: Frame) -> SourceSlice:
        uids = []
        for keyword in ("SOPClassUID", "SOPInstanceUID"):
            if not (uid := frame.tags.get(keyword) or frame.tags.get(f"MediaStorage{keyword}")):
                raise InputError(f"The {self} has no {keyword}, so no file can refer to it. Export the series again.")
            uids.append(uid)
        frame_number = frame.index + 1 if "NumberOfFrames" in frame.tags and uids[0] != MRImageStorage else None
        return SourceSlice(uids[0], uids[1], frame_number, np.array(frame.position, float))


def read_header(series: DicomSeries) -> Dataset:
    """Return the first image's header, with its values still undecoded."""
    return pydicom.dcmread(series.files[0], stop_before_pixels=True, force=True)
