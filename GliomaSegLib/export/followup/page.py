"""The follow-up as a document: its summary, chart, tables, and aligned slices of every visit."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from ...analysis.followup.tables import (
    TextTable,
    create_lesion_table,
    create_visit_table,
    describe_thresholds,
    format_percent,
    list_lesions,
    name_lesion,
    name_visit,
)
from ...analysis.followup.timeline import LIMITS_TEXT, SUM_OF_PRODUCTS, FollowUp, LesionRole, LesionState, Timepoint
from ...core.diameters import Diameters, LesionKind
from ...core.display_text import INTENDED_USE, MEASURING_RULES
from ...core.sequences import select_sequence
from ...imaging.grid import Grid
from ..document import Block, BulletList, Document, Figure, Heading, Paragraph, Table
from ..slice_renderer import KeyEntry, Line, SliceRenderer, compose_figure
from .chart import render_chart

DIAMETERS_KEY = KeyEntry("Diameters", (0, 140, 255))
MAX_PICTURED_LESIONS = 8
VISITS_PER_ROW = 4
MIN_FIELD_MM = 70
SUM_RULES = (
    "The sum of products is that of the targets, which are fixed at visit 1 and keep their plane, and of new lesions "
    "once they are measurable. The nadir is the smallest value at a comparable earlier visit. In the chart, an open "
    "point has no comparable earlier visit."
)


def create_followup_document(followup: FollowUp, name: str | None = None) -> Document:
    """Return the page of `followup`. It includes no identifying data except `name`."""
    timepoints = followup.timepoints
    blocks: list[Block] = [
        Paragraph(INTENDED_USE, "quiet"),
        Paragraph(summarize_last_visit(followup), "summary"),
        *(Paragraph(note, "alert") for note in followup.notes),
        Paragraph(LIMITS_TEXT, "strong"),
        Figure(render_chart(followup), "The sum of products and the volumes at each visit"),
        Heading("Imaging thresholds met"),
        BulletList(
            [f"{name_visit(timepoint)}. {describe_thresholds(timepoint).capitalize()}." for timepoint in timepoints[1:]]
        ),
        Heading("Measurements"),
        *_split_table(create_visit_table(followup)),
    ]
    if list_lesions(followup):
        blocks += [Heading("Lesions"), *_split_table(create_lesion_table(followup))]
    blocks += [*_SliceFigures(followup).create_blocks(), Paragraph(f"{SUM_RULES} {MEASURING_RULES}", "quiet")]
    blocks += [Paragraph(" ".join(map(_describe_provenance, timepoints)), "quiet")]
    return Document("GliomaSeg follow-up" + (f": {name}" if name else ""), blocks)


def summarize_last_visit(followup: FollowUp) -> str:
    """Return a few sentences on the last visit, which a reader can paste into a report."""
    last = followup.timepoints[-1]
    products, sentences = last.changes[SUM_OF_PRODUCTS], []
    if products.value is not None and followup.kinds:
        comparisons = []
        if products.from_baseline_percent is not None:
            comparisons.append(f"{format_percent(products.from_baseline_percent)} from the baseline")
        if products.from_nadir_percent is not None and products.nadir_visit != 1:
            comparisons.append(
                f"{format_percent(products.from_nadir_percent)} from the nadir at visit {products.nadir_visit}"
            )
        sentences.append(f"The sum of products is {products.value:.0f} mm²{_format_remarks(comparisons)}.")
    for kind in LesionKind:
        if (volume := last.changes[kind.region]).value is not None and volume.from_baseline is not None:
            percent = volume.from_baseline_percent
            comparisons = [] if percent is None else [f"{format_percent(percent)} from the baseline"]
            sentences.append(f"{kind.region.display_name} is {volume.value:.1f} mL{_format_remarks(comparisons)}.")
    if (count := last.new_lesion_count) is not None:
        sentences.append(
            {0: "There is no new lesion.", 1: "There is 1 new lesion."}.get(count, f"There are {count} new lesions.")
        )
    sentences.append(f"Imaging thresholds met: {describe_thresholds(last)}.")
    return f"{name_visit(last)}. {' '.join(sentences)}"


class _SliceFigures:
    def __init__(self, followup: FollowUp) -> None:
        self.followup, self.timepoints = followup, followup.timepoints
        self.renderers = [SliceRenderer(timepoint.result) for timepoint in self.timepoints]
        self.key_entries = list(dict.fromkeys(entry for renderer in self.renderers for entry in renderer.key_entries))

    def create_blocks(self) -> Iterator[Block]:
        lesions = [lesion for lesion in list_lesions(self.followup) if any(self._list_pairs(lesion))]
        lesions.sort(key=lambda lesion: (not lesion.is_in_sum, lesion.role is LesionRole.NON_TARGET, lesion.number))
        baseline = self.renderers[0]
        centre = self._locate_first_pair(lesions[0])[0] if lesions else baseline.frame.centre_lps
        grid = baseline.create_head_grid(centre, 0)
        yield Heading("The same slice at each visit")
        for kind in (
            LesionKind
            if any(timepoint.result.record.has_t1ce for timepoint in self.timepoints)
            else [LesionKind.NON_ENHANCING]
        ):
            images = [self._render_visit(index, kind, grid) for index in range(len(self.timepoints))]
            yield from self._compose_rows(images, self.key_entries, "One axial slice, aligned across the visits")
        for lesion in lesions[:MAX_PICTURED_LESIONS]:
            yield Heading(f"Lesion {name_lesion(lesion)}")
            description = f"Lesion {lesion.number} at each visit, in the slice of its diameters"
            yield from self._compose_rows(self._render_lesion(lesion), [*self.key_entries, DIAMETERS_KEY], description)
        if omitted_count := len(lesions[MAX_PICTURED_LESIONS:]):
            yield Paragraph(f"{omitted_count} more lesions are listed above without an image.", "quiet")

    def _list_pairs(self, lesion: LesionState) -> list[Diameters | None]:
        return [
            next((state.diameters for state in timepoint.lesions if state.number == lesion.number), None)
            for timepoint in self.timepoints
        ]

    def _locate_first_pair(self, lesion: LesionState) -> tuple[np.ndarray, np.ndarray]:
        visits = zip(self._list_pairs(lesion), self.timepoints, strict=True)
        return next(_locate_pair(pair, timepoint) for pair, timepoint in visits if pair)

    def _render_lesion(self, lesion: LesionState) -> list[Image.Image]:
        """Each image has the same centre and scale in its plane. Without a pair, it is the slice of the first one."""
        pairs, (centre, normal) = self._list_pairs(lesion), self._locate_first_pair(lesion)
        field_mm = max(MIN_FIELD_MM, *(2 * pair.longest_mm for pair in pairs if pair))
        images = []
        for index, (pair, timepoint) in enumerate(zip(pairs, self.timepoints, strict=True)):
            own_centre, own_normal = _locate_pair(pair, timepoint) if pair else (centre, normal)
            if np.linalg.norm(own_centre - centre) < field_mm / 4:
                own_centre = centre + ((own_centre - centre) @ own_normal) * own_normal
            grid = self.renderers[0].create_grid(own_centre, own_normal, field_mm)
            ends = (pair.longest_lps, pair.perpendicular_lps) if pair else ()
            images.append(
                self._render_visit(index, lesion.kind, grid, [Line(end, DIAMETERS_KEY.colour) for end in ends])
            )
        return images

    def _render_visit(self, index: int, kind: LesionKind, grid: Grid, lines: Sequence[Line] = ()) -> Image.Image:
        """Render visit `index` on `grid`, which is in the baseline's coordinates."""
        timepoint = self.timepoints[index]
        sequence = select_sequence(kind.sequence_preference, timepoint.result.record.sequences)
        own_grid = grid.apply_transform(np.linalg.inv(timepoint.to_baseline))
        return self.renderers[index].render_slice(
            sequence, own_grid, caption=name_visit(timepoint).lower(), lines=lines
        )

    @staticmethod
    def _compose_rows(images: list[Image.Image], key_entries: list[KeyEntry], description: str) -> Iterator[Figure]:
        """Yield a figure for each row, so that a page can break between them."""
        for start in range(0, len(images), VISITS_PER_ROW):
            yield Figure(compose_figure(images[start : start + VISITS_PER_ROW], key_entries), description)


def _locate_pair(pair: Diameters, timepoint: Timepoint) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the normal of `pair` in the baseline's coordinates."""
    rotation, translation = timepoint.to_baseline[:3, :3], timepoint.to_baseline[:3, 3]
    return rotation @ pair.centre_lps + translation, rotation @ pair.normal_lps


def _split_table(table: TextTable) -> Iterator[Table]:
    """Yield `table` with at most `VISITS_PER_ROW` visits at a time, so that it fits a page."""
    header, rows = table
    for start in range(1, len(header), VISITS_PER_ROW):
        first, *others = (
            [row[0].replace("  ", "\N{NO-BREAK SPACE}" * 4), *row[start : start + VISITS_PER_ROW]]
            for row in (header, *rows)
        )
        yield Table(first, others)


def _describe_provenance(timepoint: Timepoint) -> str:
    result = timepoint.result
    provenance, sequences = result.record.provenance, (name.display_name for name in result.record.sequences)
    return (
        f"Visit {timepoint.number}: {', '.join(sequences)}; {provenance.options.method}, model "
        f"{provenance.model_version}; {'edited and' if result.edited else 'unedited,'} reviewed."
    )


def _format_remarks(remarks: list[str]) -> str:
    return f" ({', '.join(remarks)})" if remarks else ""
