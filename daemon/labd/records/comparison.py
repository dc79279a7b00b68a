"""Any result, parameter or channel against any other, for one run or several, perhaps with a fit."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from labd.actions.fitted import MINUTE, Points, fit_points, label, paired
from labd.actions.series import Sample
from labd.core.errors import InputError
from labd.core.text import counted
from labd.core.units import Quantity, Unit, unit
from labd.observe.fitting import NoFit
from labd.records.chart import COLOURS, Chart
from labd.records.conditions import variables_of
from labd.records.curves import curve_charts
from labd.records.run_context import period
from labd.store.results import Result, results
from labd.store.rows import Curve, Run
from labd.store.store import Store

TIME, TRIAL = "elapsed time", "trial"  # no parameter has a space in its name
MOST_POINTS = 600  # of one run that are drawn
Samples = dict[object, Sample]


class Quantities:
    """What a run has that can be plotted. A value that is a trial's only one has that trial's number as its key."""

    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run, self.period = store, run, period(store, run)
        variables_of(run, None)  # defines its lab's own units
        theirs = run.details.uses
        series = store.readings.series(run.bench) if self.period else []
        self.channels = {each.channel: each for each in series if each.channel.partition(".")[0] in theirs}

    @cached_property
    def _of_trials(self) -> dict[str, Samples]:
        found = defaultdict[str, Samples](dict)
        for trial in self._store.trials.of_run(self._run.id):
            measured = trial.results if trial.sound else {}
            for name, value in {TRIAL: trial.number, **trial.parameters, **measured}.items():
                if not isinstance(value, str):
                    found[name][trial.number] = Sample(
                        trial.started, Quantity(value, unit(self._run.details.units.get(name, "")))
                    )
        return found

    def names(self) -> dict[str, list[str]]:
        """By kind."""
        named = self._store.journal.names_of_results(self._run.id)
        others = [name for name in dict.fromkeys([*self._of_trials, *named]) if name not in self.channels]
        return {"Parameters and results": others, "Channels": sorted(self.channels)}

    def samples(self, name: str, *, when_measured: bool) -> Samples:
        """A parameter counts from its trial's start or, if `when_measured`, from that trial's last result."""
        if (series := self.channels.get(name)) and self.period:
            seen, of = self._store.readings.outline(series, *self.period, MOST_POINTS), unit(series.unit)
            readings = zip(seen.times, seen.levels, strict=True)
            return {at: Sample(at, Quantity(level, of)) for at, level in readings if not math.isnan(level)}
        rows = [each for each in self._rows if each.name == name and each.value is not None]
        by_trial = len({each.trial for each in rows} - {None}) == len(rows)
        if rows or name not in self._of_trials:
            return {each.trial if by_trial else each.action: _sample(each) for each in rows}
        before_cleanup = (each for each in self._rows if "/cleanup/" not in each.action) if when_measured else ()
        last: dict[object, float] = {each.trial: each.time for each in before_cleanup}
        return {key: each._replace(at=last.get(key, each.at)) for key, each in self._of_trials[name].items()}

    @cached_property
    def _rows(self) -> list[Result]:
        """A late result has the time at which its sample was taken."""
        trials, journal = self._store.trials.of_run(self._run.id), self._store.journal
        spoilt = {each.number for each in trials if each.unmet or each.status == "failed"}
        return [
            row._replace(time=asked.started)
            if row.kind == "await_result" and (asked := journal.get(row.action))
            else row
            for row in results(self._store, self._run)
            if row.trial not in spoilt
        ]


def _sample(row: Result) -> Sample:
    return Sample(row.time, Quantity(row.value or 0.0, unit(row.unit)), row.error)


@dataclass
class Comparison:
    charts: list[Chart] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)  # a run, and what there is to say of it


def compare(store: Store, run: Run, others: Sequence[str], x: str, y: str, model: str | None) -> Comparison:
    """The others are put into the units of the first that has points. One that cannot be shown gets a note."""
    found, curves, units = Comparison(), dict[str, Curve](), None
    names = list(dict.fromkeys([run.id, *others]))
    found.notes = [(name, f"left out, since a plot takes {COLOURS} runs") for name in names[COLOURS:]]
    for name in names[:COLOURS]:
        try:
            each = store.run(name)
            points, units = _points(Quantities(store, each), x, y, units)
            curve = curves[each.id] = points.curve(label(x, units[0]), label(y, units[1]), MOST_POINTS)
            said = counted(len(points.x), "point") + (f", of which {MOST_POINTS} are drawn" if curve.count else "")
            if model:
                fitted = fit_points(model, points, *units, curve)
                said = f"{fitted.text}; from {said}{fitted.left_out}"
        except NoFit as why:
            said = f"`{model}` does not fit: {why}"
        except InputError as error:
            said = str(error)
        found.notes.append((name, said))
    found.charts = curve_charts(curves, joined=x in (TIME, TRIAL) and not model) if curves else []
    return found


def _points(known: Quantities, x: str, y: str, units: tuple[Unit, Unit] | None) -> tuple[Points, tuple[Unit, Unit]]:
    by_time = x in known.channels or y in known.channels
    ys = known.samples(y, when_measured=by_time or x == TIME)
    xs = None if x == TIME else known.samples(x, when_measured=by_time)
    if not ys or xs == {} or not known.period:
        raise InputError(f"it has no values of {x if ys else y}")
    start, end = known.period
    if xs and y in known.channels and x not in known.channels:  # a channel as it was at each of the few results
        turned = paired(xs, ys, None, by_time=True)
        points = Points(turned.y, turned.x, [None] * len(turned.x))
    else:
        points = paired(ys, xs, start, by_time=by_time)
    if not points.x:
        raise InputError(f"none of its values of {y} has a value of {x}")
    own = (next(iter(xs.values())).value.unit if xs else MINUTE, next(iter(ys.values())).value.unit)
    units = units or (unit("h") if not xs and end - start > 3 * 3600 else own[0], own[1])
    across = [Quantity(each, own[0]).to(units[0]) for each in points.x]
    up = [Quantity(each, own[1]).to(units[1]) for each in points.y]
    errors = [each and each * own[1].scale / units[1].scale for each in points.errors]
    return Points(across, up, errors), units
