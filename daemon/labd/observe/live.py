"""The slope and stability of the latest readings, cheap enough to compute at every poll."""

import numpy as np
from numpy.typing import ArrayLike

from labd.observe.dropouts import OVERRANGE, is_code
from labd.observe.robust import Floats, mean, median, running_median
from labd.observe.series import Series
from labd.observe.spikes import find_spikes


def slope(times: ArrayLike, values: ArrayLike) -> float | None:
    """The rate of change per second, robust to a spike; None without two readings at different times."""
    t, y = _valid(times, values)
    half = len(y) // 2
    spans = t[half:] - t[: len(y) - half]
    apart = spans > 1e-9
    if not apart.any():
        return None
    rough = median((y[half:] - y[: len(y) - half])[apart] / spans[apart])
    if len(y) < 5:
        return rough
    # That median lags at a bend and is coarse on a coarse sensor, so refine it by least squares on the residuals.
    x = t - mean(t)
    rest = running_median(y - y[0] - rough * x, 2)
    return rough + float(x @ rest) / float(x @ x)


def is_stable(times: ArrayLike, values: ArrayLike, within: float) -> bool:
    """Whether the readings stay within ± `within` of their median, and their trend covers no more than `within`.

    A spike is ignored unless it is the last reading. The last reading must be valid, as must most of the others.
    """
    given = np.asarray(values, np.float64)
    t, y = _valid(times, given)
    if len(y) < max(2, len(given) / 2) or y[-1] != given[-1]:
        return False
    level = median(y)
    within += 1e-12 * abs(level)  # 0.3 - 0.1 is 0.2, as far as a balance is concerned
    outside = (np.abs(y - level) > within).nonzero()[0]
    if is_code(level) or len(outside) > max(1, len(y) / 10):
        return False
    if len(outside) and (outside[-1] == len(y) - 1 or not np.isin(outside, find_spikes(Series.of(t, y)).index).all()):
        return False
    rate = slope(t, y)
    return rate is not None and abs(rate) * float(t[-1] - t[0]) <= within


def _valid(times: ArrayLike, values: ArrayLike) -> tuple[Floats, Floats]:
    t, y = np.asarray(times, np.float64), np.asarray(values, np.float64)
    valid = (np.abs(y) < OVERRANGE) & (np.abs(t) < OVERRANGE)
    return t[valid], y[valid]
