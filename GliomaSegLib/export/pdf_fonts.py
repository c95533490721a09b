"""Fonts for text that a PDF's standard fonts lack, such as a name in another script. GliomaSeg ships no font."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib import TTFont, TTLibError

PREFERRED_FONTS = ("arial", "dejavusans", "notosans-regular", "arial unicode", "segoeui", "msyh", "yugothr", "malgun")
"""File names without the extension. These are tried first, then regular sans-serif fonts, then all others."""
_STYLE_WORDS = ("bold", "italic", "oblique", "light", "thin", "black", "condensed", "mono", "serif")
_RESTRICTED_EMBEDDING = 0x0002


def find_fonts(characters: set[str]) -> tuple[list[Path], set[str]]:
    """Return installed font files that together cover `characters`, and the characters that none covers."""
    paths, missing = [], set(characters)
    for path in sorted(_iterate_font_files(), key=_rank_font_file):
        if not missing:
            break
        if covered := missing & _read_characters(path):
            paths.append(path)
            missing -= covered
    return paths, missing


def write_placeholder_font(characters: set[str], path: Path) -> None:
    """Write a font that shows each of `characters` as a box, so that they can still be searched and copied."""
    pen = TTGlyphPen(None)
    for first, *others in (((80, 0), (80, 700), (620, 700), (620, 0)), ((130, 50), (570, 50), (570, 650), (130, 650))):
        pen.moveTo(first)
        for point in others:
            pen.lineTo(point)
        pen.closePath()
    character_map = {ord(character): f"u{ord(character):05X}" for character in sorted(characters)}
    names = [".notdef", *character_map.values()]
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap(character_map)
    builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (700, 80)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Placeholder", "styleName": "Regular", "fullName": "Placeholder"})
    builder.setupOS2(fsType=0)
    builder.setupPost()
    builder.save(path)


def _iterate_font_files() -> Iterator[Path]:
    directories = {
        "win32": (r"%WINDIR%\Fonts", r"%LOCALAPPDATA%\Microsoft\Windows\Fonts"),
        "darwin": ("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    }.get(sys.platform, ("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"))
    for directory in directories:
        paths = Path(os.path.expandvars(directory)).expanduser().rglob("*")
        yield from (path for path in paths if path.suffix.lower() in (".ttf", ".otf", ".ttc"))


def _rank_font_file(path: Path) -> tuple[int, int, bool, str]:
    name = path.stem.lower()
    preference = (*PREFERRED_FONTS, name).index(name)
    return preference, sum(word in name for word in _STYLE_WORDS), "sans" not in name, name


def _read_characters(path: Path) -> set[str]:
    """Return no characters for a font that is unreadable, has no outlines, or whose licence forbids embedding."""
    try:
        with path.open("rb") as file:
            font = TTFont(file, fontNumber=0, lazy=True)
            has_outlines = ("glyf" in font or "CFF " in font) and "sbix" not in font
            if not has_outlines or font["OS/2"].fsType & _RESTRICTED_EMBEDDING or "lastresort" in path.stem.lower():
                return set()
            return set(map(chr, font.getBestCmap() or ()))
    except (OSError, KeyError, TTLibError):
        return set()
