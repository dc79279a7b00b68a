"""Least squares with standard errors that allow for noise which is correlated in time, and a test for lack of fit.

The noise is taken to be AR(1), and the fit is done on the whitened residuals (Prais-Winsten). An error is widened by
Student's t, so that the truth lies within 1.96 of them 95 % of the time even with few points.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from labd.observe.models import MODELS, Array, Model
from labd.observe.robust import block_means, running_median

MOST_POINTS = 600  # more are averaged in blocks
SERIAL = 15  # points from which their order is used, for strays and for correlated noise
STRAY = 8.0  # deviations of the noise
UNLIKELY = 1e-3  # a lack of fit has to be this unlikely to come from noise,
MATTERS = 0.01  # and to be this share of the curve's range
SCATTER = 0.2  # of the data's own deviation, which the residuals of a few points may have
R = 8.314462618e-3  # kJ/(mol·K)


class NoFit(Exception):
    """Says why the model gives no numbers for these data."""


class Fit(NamedTuple):
    values: dict[str, tuple[float, float]]  # each parameter with its standard error
    strays: int  # points that were left out
    curve: Callable[[Array], Array]


def fewest(model: str) -> int:
    """With fewer points, nothing could show that the model is wrong."""
    return 2 + len(MODELS["line" if model == "arrhenius" else model].parameters)


def fit(model: str, x: Array, y: Array, errors: Array | None = None) -> Fit:
    """`errors` are those of `y`, if known. For `arrhenius`, `x` is in K and the activation energy in kJ/mol."""
    if len(x) < fewest(model) or len(set(x.tolist())) < fewest(model) - 2:
        raise NoFit(f"it needs {fewest(model)} points, at different x, and has {len(set(x.tolist()))}")
    if model != "arrhenius":
        return _fit(MODELS[model], x, y, errors, shaped=bool(MODELS[model].pace))
    if (y <= 0).any() or (x <= 0).any():
        raise NoFit("it needs values above zero")
    found = _fit(MODELS["line"], -1 / (R * x), np.log(y), None if errors is None else errors / y, shaped=True)
    log, error = found.values["intercept"]
    if log > 700:
        raise NoFit("its factor is too large for a number")
    values = {"activation": found.values["slope"], "factor": (math.exp(log), math.exp(log) * error)}
    return Fit(values, found.strays, lambda kelvin: np.exp(found.curve(-1 / (R * kelvin))))


def mean_error(values: Array) -> float | None:
    """The standard error of a mean of readings."""
    if len(values) < 3:
        return None
    rho = _correlation(values - values.mean(), 1)
    effective = max(len(values) * (1 - rho) / (1 + rho), 2.0)
    return float(values.std(ddof=1) / math.sqrt(effective) * _student(effective - 1))


def _fit(model: Model, x: Array, y: Array, errors: Array | None, *, shaped: bool) -> Fit:
    from scipy.special import chdtrc

    order = np.argsort(x, kind="stable")
    kept = order[~_strays(y[order])] if errors is None else order
    strays, x, y = len(x) - len(kept), _thinned(x[kept]), _thinned(y[kept])
    weights = np.ones(len(x)) if errors is None or len(x) < len(kept) else 1 / errors[kept]
    with np.errstate(all="ignore"):
        found, jacobian, left = _solve(model, x, y, weights, 0.0, model.guess(x, y))
        _check_shape(x, y, jacobian, left, weights, shaped=shaped)
        if rho := _correlation(left, len(found)):
            found, jacobian, left = _solve(model, x, y, weights, rho, found.tolist())
    free, squares = len(x) - len(found), float(left @ left)
    # The correlation is itself an estimate, and a poor one if the record is short beside the noise's memory.
    sure_of = max(min(free, len(x) * (1 - rho) / (1 + rho) / 1.5), 2.0) if rho else free
    as_stated = errors is not None and not rho and len(x) == len(kept) and chdtrc(free, squares) > 0.05
    spread = 1.0 if as_stated else math.sqrt(squares / free) * _student(sure_of)
    scale = np.linalg.norm(jacobian, axis=0)
    if not scale.all() or np.linalg.cond(jacobian / scale) > 1e9:
        raise NoFit("the data do not tell its parameters apart")
    deviations = spread * np.linalg.norm(np.linalg.pinv(jacobian / scale), axis=1) / scale
    values = {name: (float(a), float(b)) for name, a, b in zip(model.parameters, found, deviations, strict=True)}
    if model.pace and not values[model.pace][0] > 2 * values[model.pace][1]:
        raise NoFit(f"the data do not level off enough to give {model.pace}")
    return Fit(values, strays, lambda at: model.curve(at, found))


def _student(free: float) -> float:
    """Student's t for 95 %, over 1.96. Interpolated, since every `measure` needs it and SciPy is slow to load."""
    return (
        float(
            np.interp(
                1 / free,
                [0, 1 / 30, 0.1, 0.2, 0.25, 1 / 3, 0.5, 1],
                [1.96, 2.042, 2.228, 2.571, 2.776, 3.182, 4.303, 12.706],
            )
        )
        / 1.96
    )


def _whitened(values: Array, rho: float) -> Array:
    return np.concatenate([values[:1] * math.sqrt(1 - rho**2), values[1:] - rho * values[:-1]])


def _solve(
    model: Model, x: Array, y: Array, weights: Array, rho: float, start: list[float]
) -> tuple[Array, Array, Array]:
    from scipy.optimize import least_squares

    size = np.array([abs(each) or 1.0 for each in start])  # the solver sees numbers near 1, whatever the units
    size = np.maximum(size, _felt(model, x, y, np.array(start)))
    level = float(np.abs(weights * (y - y.mean())).max()) or 1.0

    def residuals(scaled: Array) -> Array:
        return _whitened(weights * (model.curve(x, scaled * size) - y), rho) / level

    try:
        result = least_squares(residuals, np.array(start) / size, method="lm", jac="3-point", max_nfev=2000)
    except (ValueError, np.linalg.LinAlgError):
        raise NoFit("no such curve comes near the data") from None
    if not (result.success and np.isfinite(result.jac).all() and np.isfinite(result.fun).all()):
        raise NoFit("no such curve comes near the data")
    return result.x * size, result.jac * level / size, result.fun * level


def _felt(model: Model, x: Array, y: Array, start: Array) -> Array:
    """For a parameter that happens to start near zero: a size at which it would move the curve a little."""
    moves = [np.abs(model.curve(x, start + step) - model.curve(x, start)).max() for step in 1e-6 * np.eye(len(start))]
    return np.asarray(np.nan_to_num(1e-8 * np.ptp(y) / np.array(moves), nan=0.0, posinf=0.0))


def _correlation(residuals: Array, fitted: int) -> float:
    """Between neighbours, corrected for what the fit has absorbed."""
    if len(residuals) < SERIAL or not (total := float(residuals @ residuals)):
        return 0.0
    rho = float(residuals[1:] @ residuals[:-1]) / total
    return min(max(rho + (fitted * (1 + rho) + 2 * rho) / len(residuals), 0.0), 0.999)


def _check_shape(x: Array, y: Array, jacobian: Array, left: Array, weights: Array, *, shaped: bool) -> None:
    """The model is wrong if a smooth curve added to it explains more than noise could."""
    from scipy.special import fdtrc

    fitted = jacobian.shape[1]
    extra = min(3, len(x) - fitted - 1, len(set(x.tolist())) - fitted)
    if shaped and len(x) < SERIAL and np.std(left / weights) > SCATTER * np.std(y):
        raise NoFit("the points scatter too widely about it")
    if extra < 1 or not np.ptp(y):
        return
    own = jacobian / np.maximum(np.linalg.norm(jacobian, axis=0), 1e-300)
    bends = legendre.legvander(2 * (x - x.min()) / np.ptp(x) - 1, extra + 1)[:, 2:] * weights[:, None]
    wider = np.hstack([own, bends])

    def beyond(columns: Array, rho: float) -> Array:
        white, target = np.apply_along_axis(_whitened, 0, columns, rho), _whitened(left, rho)
        return np.asarray(target - white @ np.linalg.lstsq(white, target)[0])

    noise = beyond(wider, 0.0)
    rho = _correlation(noise, wider.shape[1])
    narrow, wide = (float(each @ each) for each in (beyond(own, rho), beyond(wider, rho)))
    free = len(x) - wider.shape[1]
    chance = fdtrc(extra, free, max(narrow - wide, 0) / extra / (wide / free)) if wide else 0.0
    off, whole = (float(np.std(each / weights)) / float(np.ptp(y)) for each in (left - noise, left))
    # A step or a cycle is no smooth bend, but leaves residuals that hardly change from one point to the next.
    lost = _correlation(left, 0) > 1 - 30 / len(x) and np.std(left) > 5 * np.std(np.diff(left)) and whole > 5 * MATTERS
    if (chance < UNLIKELY and off > MATTERS) or lost:
        raise NoFit(
            f"the data depart from it by {100 * whole:.2g} % of their range, which their noise does not explain"
        )


def _strays(y: Array) -> NDArray[np.bool_]:
    if len(y) < SERIAL:
        return np.zeros(len(y), dtype=bool)
    middle = running_median(y, 2)
    steps = np.abs(np.diff(y))
    return np.abs(y - middle) > max(STRAY * float(np.quantile(steps, 0.9)), 0.1 * float(np.ptp(middle)), 1e-300)


def _thinned(values: Array) -> Array:
    return block_means(values, math.ceil(len(values) / MOST_POINTS))
