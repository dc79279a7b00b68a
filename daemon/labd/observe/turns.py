"""The signal's outline: its large peaks and dips, whatever made them. What no other event explains is found here."""

import math
from itertools import pairwise

import numpy as np

from labd.core.observation import Event
from labd.observe.robust import Floats, median, running_mean
from labd.observe.series import Series, find_noise

LARGE = 1 / 6  # of the range
_MAX_POINTS = 4096
_LAG = 3  # readings
_MOST_HIDDEN = 1.6  # times the noise between neighbours; what is beyond that is signal
_MIN_CYCLES = 4  # of an uneven pace, which takes more of them to show than an even one


def zigzag(y: Floats, least: float) -> list[int]:
    """The extremes that the signal reaches, and leaves again, by more than `least`. Peaks and dips alternate."""
    inner = np.flatnonzero((y[1:-1] - y[:-2]) * (y[2:] - y[1:-1]) <= 0) + 1
    found, way, top, bottom, values = [], 0, 0, 0, y.tolist()
    for index in [*inner.tolist(), len(y) - 1]:
        top = index if values[index] > values[top] else top
        bottom = index if values[index] < values[bottom] else bottom
        if way >= 0 and values[top] - values[index] > least:
            found += [top] if way else []
            way, bottom = -1, index
        elif way <= 0 and values[index] - values[bottom] > least:
            found += [bottom] if way else []
            way, top = 1, index
    return found


def _outline(series: Series, share: float) -> tuple[Series, float]:
    """Averaged just enough to show a move of this share of the range, and the least move that is no noise."""
    extent = float(np.ptp(series.y))
    wanted = min((8 * series.noise / (share * extent)) ** 2, len(series) / 60)
    coarse = series.coarser(max(int(wanted), 1))
    if len(coarse) > _MAX_POINTS:  # each block's extremes, since a mean would flatten a narrow peak
        size = math.ceil(2 * len(coarse) / _MAX_POINTS)
        blocks = coarse.y[: len(coarse) // size * size].reshape(-1, size)
        index = np.arange(len(blocks)) * size + np.array([blocks.argmin(axis=1), blocks.argmax(axis=1)])
        kept = np.unique(np.concatenate([[0, len(coarse) - 1], *index]))
        return Series(coarse.t[kept], coarse.y[kept], coarse.noise, coarse.resolution), max(
            share * extent, _reach_of_noise(coarse)
        )
    return coarse, max(share * extent, _reach_of_noise(coarse), 2.5 * series.resolution)


def _reach_of_noise(series: Series) -> float:
    """From the lowest to the highest of so many readings of noise, with a margin."""
    noise = series.noise
    if len(series) >= 36:  # what is far noisier than an earlier or later stretch is not the sensor's own noise
        thirds = (part for part in np.array_split(series.y, 3) if np.ptp(part))
        quiet = min((find_noise(part, series.resolution) for part in thirds), default=noise)
        noise = 3 * quiet if quiet < noise / 4 else noise
        # Neighbours in correlated noise are alike, so readings further apart show more of it.
        apart = median(np.array([find_noise(series.y[first::_LAG], series.resolution) for first in range(_LAG)]))
        noise = min(max(apart, noise), _MOST_HIDDEN * noise)
    elif len(series) < 10:  # too few to show their noise, which may be no less than their smallest difference
        noise = max(noise, float(np.diff(np.unique(series.y)).min(initial=np.ptp(series.y))) / 1.5)
    return (2 * math.sqrt(2 * math.log(len(series))) + 0.5) * noise


def find_turns(series: Series, swings: list[Event]) -> list[Event]:
    """Apart from the crests and troughs of these oscillations."""
    coarse, least = _outline(series, LARGE)
    t, y = coarse.t, coarse.y.copy()
    for swing in swings:
        period, duration = swing.period or 0.0, swing.duration or 0.0
        part = slice(*t.searchsorted([swing.at - period / 2, swing.at + duration + period / 2]).tolist())
        if (count := len(y[part])) > 4:
            reach = min(max(round(count * period / max(t[part][-1] - t[part][0], 1e-9) / 2), 1), count // 2 - 1)
            centre, room = running_mean(running_mean(y[part], reach), reach), 1.5 * (swing.amplitude or 0.0)
            y[part] -= np.clip(y[part] - centre, -room, room)
    found = zigzag(y, least)
    return [
        Event(kind="peak" if y[index] > y[before] else "dip", at=t[index], level=y[index])
        for before, index in pairwise([0, *found])
    ]


def can_be_seen(series: Series, swing: Event) -> bool:
    """Whether the readings do go up and down. The corners of a heat, hold and cool make a peak in the spectrum too."""
    duration = swing.duration or 0.0
    if (cycles := duration / (swing.period or math.inf)) > 8:
        return True
    part = series[slice(*series.t.searchsorted([swing.at, swing.at + duration]).tolist())]
    part = part.coarser(math.ceil(len(part) / _MAX_POINTS))
    x = np.linspace(-1, 1, len(part))
    shapes = (part.y - np.polyval(np.polyfit(x, part.y, degree), x) for degree in range(3 if cycles > 4 else 2))
    return any(len(zigzag(y, (swing.amplitude or 0.0) / 2)) > max(cycles, 3) for y in shapes)


def find_uneven_cycle(series: Series) -> Event | None:
    """An oscillation whose pace and height wander, as a loop's does when it hunts, so that it has no spectral peak."""
    if len(series) < 10 * _MIN_CYCLES or np.ptp(series.y) < 15 * series.noise:
        return None
    coarse, least = _outline(series, LARGE / 2)
    found = np.array(zigzag(coarse.y, least), int)
    if len(found) < 2 * _MIN_CYCLES:
        return None
    t, heights = coarse.t[found], np.abs(np.diff(coarse.y[found]))
    periods = t[2:] - t[:-2]
    pace = periods / median(periods)
    # A random walk turns too, but its moves grow only as the root of their length.
    walk = coarse.noise * math.sqrt(
        3 * median(np.diff(series.t.searchsorted(t)).astype(float)) * len(coarse) / len(series)
    )
    if np.mean((pace > 0.55) & (pace < 1.7)) < 0.9 or np.std(pace) > 0.35 or median(heights) < 3.5 * walk:
        return None
    period = float(periods.mean())
    start, stop = max(float(t[0]) - period / 4, 0.0), min(float(t[-1]) + period / 4, float(series.t[-1]))
    return Event(kind="oscillation", at=start, duration=stop - start, period=period, amplitude=median(heights) / 2)
