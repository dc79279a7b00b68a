"""The geometry of a plot. Positions are in per cent of its frame, so that one drawing fits any width with no script."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from labd.core.text import zone

PATH_SCALE = 100  # units of an SVG path in one per cent of the frame
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)  # s
_DAY = 86400
COLOURS = 6  # as many as the style sheet has, and so the most lines in one plot


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    label: str = ""
    named: bool = False  # its ticks are choices

    @property
    def longest(self) -> int:
        """The characters of its longest tick."""
        return max((len(name) for _, name in self.ticks), default=0)

    def place(self, value: float) -> float:
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)


def _round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)


def number_axis(
    values: Iterable[float], label: str = "", *, whole: bool = False, margin: float = 0.07, max_ticks: int = 7
) -> Axis:
    """An axis with at most `max_ticks` ticks."""
    known = list(values) or [0.0]
    low, high = (min(max(end(known), -1e300), 1e300) for end in (min, max))
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-200):
        room = 1 if whole else abs(low) * 0.05 or 1
        low, high = low - room, high + room
    low, high = low - margin * (high - low), high + margin * (high - low)
    step = max(_round_step((high - low) / max_ticks), whole)
    ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, [(tick, f"{tick:.7g}") for tick in ticks], label)


def choice_axis(choices: Sequence[str], label: str) -> Axis:
    """An axis of categories, at positions 0, 1, 2 and so on. At most 16 are labelled."""
    return Axis(-0.5, len(choices) - 0.5, list(enumerate(choices))[:: len(choices) // 17 + 1], label, named=True)


def clock_axis(start: float, end: float) -> Axis:
    """A time axis in this computer's local time. The tick at midnight shows the date."""
    rough = (end - start) / 9
    step = next((each for each in _CLOCK_STEPS if each >= rough), None) or math.ceil(rough / _DAY) * _DAY
    first = datetime.fromtimestamp(start, UTC).astimezone().replace(tzinfo=None)
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
    ticks = []
    for n in range(math.ceil((first - midnight).total_seconds() / step), 2 * _DAY):
        local = midnight + n * timedelta(seconds=step)
        if local.timestamp() > end:
            break
        name = f"{local:%H:%M:%S}" if step < 60 else f"{local:%H:%M}"
        ticks.append((local.timestamp(), name if local.time() != midnight.time() else f"{local.day} {local:%b}"))
    return Axis(start, end, ticks, f"time ({' to '.join(dict.fromkeys((zone(start), zone(end))))})")


@dataclass(frozen=True)
class Mark:
    """A symbol, or with `width` a band or a bar. `kind` is its class in the style sheet."""

    kind: str
    x: float
    y: float
    title: str
    width: float = 0
    height: float = 0
    text: str = ""
    fill: str = ""


@dataclass(frozen=True)
class Line:
    name: str
    kind: str
    path: str


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    kind: str = ""
    unit: str = ""
    lines: list[Line] = field(default_factory=list)
    boxes: list[Mark] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    key: list[tuple[str, str]] = field(default_factory=list)  # a colour or a kind of mark, and what it stands for

    def line(self, name: str, kind: str, pieces: Iterable[Sequence[tuple[float, float]]]) -> None:
        """Add a line, with a gap between its pieces. A piece of one point shows as a dot."""
        path, left, top = "", self.x.low, self.y.high
        across, down = 100 * PATH_SCALE / (self.x.high - left), 100 * PATH_SCALE / (top - self.y.low)
        for piece in filter(None, pieces):
            points = (f"{(x - left) * across:.0f} {(top - y) * down:.0f}" for x, y in piece)
            path += "M" + " ".join(points) + ("h0" if len(piece) == 1 else "")
        self.lines.append(Line(name, kind, path))

    def mark(self, kind: str, x: float, y: float | None, title: str, fill: str = "") -> None:
        """Add a symbol. Without `y`, it sits on the upper edge."""
        self.marks.append(Mark(kind, self.x.place(x), 0 if y is None else self._down(y), title, fill=fill))

    def box(
        self, kind: str, xs: tuple[float, float], title: str, ys: tuple[float, float] | None = None, text: str = ""
    ) -> None:
        """Add a rectangle, widened if it would be too thin to see. Without `ys`, it takes the whole height."""
        left, right = map(self.x.place, xs)
        bottom, top = map(self._down, ys or (self.y.low, self.y.high))
        width = round(max(right - left, 0.25), 2)
        self.boxes.append(Mark(kind, left, top, title, width, round(bottom - top, 2), text if width > 3 else ""))

    def _down(self, y: float) -> float:
        return round(100 - self.y.place(y), 2)


def stepped(points: Sequence[tuple[float, float]], end: float) -> list[tuple[float, float]]:
    """Each value holds until the next one, and the last until `end`."""
    untils = [*(x for x, _ in points[1:]), end]
    return [corner for (x, y), until in zip(points, untils, strict=False) for corner in ((x, y), (until, y))]
