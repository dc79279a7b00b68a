"""Oscillation: a peak in the spectrum that red noise cannot explain, and a swing that can be seen in the readings."""

import math
from collections.abc import Iterator

import numpy as np

from labd.core.observation import Event
from labd.observe.robust import Floats, correlation, evidence, mean, median, powers, rms, running_mean, runs, threshold
from labd.observe.series import Series
from labd.observe.steps import Step

_MIN_CYCLES = 2.5  # the fewest that make an oscillation
_MAX_POINTS = 16384  # the most that are transformed at once
_PAD = 4  # zero padding: FFT bins for each independent frequency
_TRAIN = 5  # this many steps or more may be a square wave or a sawtooth, so they are not subtracted


def find_oscillation(series: Series, steps: list[Step]) -> Event | None:
    """The strongest oscillation. A long record is searched whole at low resolution, then in ever finer excerpts."""
    if len(series) < 16:
        return None
    net = sum(step.size for step in steps)
    staircase = 2 * abs(net) > sum(abs(step.size) for step in steps) and (series.y[-1] - series.y[0]) / net > 0.5
    steps = steps if len(steps) < _TRAIN or staircase else []
    size = math.ceil(len(series) / _MAX_POINTS)
    part, offset = series, 0
    while True:
        coarse = part.coarser(size)
        y = coarse.y.copy()
        for step in steps:
            y[max(step.at - offset, 0) // size :] -= step.size
        found = _in_window(*_evenly_spaced(coarse.t, y), coarse.noise)
        if found or size == 1:
            return found
        size = math.ceil(size / 32)
        offset = max(len(series) - size * _MAX_POINTS, 0)
        part = series[offset:]


def _evenly_spaced(t: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The readings on an even grid. Where long gaps would fill it with made-up points, the longest unbroken part."""
    steps = t[1:] - t[:-1]
    if steps.max() < 1.2 * steps.min():
        return t, y
    edges = np.concatenate(([0], (steps > max((t[-1] - t[0]) / 10, 5 * median(steps))).nonzero()[0] + 1, [len(t)]))
    longest = int(np.diff(edges).argmax())
    t, y = t[edges[longest] : edges[longest + 1]], y[edges[longest] : edges[longest + 1]]
    grid = np.linspace(t[0], t[-1], len(t))
    return grid, np.interp(grid, t, y)


def _in_window(t: Floats, y: Floats, noise: float) -> Event | None:
    if len(y) < 16 or t[-1] <= t[0]:
        return None
    swing = _residuals(powers(len(y), 2), y - y[0])
    for frequency, sharpness in _peaks(swing * _taper(len(y)), correlation(swing)):
        # Skip the test for a sharp peak with many cycles: a limit cycle could fail it, as its phase wanders.
        sure = (frequency * len(y) >= 12 and sharpness > 100) or _is_significant(swing, frequency, noise)
        if (sure or rms(swing) > 5 * noise) and (found := _extent(t, y, frequency, noise)):
            # A strong one may last for only a part of the window.
            half, period = (found.duration or 0) / 2, found.period or 0
            part = y[np.abs(t - found.at - half) < half - period / 2]
            if sure or (max(16, 3 / frequency) <= len(part) < 0.7 * len(y) and _is_significant(part, frequency, noise)):
                return found
    return None


def _taper(count: int) -> Floats:
    return np.asarray(np.minimum(2.5 * (1 - np.abs(powers(count, 2)[1])), 1.0))


def _residuals(terms: Floats, y: Floats) -> Floats:
    return np.asarray(y - np.linalg.solve(terms @ terms.T, terms @ y) @ terms)


def _peaks(tapered: Floats, phi: float) -> Iterator[tuple[float, float]]:
    """The highest spectral peak, then the highest after prewhitening, as (cycles per reading, peak-to-median ratio)."""
    lines = _PAD * 2 ** math.ceil(math.log2(len(tapered)))
    per_cycle = lines / len(tapered)
    power = np.abs(np.fft.rfft(tapered, lines)) ** 2
    first, last = int(_MIN_CYCLES * per_cycle), int(0.4 * lines)
    inner = power[first:last]
    index = first + ((inner > power[first - 1 : last - 1]) & (inner >= power[first + 1 : last + 1])).nonzero()[0]
    if not len(index):
        return
    whitened = power[index] * (1 + phi * phi - 2 * phi * np.cos(2 * np.pi / lines * index))
    for peak in dict.fromkeys((int(index[power[index].argmax()]), int(index[whitened.argmax()]))):
        reach = int(12 * per_cycle)
        sharpness = float(power[peak]) / max(median(power[max(peak - reach, 0) : peak + reach]), 1e-300)
        if sharpness > 10 or len(tapered) < 40:
            low, top, high = np.sqrt(power[peak - 1 : peak + 2]).tolist()
            shift = (high - low) / (4 * top - 2 * low - 2 * high) if 2 * top > low + high else 0.0
            yield (peak + shift) / lines, sharpness


def _is_significant(swing: Floats, frequency: float, noise: float) -> bool:
    """Whether a sinusoid beats correlated noise, and also what is left near its frequency once it is taken out."""
    count, cycles, taper = len(swing), frequency * len(swing), _taper(len(swing))
    angle = 2 * np.pi * frequency * np.arange(count)
    wave, trend = np.array([np.cos(angle), np.sin(angle)]), powers(count, 3)
    limit = threshold(150 * count, count - 5)  # frequency and phase are free, and the noise is only estimated
    if evidence(swing, wave, noise, degree=min(count // 12, 4)) < limit:
        return False
    rest = _residuals(np.concatenate((wave, trend)), swing)
    spectrum = np.abs(np.fft.rfft(rest * taper)) ** 2 / float(taper @ taper)
    nearby = mean(spectrum[max(int(cycles / 2), int(cycles) - 8) : min(int(2 * cycles), int(cycles) + 8) + 1])
    explained = _residuals(trend, swing) - rest
    return float(explained @ explained) > limit * limit * nearby


def _extent(t: Floats, y: Floats, frequency: float, noise: float) -> Event | None:
    """The oscillation's start, duration and amplitude, by complex demodulation."""
    reach = round(0.5 / frequency)
    swing = y - running_mean(y, reach)
    angle = 2 * np.pi * frequency * np.arange(len(y))
    smooth = max(reach, 4)
    amplitude = 2 * np.hypot(running_mean(swing * np.cos(angle), smooth), running_mean(swing * np.sin(angle), smooth))
    # The level that it holds for two cycles, so that one large transient does not set the scale.
    held = float(np.sort(amplitude)[-min(max(4 * reach, len(y) // 8), len(y))])
    active = amplitude > 0.45 * held
    starts, stops = runs(active)
    lasting = (stops - starts) * frequency >= 0.9 * _MIN_CYCLES
    if not lasting.any():
        return None
    start, stop = int(starts[lasting][0]), int(stops[lasting][-1])
    start, stop = start if start > reach else 0, stop if stop < len(y) - 2 * reach else len(y)
    # A mean over a whole number of readings lets a little of the swing through.
    kept = 1 - math.sin(math.pi * frequency * (2 * reach + 1)) / math.sin(math.pi * frequency) / (2 * reach + 1)
    # The cap is for a square wave, whose fundamental is larger than the wave itself.
    size = min(median(amplitude[start:stop]) / kept, float(np.ptp(y[start:stop])) / 2)
    if size < max(1.5 * noise if reach > 3 else 0, 0.9 * median(np.abs(swing[start:stop]))):
        return None
    period = float(t[-1] - t[0]) / (len(t) - 1) / frequency
    return Event(kind="oscillation", at=t[start], duration=t[stop - 1] - t[start], period=period, amplitude=size)
