"""Where lines and ticks go in a chart. Places are percentages of the plot, from its top left."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Axis(NamedTuple):
    ticks: list[float]

    def place(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


class Chart(NamedTuple):
    x: Axis
    y: Axis
    lines: dict[str, list[tuple[float, float]]]


def axis(values: Sequence[float], finest: float) -> Axis:
    """Round ticks that enclose the values, no closer together than `finest`."""
    low, high = min(values, default=0), max(values, default=0)
    rough = max((high - low) / 6, finest)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:  # Downwards where possible, since no score is over 100.
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return Axis([round(number * step, 9) for number in range(first, last + 1)])


def chart(xs: Sequence[float], series: Mapping[str, Sequence[float]], x: Axis) -> Chart:
    """A value that is not finite, as the loss of a run that diverged, is left out."""
    y = axis([value for ys in series.values() for value in ys if math.isfinite(value)], 0.01)
    lines = {
        name: [
            (x.place(a), round(100 - y.place(b), 2))
            for a, b in zip(xs, ys, strict=True)
            if math.isfinite(b)
        ]
        for name, ys in series.items()
    }
    return Chart(x, y, lines)
