"""Questions that are asked of the latest readings at every poll."""

import numpy as np
from numpy.typing import ArrayLike


def slope(times: ArrayLike, values: ArrayLike) -> float | None:
    """The rate of change per second, unmoved by a spike; None without two readings at different times."""
    t, y = np.asarray(times, float), np.asarray(values, float)
    t, y = t[np.isfinite(y)], y[np.isfinite(y)]
    half = len(y) // 2
    spans = t[half:] - t[: len(y) - half]
    if not half or not (spans > 0).any():
        return None
    return float(np.median((y[half:] - y[: len(y) - half])[spans > 0] / spans[spans > 0]))


def is_stable(times: ArrayLike, values: ArrayLike, within: float) -> bool:
    """Whether the readings stay in a band `within` wide."""
    y = np.asarray(values, float)
    return len(y) > 1 and bool(np.ptp(y) <= within)
