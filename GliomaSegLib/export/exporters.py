"""The registry of file formats, and the export of a result to files."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from ..core.labels import Label
from ..core.result import Result
from ..core.sequences import SEQUENCES, SequenceName
from ..io.listing import iterate_files
from ..io.scan_choice import parse_series_label
from ..utils.atomic import open_atomic_file
from ..utils.errors import InputError
from .interface import ALIGN_AUTOMATICALLY, Exporter, ExportOptions
from .overwrite import check_not_existing

type PathLike = str | os.PathLike[str]

EXPORTERS: tuple[Exporter, ...] = tuple(
    resolve_name(f"{__package__}.formats.{module_and_class}")()
    for module_and_class in (
        "html_report:HtmlReportExporter",
        "html_report:PdfReportExporter",
        "nifti:NiftiExporter",
        "seg_nrrd:SegNrrdExporter",
        "measurements_csv:MeasurementsCsvExporter",
        "dicom:DicomSegExporter",
        "dicom:DicomRtstructExporter",
        "dicom:DicomSrExporter",
    )
)
"""The formats of `gliomaseg export` and of the panel, which lists them in this order."""
_OPTION_FLAGS = {"series": "--series", "grid": "--grid", "align": "--align", "margin_mm": "--margin"}


def get_exporter(name: str, format_name: str | None = None) -> Exporter:
    """Return the exporter with the longest suffix that ends `name`, ignoring case. Raise `InputError` if none does.

    A compound suffix can be the whole file name, as in `rtstruct.dcm`.
    `format_name` takes precedence for a DICOM file, whose `name` ends with `.dcm` or with no known suffix.
    """
    by_suffix = {
        suffix: exporter for exporter in EXPORTERS for suffix in (exporter.suffix, *exporter.alternative_suffixes)
    }
    file_name = Path(name).name.lower()
    matches = list(filter(f".{file_name}".endswith, by_suffix)) if "." in file_name else []
    if format_name and not any(by_suffix[suffix].format_name is None for suffix in matches):
        by_name = {exporter.format_name: exporter for exporter in EXPORTERS if exporter.format_name}
        if format_name.lower() not in by_name:
            raise InputError(f"--format is '{format_name}', but must be one of {', '.join(by_name)}.")
        return by_name[format_name.lower()]
    if not matches:
        raise InputError(f"{name} names no format. End it with one of {', '.join(by_suffix)}.")
    return by_suffix[max(matches, key=len)]


def check_exportable(result: Result, name: str) -> None:
    """Raise `InputError` if `result` cannot be written in the format of `name` from its own source series.

    `name` is a file name or only a suffix, so that the panel can check before it opens a file dialog.
    """
    exporter = get_exporter(name)
    if exporter.requires_dicom_source and not result.record.source_series:
        raise InputError(
            f"A {exporter.description} refers to its source series, and this result was not made from DICOM."
        )


def export_result(
    result: Result,
    path: PathLike | Sequence[PathLike],
    *,
    overwrite: bool = False,
    enhancing_label: int = Label.ET.value,
    format: str | None = None,
    dicom_files: PathLike | Iterable[PathLike] = (),
    series: str | int | None = None,
    grid: PathLike | None = None,
    align: str = ALIGN_AUTOMATICALLY,
    margin_mm: float | None = None,
) -> list[str]:
    """Write the current mask of `result`, or its measurements, to one or more files. If one fails, none is written.

    Args:
        result: The result of `segment` or `open_result`.
        path: The output file, or a list of them. Each suffix selects a format.
        overwrite: Replace files that exist.
        enhancing_label: The value of enhancing tumour in a NIfTI file: 3 or 4.
        format: The kind of a `.dcm` file: `"seg"` (the default), `"rtstruct"` or `"sr"`.
        dicom_files: The study's DICOM directory, or its files. A DICOM format requires them.
        series: The series that a DICOM file references: an input sequence, as in `"flair"`, or any series' number.
            The default is the scan on whose grid the mask lies.
        grid: The grid of a NIfTI or `.seg.nrrd` file: an input sequence, as in `"t2"`, an image file, or a DICOM
            series' directory.
        align: How the image of `series` or `grid` lies relative to the mask: `"auto"` corrects head motion,
            `"header"` corrects none, and a sequence applies that scan's registration.
        margin_mm: Add the tumour core and the whole tumour to an RTSTRUCT, expanded by this distance within the brain.

    Returns:
        Notes for the user, such as a registration that was applied or tumour outside the chosen image.

    Raises:
        InputError: An option applies to no `path`, a file exists, or the mask cannot be mapped to the chosen image.

    Example:
        >>> notes = export_result(result, "rt.dcm", format="rtstruct", dicom_files="study", margin_mm=15)
    """
    exporters = {file: get_exporter(str(file), format) for file in list_paths(path)}
    notes: list[str] = []
    options = ExportOptions(
        enhancing_label=enhancing_label,
        series=None if series is None else _parse_series(series),
        grid=None if grid is None else _parse_sequence(grid) or Path(grid),
        align=align,
        margin_mm=margin_mm,
        add_note=notes.append,
    )
    _check_options_apply(options, format, list(exporters.values()))
    if dicom_exporters := [exporter for exporter in exporters.values() if exporter.requires_dicom_source]:
        options = replace(options, dicom_files=list_files(dicom_files))
        if not options.dicom_files:
            check_exportable(result, dicom_exporters[0].suffix)
            raise InputError(
                f"A {dicom_exporters[0].description} refers to its source series. "
                "Give the study's directory with --dicom."
            )
    with ExitStack() as stack:
        temporary_paths = {file: stack.enter_context(open_atomic_file(file)) for file in exporters}
        check_not_existing(exporters, overwrite=overwrite)
        for file, exporter in exporters.items():
            if file.is_dir():
                raise InputError(f"{file} is a directory. Name a file to write.")
            if isinstance(options.grid, Path) and file.resolve() == options.grid.resolve():
                raise InputError(f"{file} is the image of --grid, and was not replaced. Choose another name.")
            exporter.write(result, temporary_paths[file], options)
    return list(dict.fromkeys(notes))


def list_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def list_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return `paths`, with each directory replaced by the files below it."""
    files: list[Path] = []
    for path in list_paths(paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        files += iterate_files(path) if path.is_dir() else [path]
    return files


def _check_options_apply(options: ExportOptions, format_name: str | None, exporters: Sequence[Exporter]) -> None:
    if format_name and not any(exporter.format_name for exporter in exporters):
        raise InputError(f"--format {format_name} applies to a .dcm file, but none is named.")
    for name, flag in _OPTION_FLAGS.items():
        is_set = getattr(options, name) != getattr(ExportOptions, name)
        if is_set and not any(name in exporter.option_names for exporter in exporters):
            formats = ", ".join(exporter.description for exporter in EXPORTERS if name in exporter.option_names)
            raise InputError(f"{flag} applies to none of the named files. It applies to: {formats}.")
    if options.align != ALIGN_AUTOMATICALLY and options.series is None and options.grid is None:
        raise InputError("--align describes the image of --grid or --series, but neither is given.")


def _parse_sequence(value: object) -> SequenceName | None:
    return SequenceName(value.lower()) if isinstance(value, str) and value.lower() in SEQUENCES else None


def _parse_series(value: str | int) -> SequenceName | str:
    with suppress(InputError):
        return _parse_sequence(value) or parse_series_label(value)
    raise InputError(f"--series is '{value}', but must be a number like 13 or 3b, or one of {', '.join(SEQUENCES)}.")
