"""Spikes: up to three readings that leave the signal and come straight back.

A Hampel filter finds candidates. Each is then compared with the mean of its neighbours, in whichever window predicts
this signal best: a wide one in white noise, the nearest two where the noise is correlated or the signal bends.
"""

import math
from dataclasses import dataclass

import numpy as np

from labd.observe.robust import (
    Floats,
    Indices,
    blocks,
    fit_line,
    mean,
    median,
    mirrored,
    robust_sd,
    running_median,
    running_sum,
    runs,
    threshold,
)
from labd.observe.series import FEW, Series

WIDEST = 3  # readings
_SUSPECT = 3.0  # times the noise
_REACHES = (1, 4, 12, 40)
_NEAR = 10  # readings on each side that show how rough the signal is there


@dataclass(frozen=True)
class Spikes:
    index: Indices  # of each reading that is part of one
    size: Floats  # how far it lies from the signal

    def peaks(self) -> tuple[Indices, Floats, Indices]:
        """For each spike: its first reading, its largest size, and how many readings it has."""
        first = (np.diff(self.index, prepend=-2) > 1).nonzero()[0]
        up, down = np.maximum.reduceat(self.size, first), np.minimum.reduceat(self.size, first)
        return self.index[first], np.where(up > -down, up, down), np.diff(first, append=len(self.index))


_NONE = Spikes(np.empty(0, np.intp), np.empty(0))


def find_spikes(series: Series) -> Spikes:
    if len(series) < 5:
        return _NONE
    found = _grubbs_outlier(series) if len(series) < FEW else _NONE
    found = found if len(found.index) else _in_blocks(series)
    if not len(found.index):
        return found
    curves = [index for index, end in ((0, series.y), (len(series) - 1, series.y[::-1])) if _continues_curve(*end[:3])]
    kept = ~np.isin(found.index, curves)
    return Spikes(found.index[kept], found.size[kept])


def _continues_curve(last: float, second: float, third: float) -> bool:
    """Whether a reading at an end only carries on a steepening curve, as in a runaway."""
    return 0 < (last - second) * math.copysign(1, second - third) < 3 * abs(second - third)


def _in_blocks(series: Series) -> Spikes:
    index, size = [], []
    for block, own in blocks(len(series), 2 * _REACHES[-1]):
        found = _in_block(series[block], len(series))
        where = found.index + block.start
        mine = (where >= own.start) & (where < own.stop)
        index.append(where[mine])
        size.append(found.size[mine])
    return Spikes(np.concatenate(index), np.concatenate(size))


def _grubbs_outlier(series: Series) -> Spikes:
    """Grubbs's test against a line through the others. Among few readings, a spike would inflate the noise itself."""
    x, y, count = series.t - mean(series.t), series.y, len(series)
    odd = int(np.abs(y - median(y)).argmax())
    others = np.arange(count) != odd
    line = fit_line(x[others], y[others])
    lever = float(x[odd]) - mean(x[others])
    size = float(y[odd]) - line.level - line.slope * lever
    scatter = max(line.scatter, 0.4 * series.resolution, 1e-9 * abs(size), 1e-100)
    doubt = math.sqrt(1 + 1 / (count - 1) + lever * lever / max(float(x[others] @ x[others]), 1e-100))
    sure = abs(size) > max(threshold(count, count - 3) * scatter * doubt, 1.5 * series.resolution)
    return Spikes(np.array([odd]), np.array([size])) if sure else _NONE


def _in_block(series: Series, total: int) -> Spikes:
    y = series.y - series.y[0]
    level = _detrended(y, series.noise)
    excess = level - running_median(level, min(WIDEST, (len(y) - 1) // 2))
    suspect = np.abs(excess) > max(_SUSPECT * series.noise, 1.5 * series.resolution)
    if not suspect.any():
        return _NONE
    starts, stops = runs(suspect)
    # Two or more odd readings at an end are more likely the beginning of something.
    lasting = (stops - starts > WIDEST) | ((stops - starts > 1) & ((starts == 0) | (stops == len(y))))
    for start, stop in zip(starts[lasting], stops[lasting], strict=True):
        suspect[start:stop] = False
    index = suspect.nonzero()[0]
    # Beside a step, a reading is far from one side only.
    sides = _around(np.where(suspect, level - excess, level), index, 2 * WIDEST).mean(axis=2)
    apart = ((level[index, None] - sides) * np.sign(excess[index, None])).min(axis=1)
    suspect[index[apart <= _SUSPECT * series.noise]] = False
    index = suspect.nonzero()[0]
    if not len(index):
        return _NONE
    size, error = _against_neighbours(series, y, np.where(suspect, y - excess, y), index)
    # A spike rests on one reading, less than any other event, so it is allowed four times the false alarm rate.
    sure = (np.abs(size) > threshold(total / 4, 0.8 * len(y) - 5) * error) & (size * excess[index] > 0)
    return Spikes(index[sure], size[sure])


def _around(y: Floats, index: Indices, reach: int) -> Floats:
    """For each index, `reach` readings before it and as many after, mirrored at the ends."""
    near = np.abs(index[:, None, None] + np.array([[-1], [1]]) * np.arange(1, reach + 1)) % (2 * len(y) - 2)
    return np.asarray(y[np.minimum(near, 2 * len(y) - 2 - near)])


def _detrended(y: Floats, noise: float) -> Floats:
    """The readings without their steep slopes, which would hide a spike from the median."""
    moves = y[1:] - y[:-1]
    if np.count_nonzero(np.abs(y[4:] - y[:-4]) > 6 * noise) > min(2, len(y) - 5):
        slopes = running_median(moves, 4)
        y = y - running_sum(np.where(np.abs(slopes) > noise, slopes, 0.0))
    return y


def _against_neighbours(series: Series, y: Floats, patched: Floats, index: Indices) -> tuple[Floats, Floats]:
    """Each suspect's distance from the best prediction, and that prediction's standard error there."""
    count = len(y)
    reaches = [reach for reach in _REACHES if reach < count / 2]
    pad = reaches[-1]
    sums = running_sum(mirrored(patched, pad))
    at_end = (index == 0) | (index == count - 1)
    paired = (np.diff(index, prepend=-2) == 1) | (np.diff(index, append=-2) == 1)
    sizes, errors = [], []
    for reach in reaches:
        around = sums[pad + reach + 1 : pad + reach + 1 + count] - sums[pad - reach : pad - reach + count]
        expected = (around - patched) / (2 * reach)
        usual = max(robust_sd(y - expected, 1.5 * series.resolution), 0.85 * series.noise)
        # Where the signal is rougher than elsewhere, its own neighbourhood sets the scale.
        local = np.sqrt(np.square(_around(patched - expected, index, _NEAR)).mean(axis=(1, 2)))
        error = np.where(local > 1.4 * usual, 1.3 * local, usual)
        sizes.append((y - expected)[index])
        # A reading at an end, or beside another suspect, lacks its best neighbour.
        errors.append(np.where(at_end | paired, error * (2.5 if reach == 1 else 1.3), error))
    # A longer reach wins a near tie, since its prediction holds less of the neighbours' noise.
    best = (np.array(errors) * np.array([[1 + 0.1 / reach] for reach in reaches])).argmin(axis=0)
    return np.choose(best, sizes), np.choose(best, errors)
