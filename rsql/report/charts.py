"""The geometry of the pages' charts, which `templates/chart.html` draws as plain SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rsql._util.display import in_full
from rsql.encoding.attribute import Floats

BLUE, GREY = "#2b6cb0", "#a0aec0"
PALETTE = [BLUE, "#dd6b20", "#38a169", "#805ad5", "#d69e2e", "#d53f8c", "#319795", GREY]
# These are in pixels. A letter of a tick's label is about so wide.
WIDTH, HEIGHT, LETTER = 280, 140, 6.4

Ticks = Mapping[float, str]


class Scale(NamedTuple):
    low: float
    high: float
    ticks: Ticks
    title: str = ""

    @staticmethod
    def of(values: Any, title: str, written: Callable[[float], str] = in_full) -> "Scale":
        """It holds the values, and has round ticks."""
        low, high = float(np.min(values)), float(np.max(values))
        high = max(high, low + (1e-12 * abs(low) or 1) * (high == low))
        return Scale(low, high, round_ticks(low, high, written), title)

    def share(self, values: Any) -> Floats:
        """How far along it each value lies."""
        return np.asarray((np.asarray(values, float) - self.low) / (self.high - self.low)).clip(
            0, 1
        )


def round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)


def round_ticks(low: float, high: float, written: Callable[[float], str]) -> dict[float, str]:
    step = round_step((high - low) / 6)
    places = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    values = (round(k * step, -math.floor(math.log10(step))) + 0.0 for k in places)
    return {value: written(value) for value in values}


@dataclass(eq=False)
class Chart:
    """Its marks are in pixels, from the top left corner of the plot."""

    across: Scale
    up: Scale
    lines: list[tuple[str, str]] = field(default_factory=list)
    bands: list[tuple[str, str]] = field(default_factory=list)
    guides: list[str] = field(default_factory=list)
    dots: list[tuple[float, float]] = field(default_factory=list)
    # Beneath the plot, each bar has its left edge, its width, and its share of the tallest.
    bars: list[tuple[float, float, float]] = field(default_factory=list)
    size = WIDTH, HEIGHT

    def x(self, values: Any) -> Any:
        return (WIDTH * self.across.share(values)).round(1).tolist()

    def y(self, values: Any) -> Any:
        return (HEIGHT * (1 - self.up.share(values))).round(1).tolist()

    def points(self, x: Any, y: Any) -> str:
        return " ".join(f"{a},{b}" for a, b in zip(self.x(x), self.y(y), strict=True))

    def with_dots(self, x: Any, y: Any) -> "Chart":
        self.lines.append((self.points(x, y), BLUE))
        self.dots += zip(self.x(x), self.y(y), strict=True)
        return self

    @property
    def margin(self) -> float:
        """The room that is left of the plot."""
        return (
            8 + LETTER * max(map(len, self.up.ticks.values()), default=0) + 16 * bool(self.up.title)
        )

    @property
    def labels_across(self) -> list[tuple[float, str]]:
        """As many as there is room for, evenly spaced."""
        ticks = list(zip(self.x(list(self.across.ticks)), self.across.ticks.values(), strict=True))
        needed = LETTER * (2 + max((len(text) for _, text in ticks), default=0))
        gap = np.diff([x for x, _ in ticks]).min(initial=WIDTH)
        return ticks[:: math.ceil(needed / max(gap, 1))]


def _percent(share: float) -> str:
    return f"{in_full(float(f'{100 * share:.12g}'))}%"


def gain_curve(explained: Sequence[float], of_all: float | None) -> Chart:
    """What the first 0, 1, 2, … columns explain, under a line for all of them."""
    counts, heights = range(len(explained) + 1), [0, *explained]
    across = Scale(0, len(explained), {k: str(k) for k in counts}, "Columns used")
    chart = Chart(across, Scale.of([*heights, of_all or 0], "Explained", _percent))
    if of_all is not None:
        chart.guides.append(chart.points([0, len(explained)], [of_all, of_all]))
    return chart.with_dots(counts, heights)


def against_diagonal(x: Any, y: Any, titles: tuple[str, str], *, are_shares: bool) -> Chart:
    across, up = (Scale.of([x, y], each, _percent if are_shares else in_full) for each in titles)
    chart = Chart(across, up)
    chart.guides.append(chart.points(chart.up[:2], chart.up[:2]))
    return chart.with_dots(x, y)
