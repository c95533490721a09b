"""Writing a `Document` as HTML or PDF."""

from pathlib import Path

from ..utils.generated_files import write_generated_file
from .blocks import Block, BulletList, Document, Figure, Heading, Paragraph, Table

__all__ = ["Block", "BulletList", "Document", "Figure", "Heading", "Paragraph", "Table", "write_document"]


def write_document(document: Document, path: Path, *, overwrite: bool = False) -> None:
    """Write PDF if `path` ends in .pdf, or else HTML. Unless `overwrite` is set, replace only a generated file."""
    if path.suffix.lower() == ".pdf":
        from .pdf import render_pdf

        write_generated_file(path, render_pdf(document), overwrite=overwrite)
    else:
        from .pages import write_page

        write_page("document.html", path, overwrite=overwrite, document=document)
