"""Slices of a result in radiological orientation, with the mask's outlines, a scale bar and orientation markers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..analysis.diameters import create_display_grid
from ..core.labels import LABEL_SCHEMA, Label, Region
from ..core.result import Result
from ..core.sequences import SequenceName
from ..imaging.bounding_box import find_bounding_box
from ..imaging.grid import Grid
from ..imaging.head_frame import compute_head_frame
from ..imaging.morphology import dilate_mask
from ..imaging.resampling import resample_volume
from ..imaging.volume import Volume

PANEL_PIXELS = 400
FONT_PIXELS = 19
KEY_ROW_PIXELS = 30
THICK_OUTLINE_PIXEL_MM = 0.35
"""With larger pixels, the inner outlines are one pixel wide, so that they do not hide a thin enhancing rim."""
ORIENTATION_MARKERS = (("R", "L"), ("R", "L"), ("A", "P"))
"""The anatomical directions at the left and right edges of an axial, a coronal and a sagittal image."""
SCALE_BAR_LENGTHS_MM = (50, 20, 10, 5, 1)
OUTLINED_REGIONS = {Label.ED: Region.WT, Label.NCR: Region.TC, Label.ET: Region.ET}
"""Each nested region takes the colour of the label that it adds to the next inner region."""

type Colour = tuple[int, ...]


@dataclass(frozen=True)
class KeyEntry:
    name: str
    colour: Colour


@dataclass(frozen=True)
class Line:
    points_lps: Sequence[Sequence[float]] | np.ndarray
    colour: Colour


class SliceRenderer:
    """Renders slices of one result. Directions are the head's own, whatever the scan's header says."""

    def __init__(self, result: Result) -> None:
        self.result = result
        brain = result.layers["brain"]
        self.frame = compute_head_frame(brain)
        self.head_size_mm = 1.12 * float(np.max(np.array(brain.grid.shape) * brain.grid.spacing))
        labels = result.labels.crop(find_bounding_box(result.labels.array, margin=1) or (slice(0, 1),) * 3)
        self._outlines: dict[KeyEntry, Volume] = {}
        for segment in sorted(result.segments, key=lambda segment: segment.label != Label.ED):
            region = OUTLINED_REGIONS.get(segment.label)
            mask = LABEL_SCHEMA.compute_mask(labels.array, region) if region else labels.array == segment.label.value
            colour = tuple(round(255 * channel) for channel in segment.colour)
            if mask.any():
                self._outlines[KeyEntry(region.display_name if region else segment.name, colour)] = Volume(
                    mask, labels.grid
                )
        self._windows: dict[str, tuple[float, float]] = {}

    @property
    def key_entries(self) -> list[KeyEntry]:
        return list(self._outlines)

    def create_grid(self, centre_lps: np.ndarray, normal_lps: np.ndarray, size_mm: float) -> Grid:
        """Return the square grid of a slice around `centre_lps`, oriented like the head's nearest plane."""
        from_head = np.eye(4)
        from_head[:3, :3], from_head[:3, 3] = self.frame.axes[:, ::-1], centre_lps
        spacing_mm = size_mm / PANEL_PIXELS * (1 + 1e-9)  # rounding must not add a pixel
        grid = create_display_grid(np.zeros(3), normal_lps @ from_head[:3, :3], size_mm, spacing_mm)
        return grid.apply_transform(from_head)

    def create_head_grid(self, point_lps: np.ndarray, axis: int) -> Grid:
        """Return the grid of the whole axial (0), coronal (1) or sagittal (2) slice through `point_lps`."""
        normal, centre = self.frame.axes[:, axis], self.result.layers["brain"].grid.get_corners().mean(axis=0)
        return self.create_grid(centre + ((point_lps - centre) @ normal) * normal, normal, self.head_size_mm)

    def render_slice(self, sequence: str, grid: Grid, *, caption: str = "", lines: Sequence[Line] = ()) -> Image.Image:
        """Return `sequence` on the one-slice `grid`. `caption` follows the sequence's name, and must be ASCII."""
        low, high = self._get_window(sequence)
        levels = (resample_volume(self.result.layers[sequence], grid)[0].astype(np.float32) - low) / (high - low)
        pixels = np.repeat((255 * levels.clip(0, 1)).astype(np.uint8)[..., None], 3, axis=2)
        for index, (entry, volume) in enumerate(self._outlines.items()):
            mask = resample_volume(volume, grid)[0] >= 0.5
            outline_width = 2 if index == 0 or grid.spacing[2] < THICK_OUTLINE_PIXEL_MM else 1
            pixels[mask & dilate_mask(~mask, outline_width)] = entry.colour
        image = Image.fromarray(pixels)
        draw = ImageDraw.Draw(image)
        for line in lines:
            positions = grid.lps_to_index(np.array(line.points_lps))[:, :0:-1]
            draw.line(positions.ravel().tolist(), line.colour, width=2)
        width, height = image.size
        left, right = ORIENTATION_MARKERS[int(np.abs(grid.affine[:3, 0] @ self.frame.axes).argmax())]
        _draw_text(draw, (6, 5), f"{SequenceName(sequence).display_name} {caption}", "la")
        _draw_text(draw, (6, height / 2), left, "lm")
        _draw_text(draw, (width - 6, height / 2), right, "rm")
        pixel_mm = grid.spacing[2]
        length_mm = next((length for length in SCALE_BAR_LENGTHS_MM if length / pixel_mm < 0.3 * width), 1)
        bar_start = width - 10 - round(length_mm / pixel_mm)
        draw.rectangle((bar_start - 1, height - 13, width - 10, height - 8), "white", outline="black")
        _draw_text(draw, (width - 10, height - 16), f"{length_mm} mm", "rd")
        return image

    def _get_window(self, sequence: str) -> tuple[float, float]:
        if sequence not in self._windows:
            sample = self.result.layers[sequence].array[::3, ::3, ::3]
            low, high = np.percentile(sample[sample != 0], (0.5, 99.9)) if sample.any() else (0, 1)
            span = max(high - low, 1)
            self._windows[sequence] = (max(0, low - 0.1 * span), low + span)
        return self._windows[sequence]


def compose_figure(
    images: Sequence[Image.Image], key_entries: Sequence[KeyEntry], column_count: int = 4
) -> Image.Image:
    """Return the equally sized `images` in rows of `column_count`, above their key."""
    (panel_width, panel_height), column_count = images[0].size, min(column_count, len(images))
    width, panels_height = column_count * panel_width, -(-len(images) // column_count) * panel_height
    x, y, positions = 10, panels_height + KEY_ROW_PIXELS // 2, []
    for entry in key_entries:
        entry_width = 32 + round(_load_font().getlength(entry.name))
        if x + entry_width > width:
            x, y = 10, y + KEY_ROW_PIXELS
        positions.append((x, y))
        x += entry_width + 24
    figure = Image.new("RGB", (width, y + KEY_ROW_PIXELS // 2 if key_entries else panels_height))
    for index, image in enumerate(images):
        figure.paste(image, (index % column_count * panel_width, index // column_count * panel_height))
    draw = ImageDraw.Draw(figure)
    for x in range(panel_width, width, panel_width):
        draw.line((x, 0, x, panels_height), (90, 90, 90), width=2)
    for entry, (x, y) in zip(key_entries, positions, strict=True):
        draw.line((x, y, x + 24, y), entry.colour, width=4)
        _draw_text(draw, (x + 32, y), entry.name, "lm")
    return figure


def _draw_text(draw: ImageDraw.ImageDraw, position: tuple[float, float], text: str, anchor: str) -> None:
    draw.text(position, text, "white", _load_font(), anchor, stroke_width=2, stroke_fill="black")


@cache
def _load_font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(FONT_PIXELS)
