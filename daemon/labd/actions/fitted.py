"""Two series paired up and fitted, with their units: for the action `fit`, and for the page's comparisons."""

from bisect import bisect_right
from typing import Literal, NamedTuple

import numpy as np

from labd.actions.series import Sample
from labd.core.errors import InputError
from labd.core.text import counted, with_error
from labd.core.units import TEMPERATURE, Quantity, Unit, multiply, unit, usual_unit
from labd.observe.fitting import fit
from labd.observe.models import Array
from labd.store.rows import Curve

MINUTE = unit("min")
LINE = 40  # points that draw a fitted model
ModelName = Literal["line", "exponential", "first_order", "second_order", "step_response", "arrhenius"]


class Points(NamedTuple):
    x: list[float]
    y: list[float]
    errors: list[float | None]

    def curve(self, x: str, y: str, most: int) -> Curve:
        """Of more than `most`, an even sample."""
        chosen = np.unique(np.linspace(0, len(self.x) - 1, min(most, len(self.x))).round().astype(int)).tolist()
        points = [[_short(self.x[n]), _short(self.y[n]), _short(self.errors[n] or 0.0)] for n in chosen]
        return Curve(x, y, points, count=len(self.x) if len(self.x) > most else 0)


class Fitted(NamedTuple):
    values: dict[str, tuple[Quantity, float]]  # each parameter with its standard error
    strays: int

    def worded(self) -> dict[str, str]:
        return {name: with_error(each.value, each.unit.text, error) for name, (each, error) in self.values.items()}

    @property
    def text(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.worded().items())

    @property
    def left_out(self) -> str:
        """What follows the number of points."""
        return f", less {counted(self.strays, 'stray')}" if self.strays else ""


def _short(value: float) -> float:
    return float(f"{value:.7g}")


def label(name: object, of: Unit) -> str:
    return f"{name} ({of.text})" if of.text and of.text != name else str(name)


def fit_points(model: str, points: Points, x_unit: Unit, y_unit: Unit, drawn: Curve) -> Fitted:
    """Adds the model's line and the residuals to `drawn`. Raises NoFit."""

    def fitted_x(x: object) -> Array:
        given, kelvin = np.array(x, dtype=float), x_unit.offset + 273.15 * (x_unit.dimensions == TEMPERATURE)
        return given * x_unit.scale + kelvin if model == "arrhenius" else given

    units = parameters(model, x_unit, y_unit)
    errors = np.array(points.errors, dtype=float) if all(points.errors) else None
    found = fit(model, fitted_x(points.x), np.array(points.y), errors)
    (x, y, _), across = np.array(drawn.points).T, np.linspace(min(points.x), max(points.x), LINE)
    drawn.residuals = [*map(_short, y - found.curve(fitted_x(x)))]
    drawn.line = [[_short(a), _short(b)] for a, b in zip(across, found.curve(fitted_x(across)), strict=True)]
    values = {
        name: (Quantity(found.values[name][0] * factor, of), found.values[name][1] * factor)
        for name, (of, factor) in units.items()
    }
    return Fitted(values, found.strays)


def _per(top: Unit, *bottom: Unit) -> Unit:
    """In the writer's own units where they can be joined, or else in the usual one."""
    parts = [each.difference for each in (top, *bottom)]
    if not any(set("*·^") & set(each.text) or each.text.startswith("1/") for each in parts[1:]):
        text = (parts[0].text or "1") + "".join("/" + each.text.replace("/", "·") for each in parts[1:] if each.text)
        return unit("" if text == "1" else text)
    dimensions = parts[0].dimensions
    for each in parts[1:]:
        dimensions = multiply(dimensions, each.dimensions, -1)
    return usual_unit(dimensions)


def parameters(model: str, x: Unit, y: Unit) -> dict[str, tuple[Unit, float]]:
    """Each with its unit, and the factor into that from the units of `x` and `y`."""

    def per(top: Unit, *bottom: Unit) -> tuple[Unit, float]:
        return (of := _per(top, *bottom)), top.scale / float(np.prod([each.scale for each in bottom])) / of.scale

    if model == "arrhenius" and x.dimensions not in (TEMPERATURE, unit("K").dimensions):
        raise InputError("`arrhenius` needs a temperature as its `x`")
    if model in ("exponential", "arrhenius") and y.dimensions == TEMPERATURE:
        raise InputError(f"`{model}` runs towards zero, which suits no temperature; use `first_order`")
    same, none = (y, 1.0), unit("")
    return {
        "line": {"slope": per(y, x), "intercept": same},
        "exponential": {"rate": per(none, x), "initial": same},
        "first_order": {"k": per(none, x), "initial": same, "final": same},
        "second_order": {"k": per(none, y, x), "initial": same, "final": same},
        "step_response": {"size": per(y), "time_constant": per(x), "dead_time": (x, 1.0)},
        "arrhenius": {"activation": (unit("kJ/mol"), 1.0), "factor": same},
    }[model]


def paired(
    ys: dict[object, Sample], xs: dict[object, Sample] | None, start: float | None, *, by_time: bool = False
) -> Points:
    """Each y with the x of its trial; or else with the x of the same rank, if they are as many; or else the latest."""
    first = next(iter(ys.values()))
    if xs is None:
        pairs = [((each.at - (first.at if start is None else start)) / 60, each) for each in ys.values()]
    else:
        listed = list(xs.values())
        times, of = [each.at for each in listed], listed[0].value.unit
        if ys.keys() & xs.keys() and not by_time:
            chosen = [(xs[key], each) for key, each in ys.items() if key in xs]
        elif len(xs) == len(ys) and not by_time:
            chosen = list(zip(listed, ys.values(), strict=True))
        else:
            chosen = [(listed[at - 1], each) for each in ys.values() if (at := bisect_right(times, each.at))]
        pairs = [(x.value.to(of), y) for x, y in chosen]
    in_unit = first.value.unit
    errors = [each.error and each.error * each.value.unit.scale / in_unit.scale for _, each in pairs]
    return Points([x for x, _ in pairs], [each.value.to(in_unit) for _, each in pairs], errors)
