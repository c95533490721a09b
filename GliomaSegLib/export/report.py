"""The report of one result, as HTML or PDF."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..analysis.lesions import Lesion, measure_lesions
from ..analysis.location import LesionLocation, Location, locate_lesions
from ..core.display_text import INTENDED_USE, MEASURING_RULES
from ..core.findings import summarize_findings
from ..core.labels import LABEL_SCHEMA, Region
from ..core.provenance import ScanRecord, StepKind
from ..core.result import Result
from ..core.sequences import SEQUENCES, SequenceName
from ..core.volumes import NOT_ASSESSABLE, format_volumes
from .document import Block, BulletList, Document, Figure, Heading, Paragraph, Table, write_document
from .figures import create_lesion_figure, create_midline_figure, create_overview_figure
from .slice_renderer import SliceRenderer
from .summary import EXTENT_DIRECTIONS, format_extent, format_summary

LOCATION_NOTE = (
    "Location and midline shift are model-labelled: a network that learned from an atlas estimates them, and the "
    "reader's edits do not correct them. They describe an enhancing lesion with its necrosis and without its edema. "
    "The shift is that of the septum pellucidum or third ventricle from the line between the ends of the falx."
)


def write_report(
    result: Result, path: str | os.PathLike[str], name: str | None = None, *, overwrite: bool = False
) -> None:
    """Write a report of the current mask.

    Args:
        result: The result to describe.
        path: The file to write: a PDF if it ends in .pdf, and otherwise HTML.
        name: The patient or study to name in the heading. The report has no other identifying data.
        overwrite: Replace a file at `path` that GliomaSeg did not write, or that was changed since.

    Raises:
        InputError: If `path` is such a file, and `overwrite` is false.

    Example:
        >>> write_report(open_result("out"), "report.pdf", name="Case 7")
    """
    write_document(create_report(result, name), Path(path), overwrite=overwrite)


def create_report(result: Result, name: str | None = None) -> Document:
    """Return the content of the report. It includes no identifying data except `name`."""
    lesions, renderer = measure_lesions(result), SliceRenderer(result)
    location = locate_lesions(result, lesions)
    blocks = [
        Paragraph(INTENDED_USE, "quiet"),
        Paragraph(format_summary(result, lesions, location), "summary"),
        *(Paragraph(f"Overridden check: {message}", "alert") for message in result.record.overridden_checks),
        Figure(create_overview_figure(renderer), "An axial slice of each sequence, with the mask's outlines"),
        *_create_volume_section(result, location),
        *_create_lesion_sections(renderer, lesions, location),
        *_create_midline_section(renderer, location),
        Heading("Findings"),
        BulletList(summarize_findings(result.findings) or ["None."]),
        Heading("Review"),
        *_create_review_section(result, lesions),
        Heading("Series used"),
        _create_series_table(result),
        *([Paragraph(MEASURING_RULES, "quiet")] if lesions else []),
        Paragraph(LOCATION_NOTE, "quiet"),
        Paragraph(_describe_provenance(result), "quiet"),
    ]
    return Document(f"GliomaSeg report: {name}" if name else "GliomaSeg report", blocks)


def _create_volume_section(result: Result, location: Location) -> Iterator[Block]:
    columns = {"Volume": result.volume_texts}
    if result.edited:
        columns["Before editing"] = format_volumes(result.automatic_volumes_ml, result.record.at_least)
    yield Heading("Volumes")
    yield Table(
        ["Region", *columns],
        [[f"{region.display_name} ({region})", *(texts[region] for texts in columns.values())] for region in Region],
    )
    if (tumour := location.whole_tumour) and tumour.region_fractions:
        crossing = " It crosses the midline." if tumour.crosses_midline else ""
        yield Paragraph(f"Whole tumour including edema: {tumour.side_text}; {tumour.regions_text}.{crossing}")


def _create_lesion_sections(renderer: SliceRenderer, lesions: Sequence[Lesion], location: Location) -> Iterator[Block]:
    at_least = renderer.result.at_least
    for number, (lesion, lesion_location) in enumerate(zip(lesions, location.lesions, strict=True), 1):
        target = ", target" if lesion.is_target else ""
        yield Heading(f"Lesion {number}: {lesion_location.short_text} ({lesion.description}{target})")
        yield Figure(create_lesion_figure(renderer, lesion), f"Lesion {number}, magnified and in three planes")
        texts = format_volumes(lesion.volumes_ml, at_least)
        pair = lesion.diameters
        cells = {
            f"Size, {EXTENT_DIRECTIONS}": format_extent(lesion),
            "Diameters": lesion.size_text or "deleted by the reader",
            "Product": f"{pair.product_mm2:.0f} mm²" if pair else "",
            "RANO": lesion.measurability,
            **{region.value: texts[region] for region in (Region.WT, Region.TC, Region.ET)},
        }
        yield Table(list(cells), [list(cells.values())])
        yield Paragraph(_describe_location(lesion_location))


def _describe_location(location: LesionLocation) -> str:
    if not location.region_fractions:
        return f"Location: {location.side}. Lobes are {NOT_ASSESSABLE}, since the scans cover only a part of the brain."
    answers = {True: "yes", False: "no", None: NOT_ASSESSABLE}
    contact = "not found" if location.touches_ventricle is False else answers[location.touches_ventricle]
    return (
        f"Location: {location.side_text}; {location.regions_text}. "
        f"Crosses the midline: {answers[location.crosses_midline]}. "
        f"Contact with a lateral ventricle: {contact}."
    )


def _create_midline_section(renderer: SliceRenderer, location: Location) -> Iterator[Block]:
    if location.midline_shift and location.midline_shift_direction:
        yield Heading(f"Midline shift: {location.midline_shift_text}")
        yield Figure(create_midline_figure(renderer, location.midline_shift), "The slice of the largest midline shift")


def _create_review_section(result: Result, lesions: Sequence[Lesion]) -> Iterator[Block]:
    record, is_edited = result.record, result.edited
    yield Paragraph(
        f"The mask {'was edited by the user' if is_edited else 'is automatic and unedited'}, "
        f"and is {'marked as reviewed' if result.reviewed else 'not marked as reviewed'}.",
        "strong",
    )
    items = [_describe_edits(result)] if is_edited else []
    if record.reviewed_mask and not result.reviewed:
        items.append("The mask was changed after it had been marked as reviewed.")
    if record.rejected_candidates:
        items.append(f"Suggested corrections that the reader rejected: {len(record.rejected_candidates)}.")
    if numbers := [str(number) for number, lesion in enumerate(lesions, 1) if lesion.is_drawn]:
        items.append(f"The reader set the diameters of lesion {', '.join(numbers)}.")
    if record.target_lesions is not None:
        items.append("The reader chose the targets.")
    if items:
        yield BulletList(items)


def _describe_edits(result: Result) -> str:
    is_changed = result.labels.array != result.automatic.array
    was_tumour, is_tumour = (
        LABEL_SCHEMA.compute_mask(labels.array[is_changed], Region.WT) for labels in (result.automatic, result.labels)
    )
    masks = {"added": is_tumour & ~was_tumour, "removed": was_tumour & ~is_tumour, "relabelled": was_tumour & is_tumour}
    texts = format_volumes({name: np.count_nonzero(mask) * result.labels.grid.voxel_ml for name, mask in masks.items()})
    return f"Tumour {', '.join(f'{name}: {text}' for name, text in texts.items())}."


def _create_series_table(result: Result) -> Table:
    rows = [_describe_scan(result, sequence) for sequence in SEQUENCES]
    columns = zip(["Sequence", "Scan", "Chosen because", "Aligned"], *rows, strict=True)
    header, *cells = zip(*(column for column in columns if any(column[1:])), strict=True)
    return Table(header, cells)


def _describe_scan(result: Result, sequence: SequenceName) -> list[str]:
    record = result.record
    if sequence not in record.sequences:
        return [sequence.display_name, "missing", "", ""]
    scan, geometry = record.scans.get(sequence, ScanRecord()), record.scan_geometries.get(sequence)
    spacing = sorted(geometry.grid.spacing) if geometry else []
    voxel_size = " \N{MULTIPLICATION SIGN} ".join(f"{size:.2g}" for size in spacing)
    shifts = [
        f"moved by {step.mean_shift_mm:.1f} mm"
        for step in record.preprocessing_steps
        if step.kind == StepKind.REGISTRATION and sequence in step.sequences and step.mean_shift_mm is not None
    ]
    description = ", ".join(filter(None, (scan.describe(), voxel_size and f"voxels of {voxel_size} mm")))
    return [sequence.display_name, description or "used; no details were recorded", scan.reason, ", then ".join(shifts)]


def _describe_provenance(result: Result) -> str:
    provenance = result.record.provenance
    steps = ", ".join(dict.fromkeys(step.kind for step in result.record.preprocessing_steps)) or "none needed"
    return (
        f"GliomaSeg {provenance.package_version}, method {provenance.options.method}, "
        f"model {provenance.model_version}. Preparation: {steps}."
    )
