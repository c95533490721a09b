"""Rendering a `Document` as an A4 PDF, in which all text stays text."""

import io
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fpdf import FPDF, FontFace

from ..core.display_text import INTENDED_USE
from .blocks import Block, BulletList, Document, Figure, Heading, Paragraph, Table

STANDARD_ENCODING = "windows-1252"
"""The characters of Helvetica, which every PDF viewer has."""
MARGIN_MM = 14
LINE_MM = 4.6
TEXT_COLOUR, QUIET_COLOUR, ALERT_COLOUR = (27, 31, 36), (86, 94, 104), (163, 21, 21)
RULE_COLOUR, SUMMARY_COLOUR = (213, 217, 222), (240, 243, 247)
PARAGRAPH_STYLES = {
    "normal": (9.5, False, TEXT_COLOUR),
    "summary": (10, False, TEXT_COLOUR),
    "strong": (9.5, True, TEXT_COLOUR),
    "quiet": (8, False, QUIET_COLOUR),
    "alert": (9.5, True, ALERT_COLOUR),
}
"""The size in points, whether it is bold, and the colour."""
MAX_FOOTER_TITLE_LENGTH = 60


def render_pdf(document: Document) -> bytes:
    with TemporaryDirectory() as font_directory:
        pdf = _PdfWriter(document.title)
        texts = [text for text in map(_clean_text, _iterate_texts(document)) if not _is_standard_text(text)]
        if texts:
            pdf.add_unicode_fonts(set("".join(texts)), Path(font_directory))
        pdf.add_page()
        pdf.write_text(document.title, 16, is_bold=True)
        for block, next_block in zip(document.blocks, [*document.blocks[1:], None], strict=False):
            pdf.write_block(block, next_block)
        return bytes(pdf.output())


class _PdfWriter(FPDF):
    def __init__(self, title: str) -> None:
        super().__init__(format="A4")
        self.core_fonts_encoding = STANDARD_ENCODING
        self.alias_nb_pages("")  # else "{nb}" in a user's text would be replaced by the page count
        self.set_margins(MARGIN_MM, MARGIN_MM)
        self.set_auto_page_break(True, MARGIN_MM + 4)
        self.set_title(_clean_text(title))
        self.set_creator("GliomaSeg")
        self.set_lang("en")
        self.set_draw_color(RULE_COLOUR)
        self.footer_title = _clean_text(title)[:MAX_FOOTER_TITLE_LENGTH]

    def add_unicode_fonts(self, characters: set[str], directory: Path) -> None:
        from .pdf_fonts import find_fonts, write_placeholder_font

        paths, missing_characters = find_fonts(characters)
        if missing_characters:
            paths.append(directory / "placeholder.ttf")
            write_placeholder_font(missing_characters, paths[-1])
        families = [f"unicode{index}" for index in range(len(paths))]
        for family, path in zip(families, paths, strict=True):
            self.add_font(family, fname=path)
        self.set_fallback_fonts(families[1:], exact_match=False)

    def footer(self) -> None:
        """Name the document on each page, since printed pages get separated."""
        self.set_y(-MARGIN_MM)
        for text in (self.footer_title, f"Page {self.page_no()}. {INTENDED_USE}"):
            self._select_font(text, 7, False, QUIET_COLOUR)
            self.cell(0, 3, text, new_x="LMARGIN", new_y="NEXT")

    def write_block(self, block: Block, next_block: Block | None) -> None:
        match block:
            case Heading(text):
                following_mm = self._get_figure_height(next_block) if isinstance(next_block, Figure) else 4 * LINE_MM
                if self.will_page_break(following_mm + 3 * LINE_MM):
                    self.add_page()
                self.ln(2.5)
                self.write_text(text, 11.5, is_bold=True)
            case Paragraph(text, style):
                self.write_text(text, *PARAGRAPH_STYLES[style], is_boxed=style == "summary")
            case BulletList(items):
                for item in items:
                    self.write_text(f"\N{BULLET} {item}", 9.5)
            case Table():
                self._write_table(block)
            case Figure():
                self.image(io.BytesIO(block.jpeg), w=self.epw * block.width_fraction, alt_text=block.description)
                self.ln(1.5)

    def write_text(
        self,
        text: str,
        size: float,
        is_bold: bool = False,
        colour: tuple[int, int, int] = TEXT_COLOUR,
        *,
        is_boxed: bool = False,
    ) -> None:
        text = _clean_text(text)
        self._select_font(text, size, is_bold, colour)
        self.set_fill_color(SUMMARY_COLOUR)
        self.multi_cell(0, size * 0.47, text, align="L", fill=is_boxed, padding=2 * is_boxed, new_x="LMARGIN")
        self.ln(1)

    def _write_table(self, table: Table) -> None:
        rows = [[_clean_text(cell) for cell in row] for row in (table.header, *table.rows)]
        self._select_font("".join(cell for row in rows for cell in row), 8.5, False, TEXT_COLOUR)
        headings_style = FontFace(emphasis="BOLD" if self.font_family == "helvetica" else None)
        # Each column gets the width of its longest word, and the rest is shared by the columns that wrap.
        min_widths, max_widths = (
            np.array([max(map(self.get_string_width, split(column))) * 1.1 + 3 for column in zip(*rows, strict=True)])
            for split in (lambda cells: " ".join(cells).split(" "), list)
        )
        spare_fraction = (self.epw - min_widths.sum()) / max((max_widths - min_widths).sum(), 1e-3)
        widths = min_widths + np.clip(spare_fraction, 0, 1) * (max_widths - min_widths)
        self.set_fill_color(255)
        with self.table(
            rows,
            col_widths=(widths / widths.sum()).tolist(),
            width=self.epw,
            borders_layout="HORIZONTAL_LINES",
            headings_style=headings_style,
            line_height=4,
            padding=(0.6, 1),
            text_align="LEFT",
            v_align="TOP",
        ):
            pass
        self.ln(2)

    def _select_font(self, text: str, size: float, is_bold: bool, colour: tuple[int, int, int]) -> None:
        is_standard = _is_standard_text(text)
        self.set_font("helvetica" if is_standard else "unicode0", "B" if is_bold and is_standard else "", size)
        self.set_text_shaping(not is_standard)
        self.set_text_color(colour)

    def _get_figure_height(self, figure: Figure) -> float:
        return self.epw * figure.width_fraction * figure.image.height / figure.image.width


def _iterate_texts(document: Document) -> Iterator[str]:
    """Yield each text that is set in one font."""
    yield document.title
    for block in document.blocks:
        match block:
            case Heading(text) | Paragraph(text):
                yield text
            case BulletList(items):
                yield from (f"\N{BULLET} {item}" for item in items)
            case Table(header, rows):
                yield "".join(cell for row in (header, *rows) for cell in row)


def _clean_text(text: str) -> str:
    """Compose accents, and replace control characters by spaces and unpaired surrogates by question marks."""
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    return "".join(" " if unicodedata.category(character) == "Cc" else character for character in text)


def _is_standard_text(text: str) -> bool:
    return text.encode(STANDARD_ENCODING, errors="replace").decode(STANDARD_ENCODING) == text
