"""The mask as a Slicer segmentation, with segment names, colours and terminology."""

from pathlib import Path

from ...core.result import Result
from ...io.label_maps import write_segmentation
from ..interface import Exporter, ExportOptions
from ..output_grid import resample_to_output_grid


class SegNrrdExporter(Exporter):
    suffix = ".seg.nrrd"
    description = "Segmentation (.seg.nrrd)"
    option_names = ("grid", "align")

    def write(self, result: Result, path: Path, options: ExportOptions) -> None:
        write_segmentation(resample_to_output_grid(result, options), result.segments, path)
