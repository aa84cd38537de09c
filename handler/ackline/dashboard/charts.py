"""The geometry of the overview's charts, in percent of the plot, so that they stretch to any width."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ackline.dashboard.watch import SAMPLE_EVERY, Sample
from ackline.model.duration import iso, moment
from ackline.model.limits import DAY, HOUR, MINUTE


class Span(NamedTuple):
    step: int
    bars: int
    label_every: int
    label: str


SPANS = {
    "1h": Span(2 * MINUTE, 30, 5, "%H:%M"),
    "24h": Span(HOUR, 24, 6, "%H:%M"),
    "7d": Span(6 * HOUR, 28, 4, "%a"),
    "30d": Span(DAY, 30, 7, "%b %d"),
}


class Tick(NamedTuple):
    at: float
    label: str


class Segment(NamedTuple):
    series: int  # the cause's rank, or one past the last for all the others
    top: float
    height: float


class Bar(NamedTuple):
    left: float
    width: float
    total: int
    start: str
    since: str
    until: str
    segments: list[Segment]


class Line(NamedTuple):
    name: str
    points: str
    last: float


class Chart(NamedTuple):
    across: list[Tick]
    up: list[Tick]
    bars: Sequence[Bar] = ()
    lines: Sequence[Line] = ()


def deaths(found: Sequence[tuple[float, str]], causes: Sequence[str], span: Span, now: float) -> Chart:
    """Bars stacked by `causes`."""
    first = math.floor(now / span.step) - span.bars + 1
    ranks = {cause: rank for rank, cause in enumerate(causes)}
    counts: list[Counter[int]] = [Counter() for _ in range(span.bars)]
    for at, cause in found:
        if (number := math.floor(at / span.step) - first) >= 0:
            counts[min(number, span.bars - 1)][ranks.get(cause, len(causes))] += 1
    most, width = _ceiling(max(count.total() for count in counts)), 100 / span.bars
    bars, across = [], []
    for number, count in enumerate(counts):
        start = (first + number) * span.step
        if (first + number) % span.label_every == 0:
            across.append(Tick((number + 0.5) * width, format(moment(start), span.label)))
        if count:
            when = f"{moment(start):%b %d, %H:%M} UTC", iso(start), iso(start + span.step - 0.001)
            bars.append(Bar((number + 0.14) * width, 0.72 * width, count.total(), *when, _stacked(count, most)))
    return Chart(across, _scale(most), bars=bars)


def _stacked(count: Counter[int], most: int) -> list[Segment]:
    segments, top = [], 100.0
    each = max(100 / most, 1.5 / count.total())  # one death beside thousands must still show
    for series in sorted(count):
        top -= count[series] * each
        segments.append(Segment(series, top, count[series] * each))
    return segments


def depths(samples: Sequence[Sample], lanes: Sequence[str]) -> Chart:
    """A line for each lane. The last sample is the present."""
    end = samples[-1].at
    length = max(end - samples[0].at, 6 * SAMPLE_EVERY)
    most = _ceiling(max((sample.depths.get(lane, 0) for sample in samples for lane in lanes), default=0))
    lines = []
    for lane in lanes:
        points = [(100 - 100 * (end - s.at) / length, 100 - 100 * s.depths.get(lane, 0) / most) for s in samples]
        lines.append(Line(lane, " ".join(f"{x:.2f},{y:.2f}" for x, y in points), points[-1][1]))
    label = "%H:%M" if length > 10 * MINUTE else "%H:%M:%S"
    across = [Tick(at, format(moment(end - length * (100 - at) / 100), label)) for at in (10, 50, 90)]
    return Chart(across, _scale(most), lines=lines)


def _ceiling(value: int) -> int:
    """A round number, at least `value`, with a whole half."""
    unit = 10 ** (len(str(value)) - 1)
    return int(next(top for top in (2 * unit, 4 * unit, 6 * unit, 8 * unit, 10 * unit) if top >= value))


def _scale(most: int) -> list[Tick]:
    return [Tick(100 - 100 * value / most, _short(value)) for value in (0, most // 2, most)]


def _short(value: int) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else str(value)
