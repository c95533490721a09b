import io

import pytest
from PIL import Image
from pypdf import PdfReader

from GliomaSegLib.export import pdf_fonts
from GliomaSegLib.export.document import BulletList, Document, Figure, Heading, Paragraph, Table, write_document
from GliomaSegLib.export.pdf import render_pdf
from GliomaSegLib.utils.errors import InputError


def extract_pages(document):
    return [page.extract_text() for page in PdfReader(io.BytesIO(render_pdf(document))).pages]


def create_document(text):
    blocks = [Heading(text), Paragraph(text, "summary"), BulletList([text]), Table([text, "b"], [["c", text]])]
    return Document(text, blocks)


@pytest.mark.parametrize("text", ["Müller 5 mm²", "Łukasz Пётр", "山田 太郎", r"{nb} **a** (b\) <i>"])
def test_pdf_keeps_text_in_every_block(text):
    (page,) = extract_pages(create_document(text))
    assert page.replace(" ", "").count(text.replace(" ", "")) == 7  # with the title and the footer


def test_pdf_keeps_text_without_installed_fonts(monkeypatch):
    monkeypatch.setattr(pdf_fonts, "_iterate_font_files", list)
    assert "Пётр山田" in extract_pages(Document("Пётр山田", []))[0]


def test_damaged_font_is_skipped(monkeypatch, tmp_path):
    (tmp_path / "arial.ttf").write_bytes(b"damaged")
    pdf_fonts.write_placeholder_font({"я"}, tmp_path / "other.ttf")
    monkeypatch.setattr(pdf_fonts, "_iterate_font_files", tmp_path.iterdir)
    assert pdf_fonts.find_fonts({"я", "山"}) == ([tmp_path / "other.ttf"], {"山"})


def test_control_characters_and_surrogates():
    assert "a b?" in extract_pages(Document("a\0b\udcff", []))[0]


def test_heading_stays_with_its_figure():
    blocks = [Heading("Lesion"), Figure(Image.new("RGB", (1600, 620)), "image")] * 5
    pages = PdfReader(io.BytesIO(render_pdf(Document("Title", blocks)))).pages
    assert len(pages) == 2
    for page in pages:
        assert page.extract_text().count("Lesion") == page.get_contents().get_data().count(b" Do")


def test_html_escapes_every_block(tmp_path):
    write_document(create_document("<script>"), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("&lt;script&gt;") == 7
    assert "<script" not in page


@pytest.mark.parametrize("name", ["page.html", "page.PDF"])
def test_only_generated_file_is_replaced(tmp_path, name):
    path = tmp_path / name
    for title in ("First", "Second"):
        write_document(Document(title, []), path)
    assert path.read_bytes().startswith(b"%PDF") == name.endswith("PDF")
    path.write_bytes(b"user data")
    with pytest.raises(InputError, match="not written by GliomaSeg"):
        write_document(Document("Third", []), path)
