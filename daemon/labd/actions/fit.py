import asyncio
import math
from contextlib import closing
from itertools import islice, takewhile
from typing import Self

from pydantic import Field, model_validator

from labd.actions.arguments import Condition, Interval
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.fitted import MINUTE, ModelName, fit_points, label, paired, parameters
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
from labd.core.text import counted
from labd.core.units import Quantity, Unit, unit
from labd.observe.fitting import NoFit, fewest
from labd.store.rows import Basis

KEPT = 60  # points, for its plot


class Point(Section):
    x: Condition
    y: Condition


class Fit(Action):
    """Fit a model, and get its parameters with errors: to the channel `y` `over` the last stretch, or to `points`."""

    kind = "fit"
    offered = {"model": "", "y": "probe.temperature", "over": "10 min", "points": '[{"x": "30 degC", "y": "$m3"}]'}

    model: ModelName  # the curve
    y: Condition | None = None  # a channel, or a $name that has several values
    x: Condition | None = None  # by default the time
    over: Interval | None = None  # the stretch of time up to now that is fitted
    points: list[Point] = Field([], max_length=200)  # in place of `y` and `x`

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
            points = paired(ys, xs, context.progress["start"])
            x_name, y_name = (self.x or "time", self.y) if self.y else ("x", "y")
            curve = basis.curve = points.curve(label(x_name, x_unit), label(y_name, y_unit), KEPT)
            loop = asyncio.get_running_loop()
            found = await loop.run_in_executor(None, fit_points, self.model, points, x_unit, y_unit, curve)
        except NoFit as why:
            for name in parameters(self.model, unit("K"), unit("")):
                context.result(None, name)
            basis.summary = {"does not fit": str(why)}
            message = f"`{self.model}` does not fit {self._what}: {why}"
            context.bench.recorder.emit(events.NoFit(message, run=context.session.run))
            return message
        for name, (value, error) in found.values.items():
            context.result(value, name, error)
        basis.summary = found.worded()
        return f"`{self.model}` of {self._what}, from {counted(len(points.x), 'point')}{found.left_out}: {found.text}"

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
        for name, (of, _) in parameters(self.model, units["x"], units["y"]).items():
            rehearsal.result(of, name)
        named = rehearsal.points(self.y.text[1:]) if self.y and self.y.variables else math.inf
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
