"""The content of a document, independent of its file format. All text is plain text."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from PIL.Image import Image

FULL_WIDTH_PIXELS = 1600
"""A figure of at least this width fills the page's width, and a narrower one is shown at the same scale."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Literal["normal", "strong", "quiet", "alert", "summary"] = "normal"


@dataclass(frozen=True)
class BulletList:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Figure:
    image: Image
    description: str
    """The alternative text."""

    @property
    def width_fraction(self) -> float:
        return min(1.0, self.image.width / FULL_WIDTH_PIXELS)

    @cached_property
    def jpeg(self) -> bytes:
        buffer = io.BytesIO()
        self.image.convert("RGB").save(buffer, "jpeg", quality=88, subsampling=0)
        return buffer.getvalue()


type Block = Heading | Paragraph | BulletList | Table | Figure


@dataclass(frozen=True)
class Document:
    title: str
    blocks: Sequence[Block]
