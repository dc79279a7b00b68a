import asyncio
import math
from bisect import bisect_right
from contextlib import closing
from itertools import islice, takewhile
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from labd.actions.arguments import Condition, Interval
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.propagation import Inputs
from labd.actions.rehearsal import Rehearsal
from labd.actions.series import Sample
from labd.actions.variables import samples_of
from labd.bench.gate import Rules
from labd.config.document import Section
from labd.config.lab import Lab
from labd.core import events
from labd.core.errors import InputError
from labd.core.expression import Expression
from labd.core.text import counted, with_error
from labd.core.units import TEMPERATURE, Quantity, Unit, multiply, unit, usual_unit
from labd.observe.fitting import NoFit, fewest, fit
from labd.store.rows import Basis

MINUTE = unit("min")


class Point(Section):
    x: Condition
    y: Condition


class _Points(NamedTuple):
    x: list[float]
    y: list[float]
    errors: list[float | None]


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


class Fit(Action):
    """Fit a model, and get its parameters with errors: to the channel `y` `over` the last stretch, or to `points`."""

    kind = "fit"
    offered = {"model": "", "y": "probe.temperature", "over": "10 min", "points": '[{"x": "30 degC", "y": "$m3"}]'}

    model: Literal["line", "exponential", "first_order", "second_order", "step_response", "arrhenius"]
    y: Condition | None = None
    x: Condition | None = None  # by default the time
    over: Interval | None = None
    points: list[Point] = Field([], max_length=200)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.y) == bool(self.points) or (self.points and (self.x or self.over)):
            raise InputError("give either `y`, perhaps with `x` and `over`, or `points`")
        return self

    @property
    def _what(self) -> str:
        return str(self.y or ", ".join(f"{each.y} at {each.x}" for each in self.points))

    @classmethod
    def limits(cls, rules: Rules) -> str:
        return f"It needs {fewest('line')} points, or {fewest('first_order')} for a decay."

    def conditions(self, lab: Lab) -> list[Expression]:
        """None: it looks only at what has been recorded."""
        return []

    def _parameters(self, x: Unit, y: Unit) -> dict[str, tuple[Unit, float]]:
        """Each with its unit, and the factor into that from the units of `x` and `y`."""

        def per(top: Unit, *bottom: Unit) -> tuple[Unit, float]:
            return (of := _per(top, *bottom)), top.scale / float(np.prod([each.scale for each in bottom])) / of.scale

        if self.model == "arrhenius" and x.dimensions not in (TEMPERATURE, unit("K").dimensions):
            raise InputError("`arrhenius` needs a temperature as its `x`")
        if self.model in ("exponential", "arrhenius") and y.dimensions == TEMPERATURE:
            raise InputError(f"`{self.model}` runs towards zero, which suits no temperature; use `first_order`")
        same, none = (y, 1.0), unit("")
        return {
            "line": {"slope": per(y, x), "intercept": same},
            "exponential": {"rate": per(none, x), "initial": same},
            "first_order": {"k": per(none, x), "initial": same, "final": same},
            "second_order": {"k": per(none, y, x), "initial": same, "final": same},
            "step_response": {"size": per(y), "time_constant": per(x), "dead_time": (x, 1.0)},
            "arrhenius": {"activation": (unit("kJ/mol"), 1.0), "factor": same},
        }[self.model]

    async def perform(self, context: Context) -> str:
        """Data that the model does not fit are no reason to end a run. It gives no number, and says so."""
        if "end" not in context.progress:
            end = context.bench.now()
            await context.remember(end=end, start=end - self.over.of(context.scope) if self.over else None)
        basis = context.act.entry.basis = Basis(False, how=f"`{self.model}` of {self._what}")
        if self.y:
            ys, xs = await self._series(context, self.y), await self._series(context, self.x) if self.x else None
            basis.inputs = {each.text: 1.0 for each in (self.y, self.x) if each}
        else:
            basis.points, xs, ys = [{} for _ in self.points], {}, {}
            for index, (point, slopes) in enumerate(zip(self.points, basis.points, strict=True)):
                xs[index], ys[index] = _sample(context, point.x, slopes), _sample(context, point.y, slopes)
        try:
            if not ys or xs == {}:
                raise NoFit(f"{self.y if not ys else self.x} has no values")
            x_unit, y_unit = next(iter(xs.values())).value.unit if xs else MINUTE, next(iter(ys.values())).value.unit
            parameters = self._parameters(x_unit, y_unit)
            points = _paired(ys, xs, context.progress["start"])
            x, y = np.array(points.x), np.array(points.y)
            x = (
                x * x_unit.scale + x_unit.offset + 273.15 * (x_unit.dimensions == TEMPERATURE)
                if self.model == "arrhenius"
                else x
            )
            errors = np.array(points.errors, dtype=float) if all(points.errors) else None
            found = await asyncio.get_running_loop().run_in_executor(None, fit, self.model, x, y, errors)
        except NoFit as why:
            for name in self._parameters(unit("K"), unit("")):
                context.result(None, name)
            message = f"`{self.model}` does not fit {self._what}: {why}"
            context.bench.recorder.emit(events.NoFit(message, run=context.session.run))
            return message
        said = []
        for name, (of, factor) in parameters.items():
            value, error = (each * factor for each in found.values[name])
            context.result(Quantity(value, of), name, error)
            said.append(f"{name} = {with_error(value, of.text, error)}")
        strays = f", less {counted(found.strays, 'stray')}" if found.strays else ""
        return f"`{self.model}` of {self._what}, from {counted(len(x), 'point')}{strays}: {', '.join(said)}"

    async def _series(self, context: Context, of: Expression) -> dict[object, Sample]:
        bench, start, end = context.bench, context.progress["start"], context.progress["end"]
        if (across := context.frame.variables.across) is not None and not of.channels:
            return across.get(of.text[1:], {})
        await bench.recorder.sync()
        if not of.channels:
            return await self._results(context, of.text[1:], -math.inf if start is None else start)
        readings, in_unit = bench.store.readings, context.lab.channel(of.text).unit

        def read() -> dict[object, Sample]:
            (series,) = (each for each in readings.series(bench.name) if each.channel == of.text)
            good = (each for each in readings.between(series, start, end) if each.value is not None)
            return {(of.text, at): Sample(at, Quantity(value or 0.0, in_unit)) for at, value, _ in good}

        return await bench.recorder.read(read)

    async def _results(self, context: Context, name: str, start: float) -> dict[object, Sample]:
        """From the journal, going back no further than need be."""
        frame, series = context.frame, context.frame.variables.series.get(name)
        if series is None:
            return {key: each for key, each in frame.variables.in_table(name).items() if each.at >= start}

        def read() -> dict[object, Sample]:
            entries = frame.bench.store.journal.results_backwards(frame.session.run, frame.trial)
            named = ((each.id, sample) for each in entries if (sample := samples_of(each).get(name)))
            with closing(entries):
                found = list(takewhile(lambda each: each[1].at >= start, islice(named, series.n)))
            return dict(reversed(found))

        return await frame.bench.recorder.read(read)

    def rehearse(self, rehearsal: Rehearsal) -> None:
        rehearsal.check(self, "over")
        units = {"x": MINUTE}
        for key in ("y", "x") if self.x or self.points else ("y",):
            with rehearsal.at("points" if self.points else key):
                values = [getattr(each, key).quantity(rehearsal) for each in self.points]
                units[key] = values[0].unit if values else self._unit_of(getattr(self, key), rehearsal)
                for value in values:
                    value.to(units[key])
        if "y" not in units or ((self.x or self.points) and units["x"] is MINUTE and rehearsal.problems):
            return
        for name, (of, _) in self._parameters(units["x"], units["y"]).items():
            rehearsal.result(of, name)
        named = rehearsal.points(self.y.text[1:]) if self.y and self.y.variables else np.inf
        if (points := len(self.points) or named) < fewest(self.model):
            raise InputError(
                f"`{self.model}` needs at least {fewest(self.model)} points, and {self._what} will have {points:g}"
            )

    def _unit_of(self, named: Expression, scope: Rehearsal) -> Unit:
        if named.text not in (*named.channels, *(f"${name}" for name in named.variables)):
            raise InputError("give one channel or one $name; `compute` can work out an expression first")
        if named.channels and not self.over:
            raise InputError("a channel needs `over`, the stretch of time up to now that is fitted")
        if named.variables & scope.variables.derived.keys() and scope.across is None:
            raise InputError(f"{named} is derived once, from the last values; `compute` it in each round to fit it")
        return named.quantity(scope).unit


def _sample(context: Context, expression: Expression, relative: dict[str, float]) -> Sample:
    """A point's x or y, with its error. `relative` gains its slopes, as shares of its value."""
    inputs = Inputs(context.scope, context.frame.variables)
    slopes = inputs.slopes(expression.quantity, value := expression.quantity(inputs))
    relative |= {name: slope / (abs(value.value) or 1.0) for name, slope in slopes.items() if slope}
    return Sample(0.0, value, inputs.error(slopes))


def _paired(ys: dict[object, Sample], xs: dict[object, Sample] | None, start: float | None) -> _Points:
    """Each y with the x of its trial; or else with the x of the same rank, if they are as many; or else the latest."""
    first = next(iter(ys.values()))
    if xs is None:
        pairs = [((each.at - (first.at if start is None else start)) / 60, each) for each in ys.values()]
    else:
        listed = list(xs.values())
        times, of = [each.at for each in listed], listed[0].value.unit
        if ys.keys() & xs.keys():
            chosen = [(xs[key], each) for key, each in ys.items() if key in xs]
        elif len(xs) == len(ys):
            chosen = list(zip(listed, ys.values(), strict=True))
        else:
            chosen = [(listed[at - 1], each) for each in ys.values() if (at := bisect_right(times, each.at))]
        pairs = [(x.value.to(of), y) for x, y in chosen]
    in_unit = first.value.unit
    errors = [each.error and each.error * each.value.unit.scale / in_unit.scale for _, each in pairs]
    return _Points([x for x, _ in pairs], [each.value.to(in_unit) for _, each in pairs], errors)
