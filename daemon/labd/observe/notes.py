"""Extra facts that the observation's text needs, beyond the fields of `Observation`."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from labd.core.observation import Event, EventKind
from labd.observe.course import Course
from labd.observe.robust import mean, rms
from labd.observe.series import Series


class Late(NamedTuple):
    """A change of level in the last readings."""

    at: float
    before: float
    after: float
    last: float


@dataclass
class Notes:
    unit: str
    span: float  # s
    counts: dict[EventKind, int] = field(default_factory=dict)  # of all events, listed or not
    lost: bool = False  # the last reading is invalid
    first: float | None = None  # the first reading, if it is a spike; likewise `last`
    last: float | None = None
    moved: bool = False
    clean: bool = False
    driven: tuple[float, int, str] | None = None  # a swing that marks explain: its height, their number and label
    low: float = 0.0  # this and the rest are of the signal without its spikes
    high: float = 0.0
    scatter: float = 0.0
    turns: list[Event] = field(default_factory=list)  # the peaks and dips that are far from its last level
    late: Late | None = None
    changed: bool = False  # in its last readings it has stopped, turned or set off
    flat_until: float | None = None  # when it began to move, if it was flat at first

    def take(self, series: Series, course: Course) -> None:
        self.low, self.high = float(series.y.min()), float(series.y.max())
        self.scatter = rms(series.y - mean(series.y))
        self.moved, self.clean = course.moved, course.clean
        if self.high - self.low > 10 * series.noise:
            self.flat_until = _flat_until(series, course.start, self.high - self.low) if course.moved else None


def _flat_until(series: Series, start: float, extent: float) -> float | None:
    """When the signal left its first level, if it stayed there far longer than it then took to move as far again."""
    away, near = np.abs(series.y - start), max(extent / 50, 5 * series.noise)
    left, gone = int((away > near).argmax()), int((away > 2 * near).argmax())
    return float(series.t[left - 1]) if left >= max(len(series) / 8, 5) and 0 <= gone - left < left / 3 else None
