"""A sensor that repeats one value for far longer than its own noise allows.

A coarse sensor repeats itself too, but its noise is below its resolution. A setpoint has no noise at all.
"""

import math

import numpy as np

from labd.observe.robust import FALSE_ALARM, Floats, runs
from labd.observe.series import Series, find_noise

_SHORTEST = 8  # readings
_AROUND = 60  # readings on each side that show how the sensor behaves when it works
_MAX_RUNS = 500  # only the longest runs are examined


def find_stuck(series: Series) -> list[slice]:
    """The stretches in which the sensor was stuck, in order."""
    y = series.y
    same = y[1:] == y[:-1]
    if np.count_nonzero(same) < _SHORTEST - 1:
        return []
    starts, stops = runs(same)
    lengths = stops + 1 - starts
    # A sensor does not get stuck all the time: such a run is exceptional among the others.
    usual = float(np.median(lengths)) if len(lengths) >= 10 else 0
    long = (lengths >= max(_SHORTEST, 3 * usual)).nonzero()[0]
    longest = np.sort(long[np.argsort(-lengths[long], kind="stable")[:_MAX_RUNS]])
    flat = [slice(int(starts[run]), int(stops[run]) + 1) for run in longest]
    frozen = [part for part in flat if _is_frozen(series, part)]
    limits = _limits(y, y[starts[lengths > 2]]) if frozen else set()
    return [part for part in frozen if float(y[part.start]) not in limits]


def _limits(y: Floats, held: Floats) -> set[float]:
    """Values at which an output rests: zero, or an end of its range at which it starts or to which it returns."""
    ends = (float(y.min()), float(y.max()))
    return {0.0} | {end for end in ends if end in (100, y[0]) or np.count_nonzero(held == end) > 1}


def _is_frozen(series: Series, part: slice) -> bool:
    y, length = series.y, part.stop - part.start
    before, after = y[max(part.start - _AROUND, 0) : part.start], y[part.stop : part.stop + _AROUND]
    sides = [side for side in (before, after) if len(side) >= _SHORTEST]
    if not sides:
        return False
    moves = np.concatenate([side[1:] - side[:-1] for side in sides])
    changes = moves[moves != 0]
    repeats = (len(moves) - len(changes) + 1) / (len(moves) + 2)
    # Repeats come in clusters, so only every second one counts as evidence.
    if length / 2 * math.log(repeats) > math.log(FALSE_ALARM / len(y)):
        return False
    if np.count_nonzero(changes[1:] * changes[:-1] < 0) < max(3, len(changes) / 20):
        return False  # it never turns back, so it has no noise: a programmed ramp
    step = series.resolution
    if min(find_noise(side, step) for side in sides) > 0.7 * step:
        return True
    # A coarse sensor counts as stuck only if it then catches up in one jump.
    far = 8 * max(series.noise, step / 2)
    return len(sides) == 2 and abs(before[-1] - y[part.start]) < far < abs(after[0] - y[part.start])
