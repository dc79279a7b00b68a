"""Statistics that the detectors share. All are plain numpy, and cheap enough to run on every short window."""

import math
from collections.abc import Iterator
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

# The chance that one detector finds something in a window of pure noise. Together they stay under 1 %.
FALSE_ALARM = 0.001

MAD_TO_SD = 1.4826
_BLOCK = 8192
_PHI = np.array([0.0, 0.2, 0.4, 0.55, 0.7, 0.8, 0.9, 0.96, 0.995])[:, None, None]  # AR(1) coefficients to try


class Line(NamedTuple):
    """A least-squares line."""

    level: float  # at the mean time
    slope: float
    scatter: float  # standard deviation about the line
    error: float  # standard error of the slope, allowing for correlated noise


def median(x: Floats) -> float:
    """As `np.median`, whose overhead is ten times the work on a short window."""
    ordered = np.sort(x)
    return float(ordered[len(x) // 2] + ordered[(len(x) - 1) // 2]) / 2


def mean(x: Floats) -> float:
    return float(x.sum()) / len(x)


def rms(x: Floats) -> float:
    return math.sqrt(float(x @ x) / len(x))


def robust_sd(deviations: Floats, least: float = 0.0) -> float:
    """The standard deviation without outliers. Unlike the MAD alone, it is efficient and copes with coarse readings.

    A deviation of up to `least` is never an outlier.
    """
    sizes = np.sort(np.abs(deviations))
    limit = max(3.5 * MAD_TO_SD * float(sizes[len(sizes) // 2]), least)
    limit = max(limit, 3.8 * rms(sizes[: sizes.searchsorted(limit, "right")]))  # a short record's MAD is often low
    return rms(sizes[: sizes.searchsorted(limit, "right")])


@lru_cache(maxsize=4096)
def threshold(tries: float, freedom: float) -> float:
    """The critical value of Student's t for FALSE_ALARM, with a Bonferroni correction for `tries` tests.

    This closed form is good to a few per cent, and spares the import of scipy.
    """
    z = NormalDist().inv_cdf(FALSE_ALARM / (2 * max(tries, 1)))
    freedom = max(freedom, 2.5)
    return math.sqrt(freedom * math.expm1(z * z * (freedom - 1.5) / (freedom - 1) ** 2))


def evidence(y: Floats, tested: Floats, noise: float, *, degree: int, known: Floats | None = None) -> float:
    """How much the rows of `tested` explain beyond the rows of `known` and a smooth curve, as a t value.

    This is a likelihood ratio between two Prais-Winsten regressions. Each takes the first-order autoregressive noise
    and the polynomial, of up to this `degree`, that suit it best by BIC. So a pattern counts only if
    neither a bend nor correlated noise would have made it.
    """
    count, curve = len(y), powers(len(y), degree)
    rows = np.concatenate((tested, *([] if known is None else [known]), curve, [(y - y[0]) / noise]))
    if count <= len(rows):
        return 0.0
    lagged = rows[:, 1:] @ rows[:, :-1].T
    gram = rows @ rows.T - _PHI * (lagged + lagged.T) + _PHI**2 * (rows[:, 1:-1] @ rows[:, 1:-1].T)
    gram += np.eye(len(rows)) * (1e-12 * gram + 1e-12)  # a noiseless signal is fitted exactly
    bic_penalty = (1 - _PHI[:, 0] ** 2) ** (-1 / count) * count ** (np.arange(degree, -1, -1) / count)

    def penalized_residual(gram: Floats) -> float:
        parts = np.linalg.cholesky(gram)[:, -1] ** 2  # what each row explains in turn, and lastly what is left
        return float((parts[:, : -degree - 2 : -1].cumsum(axis=1) * bic_penalty).min())

    left, without = penalized_residual(gram), penalized_residual(gram[:, len(tested) :, len(tested) :])
    return math.sqrt(max(without - left, 0) / max(left / (count - len(rows) + degree), 0.7))


@lru_cache(maxsize=64)
def powers(count: int, degree: int) -> Floats:
    """The terms of a polynomial over `count` readings, one to a row."""
    return np.linspace(-1, 1, count) ** np.arange(degree + 1)[:, None]


def correlation(residuals: Floats) -> float:
    """The lag-1 autocorrelation of the residuals, or 0 if it is negative."""
    total = float(residuals @ residuals)
    return max(float(residuals[1:] @ residuals[:-1]) / total, 0.0) if total else 0.0


def fit_line(t: Floats, y: Floats) -> Line:
    x, level = t - mean(t), mean(y)
    spread = float(x @ x)
    if len(y) < 2 or not spread:
        return Line(level, 0.0, 0.0, math.inf)
    residuals = y - level
    slope = float(x @ residuals) / spread
    residuals -= slope * x
    scatter = math.sqrt(float(residuals @ residuals) / max(len(y) - 2, 1))
    phi = min(correlation(residuals), 0.99)
    return Line(level, slope, scatter, scatter * math.sqrt((1 + phi) / (1 - phi) / spread))


def mirrored(y: Floats, reach: int) -> Floats:
    """`y` with `reach` readings mirrored onto each end; `reach` must be less than its length."""
    return np.concatenate((y[reach:0:-1], y, y[-2 : -reach - 2 : -1]))


def running_median(y: Floats, reach: int) -> Floats:
    """The median of each reading and `reach` neighbours on either side."""
    reach = min(reach, len(y) - 1)
    padded = mirrored(y, reach)
    windows = np.ndarray((len(y), 2 * reach + 1), padded.dtype, padded, strides=padded.strides * 2)
    return np.sort(windows)[:, reach]


def running_sum(y: Floats) -> Floats:
    """Element i is the sum of the first i readings."""
    sums = np.zeros(len(y) + 1)
    y.cumsum(out=sums[1:])
    return sums


def running_mean(y: Floats, reach: int) -> Floats:
    """The mean of each reading and `reach` neighbours on either side, or as many as there are."""
    if reach < 1:
        return y
    sums, index = running_sum(y - y[0]), np.arange(len(y))
    low, high = np.maximum(index - reach, 0), np.minimum(index + reach + 1, len(y))
    return np.asarray((sums[high] - sums[low]) / (high - low) + y[0])


def block_means(y: Floats, size: int) -> Floats:
    """Means of `size` readings at a time; a remainder is left off."""
    return y if size == 1 else np.asarray(y[: len(y) // size * size].reshape(-1, size).sum(axis=1) / size)


def runs(mask: Mask) -> tuple[Indices, Indices]:
    """Where each run of True starts, and the index after its end."""
    padded = np.zeros(len(mask) + 2, np.bool_)
    padded[1:-1] = mask
    edges = (padded[1:] != padded[:-1]).nonzero()[0]
    return edges[::2], edges[1::2]


def blocks(count: int, margin: int) -> Iterator[tuple[slice, range]]:
    """Cut a long record into overlapping blocks: each with its margins, and the indices that are its own.

    That bounds memory, keeps the work in the processor's cache, and lets the noise differ from day to day.
    """
    parts = max(round(count / _BLOCK), 1)
    for part in range(parts):
        own = range(count * part // parts, count * (part + 1) // parts)
        yield slice(max(own.start - margin, 0), min(own.stop + margin, count)), own


def excerpt(y: Floats) -> Floats:
    """All of a short record, or stretches from all over a long one, for estimating its noise."""
    if len(y) <= 8 * _BLOCK:
        return y
    return y[: len(y) // 64 * 64].reshape(64, -1)[:, : _BLOCK // 8].ravel()
