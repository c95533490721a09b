"""The interface that each file format implements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..core.labels import Label
from ..core.result import Result
from ..core.sequences import SEQUENCES, SequenceName
from ..utils.errors import InputError

ALIGN_AUTOMATICALLY, ALIGN_BY_HEADER = "auto", "header"
ALIGN_CHOICES = (ALIGN_AUTOMATICALLY, ALIGN_BY_HEADER, *map(str, SEQUENCES))
MAX_MARGIN_MM = 50


@dataclass(frozen=True)
class ExportOptions:
    """Each exporter reads the options that apply to its format. `export_result` documents them."""

    enhancing_label: int = Label.ET.value
    dicom_files: Sequence[Path] = ()
    series: SequenceName | str | None = None
    """An input sequence, or a label as `gliomaseg series` prints it."""
    grid: SequenceName | Path | None = None
    align: str = ALIGN_AUTOMATICALLY
    margin_mm: float | None = None
    add_note: Callable[[str], None] = lambda note: None
    """Called with each fact about the written file that the user must be told."""

    def __post_init__(self) -> None:
        if self.align not in ALIGN_CHOICES:
            raise InputError(f"--align is '{self.align}', but must be one of {', '.join(ALIGN_CHOICES)}.")
        if self.margin_mm is not None and not 0 < self.margin_mm <= MAX_MARGIN_MM:
            raise InputError(f"--margin is {self.margin_mm:g}, but must be above 0 and at most {MAX_MARGIN_MM} mm.")


class Exporter(Protocol):
    """A file format. Subclass it to inherit the defaults, and add an instance to `exporters.EXPORTERS`.

    Slicer imports every exporter at startup, so import a package that is slow or not bundled with it inside `write`.
    """

    suffix: str
    """The file name's extension, in lower case and with its leading dot."""
    description: str
    """The format's name in the panel."""
    alternative_suffixes: tuple[str, ...] = ()
    """Further extensions that select this format."""
    format_name: str | None = None
    """The value of `--format` that selects this format, if it shares its last extension with another."""
    requires_dicom_source: bool = False
    """Whether the file references a DICOM series, which `ExportOptions.dicom_files` must then include."""
    option_names: tuple[str, ...] = ()
    """Those of `series`, `grid`, `align` and `margin_mm` that `write` reads. The others are refused."""

    def write(self, result: Result, path: Path, options: ExportOptions) -> None:
        """Write the current mask of `result` to `path`, a temporary path that has the final file name."""
