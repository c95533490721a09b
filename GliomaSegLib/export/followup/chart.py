"""The chart of the sum of products and of the volumes over the visits."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...analysis.followup.tables import REPORTED_REGIONS
from ...analysis.followup.timeline import SUM_OF_PRODUCTS, FollowUp, Timepoint
from ...core.labels import Region

SCALE = 2
"""The chart is drawn this many times larger and then reduced, since Pillow does not antialias lines."""
PANEL_WIDTH, PANEL_HEIGHT = 800, 430
LEFT, RIGHT, TOP, BOTTOM = 85, 45, 85, 65
TEXT_COLOUR, GRID_COLOUR, NADIR_COLOUR, BASELINE_COLOUR = "#1b1f24", "#d5d9de", "#b3400c", "#0f62b0"
REGION_COLOURS = {Region.ET: "#b8860b", Region.TC: "#c03030", Region.WT: "#2a8547"}
MIN_LABEL_GAP = 42


@dataclass(frozen=True)
class _Series:
    name: str
    colour: str
    values: list[float | None]
    sources: list[int | None] | None = None
    """The index of the visit from which a line leads to each value. None draws each value as a threshold's tick."""


def render_chart(followup: FollowUp) -> Image.Image:
    """Return the sum of products with its thresholds beside the volumes. Only comparable visits are joined."""
    timepoints = followup.timepoints
    sums = [timepoint.changes[SUM_OF_PRODUCTS] for timepoint in timepoints]
    baseline = sums[0].value or 0
    product_series = [
        _create_series(timepoints, SUM_OF_PRODUCTS, "Sum", TEXT_COLOUR),
        _Series("Nadir +25%", NADIR_COLOUR, [1.25 * change.nadir if change.nadir else None for change in sums]),
        _Series(
            "Baseline -50%",
            BASELINE_COLOUR,
            [None if change.from_baseline_percent is None else baseline / 2 for change in sums],
        ),
    ]
    if len(followup.kinds) > 1:  # the thresholds apply to each kind on its own
        product_series = [
            _create_series(timepoints, f"{kind}_products", kind.capitalize(), REGION_COLOURS[kind.region])
            for kind in followup.kinds
        ]
    volume_series = [
        _create_series(timepoints, region, region.display_name, REGION_COLOURS[region]) for region in REPORTED_REGIONS
    ]
    chart = Image.new("RGB", (2 * PANEL_WIDTH, PANEL_HEIGHT), "white")
    chart.paste(_Panel(timepoints).render("Sum of products, square mm", product_series), (0, 0))
    chart.paste(_Panel(timepoints).render("Volume, mL", volume_series), (PANEL_WIDTH, 0))
    return chart


def _create_series(timepoints: list[Timepoint], quantity: str, name: str, colour: str) -> _Series:
    changes = [timepoint.changes[quantity] for timepoint in timepoints]
    sources = [change.previous_visit - 1 if change.previous_visit else None for change in changes]
    return _Series(name, colour, [change.value for change in changes], sources)


class _Panel:
    def __init__(self, timepoints: list[Timepoint]) -> None:
        self.image = Image.new("RGB", (SCALE * PANEL_WIDTH, SCALE * PANEL_HEIGHT), "white")
        self.draw, self.font = ImageDraw.Draw(self.image), ImageFont.load_default(19 * SCALE)
        days = [timepoint.day for timepoint in timepoints if timepoint.day is not None]
        self.is_dated = len(days) == len(timepoints) and days[-1] > 0
        self.times = days if self.is_dated else [timepoint.number for timepoint in timepoints]
        self.positions = np.interp(self.times, (self.times[0], self.times[-1]), (LEFT + 30, PANEL_WIDTH - RIGHT - 30))

    def render(self, title: str, series_list: list[_Series]) -> Image.Image:
        series_list = [series for series in series_list if any(value is not None for value in series.values)]
        maximum = max((value or 0 for series in series_list for value in series.values), default=0) or 1
        magnitude = 10 ** math.floor(math.log10(maximum / 5))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if 5 * factor * magnitude >= maximum)
        self.limit = step * math.ceil(maximum / step)
        self._draw_axes(title, step)
        key_x = LEFT
        for series in series_list:
            self._draw_series(series)
            self._draw_line([(key_x, 54), (key_x + 22, 54)], series.colour, 3)
            self._draw_text(key_x + 28, 54, series.name, "lm")
            key_x += 52 + int(self.font.getlength(series.name) / SCALE)
        return self.image.reduce(SCALE)

    def _draw_axes(self, title: str, step: float) -> None:
        self._draw_text(LEFT, 20, title, "lm")
        for value in np.arange(0, self.limit + step / 2, step):
            self._draw_line([(LEFT, self._to_y(value)), (PANEL_WIDTH - RIGHT, self._to_y(value))], GRID_COLOUR, 1)
            self._draw_text(LEFT - 8, self._to_y(value), f"{value:g}", "rm")
        axis_y, last_label_x = PANEL_HEIGHT - BOTTOM, -math.inf
        for time, x in zip(self.times, self.positions, strict=True):
            self._draw_line([(x, axis_y), (x, axis_y + 6)], TEXT_COLOUR, 1)
            if x - last_label_x >= MIN_LABEL_GAP:
                self._draw_text(x, axis_y + 20, str(time), "mm")
                last_label_x = x
        self._draw_text((LEFT + PANEL_WIDTH - RIGHT) / 2, axis_y + 46, "Day" if self.is_dated else "Visit", "mm")

    def _draw_series(self, series: _Series) -> None:
        points = {
            index: (x, self._to_y(value))
            for index, (x, value) in enumerate(zip(self.positions, series.values, strict=True))
            if value is not None
        }
        for index, (x, y) in points.items():
            if series.sources is None:
                self._draw_line([(x - 22, y), (x + 22, y)], series.colour, 3)
                continue
            if (source := series.sources[index]) is not None:
                self._draw_line([points[source], (x, y)], series.colour, 3)
            fill = series.colour if source is not None or not index else "white"
            self.draw.circle((SCALE * x, SCALE * y), 6 * SCALE, fill, series.colour, 2 * SCALE)

    def _to_y(self, value: float) -> float:
        return PANEL_HEIGHT - BOTTOM - value / self.limit * (PANEL_HEIGHT - BOTTOM - TOP)

    def _draw_line(self, points: list[tuple[float, float]], colour: str, width: int) -> None:
        self.draw.line([(SCALE * x, SCALE * y) for x, y in points], colour, SCALE * width)

    def _draw_text(self, x: float, y: float, text: str, anchor: str) -> None:
        self.draw.text((SCALE * x, SCALE * y), text, TEXT_COLOUR, self.font, anchor)
