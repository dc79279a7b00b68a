"""The time axis: gaps in the record, and a clock that jumped."""

import math
from dataclasses import dataclass

import numpy as np

from labd.observe.findings import Findings
from labd.observe.robust import Floats, Indices, excerpt

_TICK = 1e-9  # s; times closer than this are the same
_MAX_TIME = 1e15  # s; a larger timestamp is invalid


@dataclass(frozen=True)
class Timeline:
    stamps: Floats  # s from the first reading, as the clock had it
    t: Floats  # the same, but always increasing: the axis that the detectors work on
    origin: float
    interval: float  # the usual time between readings

    @classmethod
    def of(cls, times: Floats) -> "Timeline":
        if not (times.min() > -_MAX_TIME and times.max() < _MAX_TIME):
            known = (np.abs(times) < _MAX_TIME).nonzero()[0]
            times = np.interp(np.arange(len(times)), known, times[known]) if len(known) else np.zeros(len(times))
        stamps = times - times[0] if times[0] else times
        steps = stamps[1:] - stamps[:-1]
        forward = np.sort(excerpt(steps[steps > _TICK]))
        interval = float(forward[(len(forward) - 1) // 2]) if len(forward) else 1.0
        if not len(steps) or steps.min() > _TICK:
            return cls(stamps, stamps, float(times[0]), interval)
        # After the clock jumps back, continue at the usual interval. After a small slip, hold until it catches up.
        lost = np.where(steps < -2 * interval, interval - steps, 0.0)
        t = stamps.copy()
        t[1:] += lost.cumsum(out=lost)
        np.maximum.accumulate(t, out=t)
        t += np.arange(len(t)) * (interval * 1e-3 / len(t))
        return cls(stamps, t, float(times[0]), interval)

    def stamp(self, t: float) -> float:
        """Convert a time on the detectors' axis back to the clock's own."""
        if self.t is self.stamps:
            return t
        return float(self.stamps[min(int(self.t.searchsorted(t)), len(self.t) - 1)])


def find_gaps(timeline: Timeline) -> Findings:
    """Pauses far longer than the intervals around them, and jumps back. A jump forward looks like any pause."""
    steps = timeline.stamps[1:] - timeline.stamps[:-1]
    odd = ((steps > 2.5 * timeline.interval) | (steps < -0.5 * timeline.interval)).nonzero()[0]
    if len(odd):
        usual = excerpt(steps)
        jitter = (
            float(np.quantile(usual[usual > 0], 0.75, method="lower")) - timeline.interval if usual.max() > 0 else 0
        )
        # Readings that come at random intervals have a long tail of them, the longer the more there are.
        limit = timeline.interval + jitter * (4 + 2 * math.log(len(steps)))
        around = np.maximum(_interval_beside(steps, odd, -1), _interval_beside(steps, odd, 1))
        odd = odd[(steps[odd] < 0) | (steps[odd] > np.maximum(limit, 2.5 * around))]
    return Findings.of("gap", np.abs(steps[odd]), at=timeline.t[odd], duration=steps[odd])


def _interval_beside(steps: Floats, index: Indices, side: int) -> Floats:
    """The interval on one side of each pause, so that a change of logging rate is not a thousand gaps."""
    near = index[:, None] + side * np.arange(1, 4)
    return np.asarray(np.median(np.where((near >= 0) & (near < len(steps)), steps.take(near, mode="clip"), 0), axis=1))
