"""A run as tidy tables: one row for each thing that happened, read from the store as it is written out."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

from labd.core.errors import NotFound
from labd.core.reading import Reading
from labd.records.results import answers
from labd.records.run_context import period
from labd.store.readings import Point, Series
from labd.store.results import results
from labd.store.rows import Entry, Run
from labd.store.store import Store

PAGE = 10_000  # readings
Kind = Literal["text", "number", "integer", "boolean", "time", "json"]  # a time is UTC, in s


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    unit: str = ""

    @property
    def heading(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name


@dataclass(frozen=True)
class Table:
    """One table of an export. Each call of `rows` reads it again from the start; None is an empty cell."""

    name: str
    description: str
    columns: list[Column]
    rows: Callable[[], Iterable[tuple[Any, ...]]]
    by_channel: Callable[[], Iterable[tuple[Run, Series, Iterator[Point]]]] | None = None  # the readings, as stored


def tables(store: Store, run: Run) -> list[Table]:
    """Every row ends with its run and whether that was simulated, so that tables can be joined end to end."""

    def marked(table: Table) -> Table:
        mark, columns = (run.id, run.simulated), [*table.columns, Column("run", "text"), Column("simulated", "boolean")]
        return replace(table, columns=columns, rows=lambda: (row + mark for row in table.rows()))

    makers = (_readings, _actions, _doses, _trials, _results, _steps, _events, *([_answers] if answers(run) else []))
    return [marked(make(store, run)) for make in makers]


def table_named(store: Store, run: Run, name: str) -> Table:
    """Any but the readings, which are read a channel at a time."""
    if name not in (found := {each.name: each for each in tables(store, run) if not each.by_channel}):
        raise NotFound("table", name, found)
    return found[name]


def as_json(table: Table) -> dict[str, Any]:
    return {"columns": [*map(vars, table.columns)], "rows": list(table.rows())}


def channels_of(store: Store, run: Run) -> dict[str, str]:
    """Each with its unit. One whose unit was changed in the lab file has the one in which the run read it."""
    times = period(store, run)
    series = store.readings.series(run.bench) if times else ()
    return {each.channel: each.unit for each in series if times and next(store.readings.between(each, *times), None)}


def readings_after(store: Store, run: Run, channel: str, after: float) -> list[Reading]:
    """The next few of one channel, so that no request keeps the daemon busy for long. None are left at the end."""
    if channel not in (units := channels_of(store, run)) or not (times := period(store, run)):
        raise NotFound("channel", channel, units)
    (series,) = (
        each for each in store.readings.series(run.bench) if (each.channel, each.unit) == (channel, units[channel])
    )
    return list(islice(store.readings.between(series, max(times[0], after + 0.001), times[1]), PAGE))


def _columns(**kinds: Kind | tuple[Kind, str]) -> list[Column]:
    return [Column(name, *((kind,) if isinstance(kind, str) else kind)) for name, kind in kinds.items()]


def _readings(store: Store, run: Run) -> Table:
    times, began = period(store, run), run.started or 0

    def by_channel() -> Iterator[tuple[Run, Series, Iterator[Point]]]:
        for series in store.readings.series(run.bench):
            yield run, series, store.readings.points(series.id, *(round(each * 1000) for each in times or (1, 0)))

    def rows() -> Iterator[tuple[Any, ...]]:
        for _, series, points in by_channel():
            for at, stored in points:
                value, reason = (None, stored) if isinstance(stored, str) else (stored, None)
                yield at / 1000, round(at - began * 1000) / 1000, series.channel, value, series.unit, reason or None

    columns = _columns(time="time", elapsed=("number", "s"), channel="text", value="number", unit="text", error="text")
    description = "Every reading, by channel and time. A bad one has an error and no value."
    return Table("readings", description, columns, rows, by_channel)


def _table(name: str, about: str, columns: list[Column], read: Callable[[], Iterable[Any]], **fields: str) -> Table:
    """A row for each object that `read` gives. A column is the attribute of its name, unless `fields` maps it."""

    def cell(row: Any, column: Column) -> Any:
        value = getattr(row, fields.get(column.name, column.name))
        return json.dumps(value) if column.kind == "json" else value

    return Table(name, about, columns, lambda: (tuple(cell(row, each) for each in columns) for row in read()))


def _actions(store: Store, run: Run) -> Table:
    columns = _columns(id="text", step="integer", trial="integer", action="text", arguments="json", actor="text")
    columns += _columns(status="text", started="time", ended="time", message="text", results="json")
    description = (
        "Every action, with who asked for it and how it ended. Each result is a value and its unit. `confirmed` and"
        " `uncertain` are the sums of its rows in doses, and include what was settled after its message was written."
    )

    def entries() -> Iterator[Entry]:
        for entry in store.journal.of_run(run.id):
            given = entry.results | {name: (value, unit) for name, (value, unit, _) in entry.given.items()}
            yield replace(entry, results={name: each for name, each in given.items() if each[0] is not None})

    table = _table("actions", description, columns, entries, action="kind")

    def rows() -> Iterator[tuple[Any, ...]]:
        moved = {
            action: (round(low, 9), round(high - low, 9))
            for action, (low, high) in store.transfers.by_action(run).items()
        }
        return (row + moved.get(row[0], (None, None)) for row in table.rows())

    return replace(table, columns=columns + _columns(confirmed=("number", "mL"), uncertain=("number", "mL")), rows=rows)


def _doses(store: Store, run: Run) -> Table:
    millilitres: tuple[Kind, str] = ("number", "mL")
    columns = _columns(action="text", pump="text", source="text", into="text", started="time", ended="time")
    columns += _columns(requested=millilitres, confirmed=millilitres, uncertain=millilitres, rate=("number", "mL/min"))
    columns += _columns(status="text", reason="text", air=millilitres)
    description = (
        "Every start of a pump. It moved the liquid that is confirmed, and at most what is uncertain on top of that."
        " `air` is what it pumped after its source was empty."
    )
    fields = {"into": "target", "confirmed": "liquid", "uncertain": "maybe_liquid"}
    return _table("doses", description, columns, lambda: store.transfers.of_owner(run.bench, run.id), **fields)


def _trials(store: Store, run: Run) -> Table:
    trials, units = store.trials.of_run(run.id), run.details.units
    goal = run.details.goal
    best = {each.number for each in goal.leaders(trials)} if goal else set()
    first = _columns(trial="integer", sample="text", status="text")
    last = _columns(best="boolean", decider="text", started="time", ended="time", disturbed="boolean", reason="text")
    last += _columns(unmet="text", repeats="integer")
    taken = {"run", "simulated", *(column.heading for column in first + last)}
    choices = {name for trial in trials for name, value in trial.parameters.items() if isinstance(value, str)}
    named = [
        Column(f"{name} (value)" if name in taken and not unit else name, "text" if name in choices else "number", unit)
        for name, unit in units.items()
    ]

    def rows() -> Iterator[tuple[Any, ...]]:
        for each in trials:
            values = map((each.parameters | each.results).get, units)
            rest = each.number in best, each.decider, each.started, each.ended, each.disturbed, each.reason, each.unmet
            yield each.number, each.sample, each.status, *values, *rest, each.repeats

    description = "Every trial. A failed one has no results, and one with `unmet` did not get its conditions."
    return Table("trials", description, first + named + last, rows)


def _results(store: Store, run: Run) -> Table:
    columns = _columns(id="text", name="text", trial="integer", round="integer", time="time", value="number")
    columns += _columns(unit="text", error="number", action="text", text="text")
    description = "Every value that an action gave, with its standard error where that is known. A word is in `text`."
    return _table("results", description, columns, lambda: results(store, run))


def _answers(store: Store, run: Run) -> Table:
    columns = _columns(name="text", value="number", unit="text", error="number", supported="boolean", expression="text")
    rows = [(name, a.value, a.unit, a.error, a.supported, a.expression) for name, a in answers(run).items()]
    description = "What the task was to find out. A value is `supported` only if it depends on a measured result."
    return Table("answers", description, columns, lambda: rows)


def _steps(store: Store, run: Run) -> Table:
    columns = _columns(step="integer", time="time", decider="text", calls="json", why="text", observations="json")
    columns += _columns(input_tokens="integer", output_tokens="integer")
    description = "Every decision, with who made it, why, and what was observed after it."
    return _table("steps", description, columns, lambda: store.steps.of_run(run.id), step="number", time="at")


def _events(store: Store, run: Run) -> Table:
    columns = _columns(time="time", kind="text", actor="text", message="text", data="json")
    description = "What happened to the run, and to its bench meanwhile."
    return _table("events", description, columns, lambda: store.events.during(run), time="at")
