"""The DICOM formats. Their writers are imported on use: highdicom takes a second to import."""

import warnings
from importlib import import_module
from pathlib import Path

from ...core.result import Result
from ..interface import Exporter, ExportOptions


class DicomExporter(Exporter):
    """Writes the dataset of `export.dicom.<format_name>.create_instance`."""

    requires_dicom_source = True
    option_names: tuple[str, ...] = ("series", "align")

    def write(self, result: Result, path: Path, options: ExportOptions) -> None:
        from ..dicom.target import find_target

        module = import_module(f"..dicom.{self.format_name}", __package__)
        with warnings.catch_warnings():
            # A nonconforming UID or patient name is copied deliberately, so that the file matches its series.
            warnings.filterwarnings("ignore", category=UserWarning, module="pydicom")
            module.create_instance(result, find_target(result, options), options).save_as(path)


class DicomSegExporter(DicomExporter):
    suffix = ".dcm"
    description = "DICOM SEG"
    format_name = "seg"


class DicomRtstructExporter(DicomExporter):
    suffix = ".rtstruct.dcm"
    description = "DICOM RTSTRUCT"
    format_name = "rtstruct"
    option_names = (*DicomExporter.option_names, "margin_mm")


class DicomSrExporter(DicomExporter):
    suffix = ".sr.dcm"
    description = "DICOM structured report"
    format_name = "sr"
