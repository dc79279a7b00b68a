"""Whether a signal goes anywhere or only wanders as correlated noise does, and whether it goes in a straight line."""

import math
from dataclasses import dataclass, replace

import numpy as np

from labd.observe.robust import Floats, evidence, fit_line, mean, robust_sd, threshold
from labd.observe.series import Series

# Shapes that are tried, on a time axis from 0 to 1: ramps that begin at these times, and approaches with these lags.
_ONSETS = np.array([0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.87])
_LAGS = np.array([0.4, 0.2, 0.1, 0.05, 0.02])


@dataclass(frozen=True)
class Ramp:
    at: float
    rate: float  # per s


@dataclass(frozen=True)
class Trend:
    moves: bool
    ramp: Ramp | None = None  # if it moves in a straight line up to the end


def find_trend(series: Series, steps: list[int]) -> Trend:
    """The trend apart from the steps at these indices."""
    t, count = series.t, len(series)
    span = float(t[-1] - t[0])
    if count < 4 + len(steps) or span <= 0:
        return Trend(False)
    x = (t - t[0]) / span
    rows = np.concatenate(([series.y - series.y[0]], np.maximum(x - _ONSETS[:, None], 0), np.exp(-x / _LAGS[:, None])))
    # Each level between steps gets a mean of its own.
    edges = np.array([0, *steps, count])
    lengths = edges[1:] - edges[:-1]
    rows -= np.repeat(np.add.reduceat(rows, edges[:-1], axis=1) / lengths, lengths, axis=1)
    y, shapes = rows[0], rows[1:]
    norms = np.maximum(np.einsum("ij,ij->i", shapes, shapes), 1e-12)
    weights = shapes @ y / norms
    unexplained = np.maximum(float(y @ y) - weights * weights * norms, 0)
    unexplained[1:] *= 1 + 8 / count  # penalize every shape but the straight line
    best = int(unexplained.argmin())
    residuals = y - weights[best] * shapes[best]
    size = abs(float(weights[best]))
    explained = size * math.sqrt(norms[best])
    fits = size > max(1.5 * series.noise, 1.2 * series.resolution) and _beats_noise(series, y, shapes[best])
    if not fits and not _beats_random_walk(series, steps):
        return Trend(False)
    if best >= len(_ONSETS) or float(residuals @ residuals) > (2 if fits else 0.15) * explained**2:
        return Trend(True)
    ramp = Ramp(float(t[0] + _ONSETS[best] * span), float(weights[best]) / span)
    return Trend(True, ramp if _keeps_going(series[steps[-1] if steps else 0 :], ramp) else None)


def _beats_noise(series: Series, y: Floats, shape: Floats) -> bool:
    # Noise that is correlated over much of the window mimics a trend far more often than Student's t allows for.
    return evidence(y, shape[None], series.noise, degree=0) > threshold(5 * min(len(y), 100), len(y) - 1.5)


def _beats_random_walk(series: Series, steps: list[int]) -> bool:
    """Whether the signal ever moves further than a random walk of its own steps could, and so than any other noise."""
    if steps:
        moves = np.diff(series.y, prepend=series.y[0])
        moves[steps] = 0
        series = replace(series, y=moves.cumsum())
    while True:
        y = series.y
        limit = threshold(len(y), 0.6 * len(y))
        if y.max() - y.min() < max(limit * series.noise * 2, 2.5 * series.resolution):
            return False
        bends = y[2:] - 2 * y[1:-1] + y[:-2]
        stride = max(robust_sd(bends, 2.5 * series.resolution) / math.sqrt(2), 1.4 * series.noise)
        lags = [2**power for power in range(1, (len(y) - 1).bit_length())] + [len(y) - 1]
        if any(float(np.abs(y[lag:] - y[:-lag]).max()) > limit * stride * math.sqrt(lag) for lag in lags):
            return True
        if len(y) < 80:
            return False
        series = series.coarser(4)  # fast noise lengthens the stride, and averaging takes it out


def _keeps_going(series: Series, ramp: Ramp) -> bool:
    """Whether the last readings agree with the ramp's rate, to a factor of two or within their noise."""
    for part in (4, 10):
        tail = series[-max(len(series) // part, 5) :]
        line = fit_line(tail.t, tail.y)
        span = max(float(tail.t[-1] - tail.t[0]), 1e-9)
        doubt = 4 * line.error + 1.5 * series.resolution / span
        pace = line.slope * math.copysign(1, ramp.rate)
        if not abs(ramp.rate) / 2 - doubt <= pace <= 2 * abs(ramp.rate) + doubt:
            return False
    return not _has_stopped(series, ramp.rate)


def _has_stopped(series: Series, rate: float) -> bool:
    """Whether the very last move falls far short of this rate, which a fit to several readings is slow to show."""
    expected = rate * float(series.t[-1] - series.t[-2]) if len(series) > 1 else 0.0
    return abs(expected) > 12 * series.noise and float(series.y[-1] - series.y[-2]) / expected < 0.1


def end_level(series: Series, *, first: bool = False) -> float:
    """The level at the last reading, or the first: from as many readings there as lie on a straight line."""
    t, y = (series.t, series.y) if first else (series.t[::-1], series.y[::-1])
    count = min(max(len(y) // 10, 4), 512, len(y))
    while count >= 4:
        line = fit_line(t[:count], y[:count])
        level = line.level
        if abs(line.slope) > 2 * line.error:
            level += line.slope * (float(t[0]) - mean(t[:count]))
        if line.scatter < 1.5 * series.noise and abs(level - y[0]) < 2.5 * series.noise:
            level = min(max(level, float(y[:count].min())), float(y[:count].max()))
            return level if abs(level - y[0]) > 1e-3 * series.noise else float(y[0])  # no rounding error in a zero
        count //= 2
    return float(y[0])


def end_rate(series: Series) -> float | None:
    """The rate at the end, per s, from the fewest last readings that show one clearly."""
    count = max(len(series) // 10, 4)
    while True:
        tail = series[-count:]
        line = fit_line(tail.t, tail.y)
        change = abs(line.slope * float(tail.t[-1] - tail.t[0]))
        if change > max(3 * series.noise, 1.5 * series.resolution, 4 * line.scatter):
            return None if _has_stopped(series, line.slope) else line.slope
        count *= 2
        if count > len(series):
            return None
