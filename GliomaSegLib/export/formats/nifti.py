"""The mask as a NIfTI label map."""

from pathlib import Path

from ...core.result import Result
from ...io.label_maps import write_label_map
from ..interface import Exporter, ExportOptions
from ..output_grid import resample_to_output_grid


class NiftiExporter(Exporter):
    suffix = ".nii.gz"
    alternative_suffixes = (".nii",)
    description = "Label map (NIfTI)"
    option_names = ("grid", "align")

    def write(self, result: Result, path: Path, options: ExportOptions) -> None:
        write_label_map(resample_to_output_grid(result, options), path, options.enhancing_label)
