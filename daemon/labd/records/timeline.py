"""Readings against setpoints over time, with trials, doses, holds and what the observer sees."""

import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from labd.core import events
from labd.core.observation import Event
from labd.core.reading import Reading
from labd.core.text import counted, span
from labd.observe import observe
from labd.records.amounts import amount, symbol, volume
from labd.records.chart import COLOURS, Axis, Chart, clock_axis, number_axis, stepped
from labd.records.conditions import requested, setpoints_of, variables_of
from labd.records.rendering import clock
from labd.records.run_context import file_data
from labd.store.readings import Outline, Series
from labd.store.rows import Run, Trial
from labd.store.store import Store

COLUMNS = 600  # slices of time across a plot; the highest and lowest reading of each is drawn
MARKS = 120  # the most marks of one kind across a plot; doses that lie closer are merged
AFTER_A_DOSE = 120.0  # s in which a spike may be the liquid mixing, and is not marked as a fault
DENSE = 40  # a pump with more marks than this has a plot of its rate instead
OBSERVED_TRIALS = 30  # with more trials in view, only faults are marked
WANTED = ("setpoint", "target")
COMMANDED = (*WANTED, "speed", "power", "position")  # labd sets these, so a step in them is no event
FAULTS = ("spike", "dropout", "stuck", "gap")
KEY = {"event": "observed event", "fault": "spike or sensor fault", "bad": "no valid reading"}
KEY |= {"held": "held", "trip": "trip"}


@dataclass(frozen=True)
class _Trace:
    series: Series
    outline: Outline

    @property
    def name(self) -> str:
        return self.series.channel.partition(".")[2]

    @property
    def values(self) -> list[float]:
        return [reading.value for reading in self.outline.extremes if reading.value is not None]


class Timeline:
    def __init__(self, store: Store, run: Run, trials: list[Trial], start: float, end: float) -> None:
        self._store, self._run, self._start, self._end = store, run, start, max(end, start + 1)
        self._trials = [trial for trial in trials if trial.started < self._end and (trial.ended or self._end) > start]
        self._axis, self._column = clock_axis(start, self._end), (self._end - start) / COLUMNS
        valves = ((name.partition(".")[0], each) for name, each in setpoints_of(run.lab).items() if each.positions)
        self._positions = {f"{owner}.{each.readback}": each.positions for owner, each in valves if each.readback}

    @cached_property
    def _dose_times(self) -> list[float]:
        return sorted(self._store.transfers.doses(self._run, self._start - AFTER_A_DOSE, self._end))

    def charts(self) -> list[Chart]:
        (doses, rates), holds, targets = self._doses(), list(self._holds()), self._ph_targets()
        kinds = {pump: f"dose d{number % COLOURS}" for number, pump in enumerate(sorted(doses))}
        charts = [self._rates(rates)] if rates else []
        trips = list(self._store.events.during(self._run, [events.Trip]))
        trips = [trip for trip in trips if self._start <= trip.at <= self._end + 60]
        for title, traces in self._panels():
            values = [value for trace in traces for value in trace.values]
            values += [piece[0][1] for trace in traces for piece in targets.get(trace.series.channel, ())]
            minor = title == "Delivered" or len(set(values)) < 3 or all(each.name in COMMANDED for each in traces)
            y = number_axis(values, max_ticks=4 if minor else 7)
            if positions := self._positions.get(title):
                ends = number_axis([*values, *positions.values()])
                y, minor = Axis(ends.low, ends.high, [(at, name) for name, at in positions.items()]), len(positions) < 6
            chart = Chart(title, self._axis, y, "time low" if minor else "time", symbol(traces[0].series.unit))
            for trial in self._trials if 1 < len(self._trials) <= MARKS else ():
                xs, kind = (trial.started, trial.ended or self._end), "trial odd" if trial.number % 2 else "trial"
                chart.box(kind, xs, f"Trial {trial.number}", text=str(trial.number))
            for since, until, reason in holds:
                chart.box("held", (since, until), f"Held for {span(until - since)}: {reason}")
            for trip in trips:
                chart.box("trip", (trip.at, trip.at), f"Trip at {clock(trip.at)}: {trip.message}")
            for colour, trace in enumerate(traces):
                self._draw(chart, trace, colour)
            for channel in targets.keys() & {trace.series.channel for trace in traces}:
                chart.line("target", f"c{len(traces) % COLOURS} wanted", targets[channel])
            for pump in () if minor else kinds:
                for at, text in doses[pump]:
                    chart.mark(kinds[pump], at, None, text)
            used = {mark.kind for mark in chart.marks + chart.boxes}
            chart.key = [(kind, f"dose of {pump}") for pump, kind in kinds.items() if kind in used]
            chart.key += [(kind, meaning) for kind, meaning in KEY.items() if kind in used]
            charts.append(chart)
        return sorted(charts, key=lambda chart: (chart.kind, chart.unit != "°C"))

    def _panels(self) -> Iterator[tuple[str, list[_Trace]]]:
        """Group the channels into plots by unit. A heater under cascade control runs far hotter, so gets its own."""
        run, readings = self._run, self._store.readings
        containers = file_data(run.lab).get("containers") or {}
        stations = (file_data(run.lab).get("stations") or {}).values() if run.details.station else ()
        elsewhere = {name for each in stations for name in each.values()} - run.details.uses
        heats = (each.arguments for each in self._store.journal.of_kind(run.id, "heat"))
        steering, groups = {each["heater"] for each in heats if each.get("control")}, defaultdict(list)
        for series in readings.series(run.bench):
            owner, _, name = series.channel.partition(".")
            theirs = name in ("delivered", "target") and owner not in run.details.claims
            if owner in containers or owner in elsewhere or theirs or (name == "target" and not steering):
                continue
            trace = _Trace(series, readings.outline(series, self._start, self._end, COLUMNS))
            if name == "delivered":
                if (before := readings.at(series, self._start)) and self._start > (run.started or 0):
                    trace.outline.extremes.insert(0, before._replace(at=self._start))
                if any(trace.values):
                    groups["Delivered", series.unit].append(trace)
            elif trace.outline.extremes and series.channel in self._positions:
                groups[series.channel, series.unit].append(trace)
            elif trace.outline.extremes:
                apart = owner in steering and name != "target" and series.unit == "degC"
                groups[f"Heater {owner}" if apart else "", series.unit].append(trace)
        for (title, unit), traces in sorted(groups.items()):
            traces.sort(key=lambda trace: trace.name in WANTED)
            names = ", ".join(dict.fromkeys(trace.name.replace("_", " ") for trace in traces[:COLOURS]))
            usual = {"degC": "Temperature", "pH": "pH"}.get(unit) or names[0].upper() + names[1:]
            for first in range(0, len(traces), COLOURS):
                yield title or usual, traces[first : first + COLOURS]

    def _draw(self, chart: Chart, trace: _Trace, colour: int) -> None:
        channel, extremes = trace.series.channel, trace.outline.extremes
        kind = f"c{colour} wanted" if trace.name in WANTED else f"c{colour}"
        if trace.name == "delivered":
            chart.line(channel, kind, [stepped(_points(extremes), self._end)])
            return
        stretches = list(self._stretches(trace.outline))
        pieces = [_points(each) for each in stretches]
        chart.line(
            channel,
            kind,
            [stepped(each, each[-1][0]) for each in pieces if each] if channel in self._positions else pieces,
        )
        for bad in (stretch for stretch in stretches if stretch[0].value is None):
            foot = (chart.y.low, chart.y.low + (chart.y.high - chart.y.low) * 0.06)
            chart.box("bad", (bad[0].at, bad[-1].at), f"{channel} at {clock(bad[0].at)}: {bad[0].reason}", foot)
        if trace.name not in COMMANDED and channel not in self._positions and (good := _points(extremes)):
            for at, event in self._observed(trace):
                level = good[min(bisect_left(good, (at - 0.001,)), len(good) - 1)][1]
                text = f"{channel} at {clock(at)}: {describe(event, trace.series.unit)}"
                chart.mark(
                    "fault" if event.kind in FAULTS and not self._mixing(at, event) else "event", at, level, text
                )

    def _mixing(self, at: float, event: Event) -> bool:
        if event.kind != "spike":
            return False
        return bisect_left(self._dose_times, at - AFTER_A_DOSE) < bisect_left(self._dose_times, at + self._column)

    def _stretches(self, outline: Outline) -> Iterator[list[Reading]]:
        """Runs of good readings and of bad ones. A line is never drawn across a time with no readings."""
        usual = statistics.median([b - a for a, b in pairwise(outline.times)] or [0])
        longest = 5 * max(usual, self._column)
        for _, alike in groupby(outline.extremes, lambda reading: reading.value is None):
            stretch: list[Reading] = []
            for reading in alike:
                if stretch and reading.at - stretch[-1].at > longest:
                    yield stretch
                    stretch = []
                stretch.append(reading)
            yield stretch

    def _observed(self, trace: _Trace) -> Iterator[tuple[float, Event]]:
        """The observer's events. It sees one trial at a time, or it would take repeated trials for an oscillation."""
        times, levels, unit = trace.outline.times, trace.outline.levels, trace.series.unit
        many = len(self._trials) > OBSERVED_TRIALS
        if many and trace.outline.averaged:  # in averaged readings it would find nothing that the line hides
            return
        cuts = [0, *(bisect_left(times, trial.started) for trial in self._trials[1:] if not many), len(times)]
        for first, last in pairwise(cuts):
            for event in observe(times[first:last], levels[first:last], unit=unit).events:
                at = times[first] + event.at
                # Spikes cannot be told in averaged readings or at a trial's end, and a balance at rest is not stuck.
                doubtful = {"spike": trace.outline.averaged or at >= times[last - 1], "stuck": unit == "g"}
                if not doubtful.get(event.kind) and (event.kind in FAULTS or not many):
                    yield at, event

    def _ph_targets(self) -> dict[str, list[list[tuple[float, float]]]]:
        """By channel, the pH that each pH-stat was to keep. No instrument has that as a setpoint."""
        targets, trials = defaultdict(list), {trial.number: trial for trial in self._trials}
        for entry in self._store.journal.of_kind(self._run.id, "ph_stat"):
            since, until = max(entry.started, self._start), min(entry.ended or self._end, self._end)
            to = requested(entry.arguments["to"], "pH", variables_of(self._run, trials.get(entry.trial or 0)))
            if since < until and not isinstance(to, str):
                targets[entry.arguments["channel"]].append([(since, to), (until, to)])
        return targets

    def _doses(self) -> tuple[dict[str, list[tuple[float, str]]], dict[str, list[float]]]:
        """By pump: its marks or, where those would merge into a band, the mL of each bin of time."""
        marks, bins = defaultdict(list), defaultdict[str, list[float]](lambda: [0.0] * MARKS)
        for at, pump, count, moved, doubt in self._store.transfers.binned(self._run, self._start, self._end, MARKS):
            text = f"{pump} at {clock(at)}: {volume(moved, moved + doubt)} in {counted(count, 'dose')}"
            marks[pump].append((at, text))
            bins[pump][min(int((at - self._start) / (self._end - self._start) * MARKS), MARKS - 1)] += moved
        dense = {pump: bins[pump] for pump, each in marks.items() if len(each) > DENSE}
        return {pump: each for pump, each in marks.items() if pump not in dense}, dense

    def _rates(self, bins: dict[str, list[float]]) -> Chart:
        width = (self._end - self._start) / MARKS
        rates = {pump: [moved / width * 3600 for moved in each] for pump, each in bins.items()}
        y = number_axis([0, *map(max, rates.values())], max_ticks=4)
        chart = Chart(f"Dosing, as a mean over each {span(width)}", self._axis, y, "time low", "mL/h")
        for number, (pump, each) in enumerate(rates.items()):
            points = [(self._start + index * width, rate) for index, rate in enumerate(each)]
            chart.line(pump, f"c{number % COLOURS}", [stepped(points, self._end)])
        return chart

    def _holds(self) -> Iterator[tuple[float, float, str]]:
        begun = {}
        for event in self._store.events.during(self._run, [events.Hold, events.Lifted]):
            if event.run is None or event.at >= self._end:
                continue
            if isinstance(event, events.Hold):
                begun[event.key] = event
            elif isinstance(event, events.Lifted) and (hold := begun.pop(event.key, None)) and event.at > self._start:
                yield hold.at, event.at, hold.message
        yield from ((hold.at, self._end, hold.message) for hold in begun.values())


def describe(event: Event, unit: str) -> str:
    facts = (
        event.size and f"{event.size:+.3g} {'K' if unit == 'degC' else unit}",
        event.level is not None and f"at {amount(event.level, unit)}",
        event.period and f"period {span(event.period)}",
        event.duration and f"for {span(event.duration)}",
    )
    return ", ".join([event.kind, *(str(fact) for fact in facts if fact)])


def _points(readings: list[Reading]) -> list[tuple[float, float]]:
    return [(reading.at, reading.value) for reading in readings if reading.value is not None]
