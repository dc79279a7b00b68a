"""A few points that show a curve's shape: joined by straight lines, they stay close to all of it."""

import numpy as np

from labd.observe.robust import Floats


def key_points(x: Floats, y: Floats, count: int) -> list[int]:
    """The indices of at most `count` points, in order. `x` does not fall, and neither has a NaN.

    A third are spread evenly. Each further one is the furthest from the lines so far (Douglas-Peucker), until that is
    no more than the noise. Points are real readings, and a lone spike is kept however long the curve is.
    """
    if len(x) <= count:
        return list(range(len(x)))
    noise = 1.5 * float(np.median(np.abs(np.diff(y, 2)))) / np.sqrt(6)
    along = x if x[-1] > x[0] else np.arange(len(x), dtype=float)
    even = np.searchsorted(along, np.linspace(along[0], along[-1], max(count // 3, 2)))
    chosen = sorted({0, len(x) - 1, *np.minimum(even, len(x) - 1).tolist()})
    while len(chosen) < count:
        miss = np.abs(y - np.interp(along, along[chosen], y[chosen]))
        miss[chosen] = 0.0
        if miss.max() <= max(6 * noise, float(np.ptp(y)) / 500):
            break
        chosen = sorted([*chosen, int(miss.argmax())])
    return chosen
