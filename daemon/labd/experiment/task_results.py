"""A task's table of results as the run goes on, and the answers that are worked out from it.

Each row is traced back to measured ones by slopes. So an error counts each measurement once, however many ways it
takes, and a value from which the measurements cancel out is seen to rest on none.
"""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from labd.actions.propagation import Inputs
from labd.actions.series import Sample
from labd.actions.variables import Variables
from labd.config.lab import Lab
from labd.core.errors import InputError
from labd.core.expression import NoValue, Scope, parse
from labd.core.units import Quantity, unit
from labd.store.results import Result, results_of
from labd.store.rows import Answer, Entry
from labd.store.store import Store

UNKNOWN = "unknown"
NEGLIGIBLE = 1e-5  # of a value, if a measurement were twice what it is
TRACED = 100  # values of a mean or a sum that are traced one by one
_SCATTER = "scatter of "
_MEASURING = ("measure", "titrate", "ph_stat", "ask")  # for rows of 0.1.0, which do not say
_OF_ALL = ("mean", "sum", "sd", "count")
_ID = re.compile(r"m([1-9]\d{0,8})(?:\.(\w+))?")

# By measurement: how far the value moves if that one moves by its own size, and by its standard error.
Sources = dict[str, tuple[float, float]]


class TaskResults:
    def __init__(self, store: Store, run: str, lab: Lab) -> None:
        self._store, self._run, self._lab = store, run, lab
        self.rows: list[Result] = []  # the id `m3` is the third
        self.named: defaultdict[str, list[Result]] = defaultdict(list)
        self._unread: defaultdict[str, dict[object, Sample]] = defaultdict(dict)  # by name, from the call under way
        self._sources: dict[str, Sources] = {}
        self._inputs: dict[str, list[str]] = {}  # by row: the rows that it was worked out from
        self._settled: tuple[str, int] = ("", 0)  # an action up to which nothing can change, and the rows up to there

    def note(self, entry: Entry) -> None:
        """Let the next action of the same loop use what this one gave. Call it on the bench's loop."""
        for name, (value, text, error) in entry.given.items():
            if isinstance(value, float | int) and entry.status != "refused":
                self._unread[name][entry.id] = Sample(entry.ended or 0.0, Quantity(value, unit(text)), error)

    def refresh(self) -> None:
        """Read what the journal has gained. Call it between two of the run's actions."""
        self._unread.clear()
        journal, (last, count) = self._store.journal, self._settled
        entries = list(journal.after(self._run, last) if last else journal.of_run(self._run))
        while len(self.rows) > count:
            self.named[self.rows.pop().name].pop()
        for row in results_of(self._store, entries, count + 1):
            self._sources[row.id] = self._trace(row)
            names = [name for slopes in (row.basis.inputs, *row.basis.points) for name in slopes]
            self._inputs[row.id] = self._ids(names, whole=row.kind == "fit" and not row.basis.points)
            self.rows.append(row)
            self.named[row.name].append(row)
        if entries and all(each.ended is not None for each in entries):
            self._settled = entries[-1].id, len(self.rows)

    def find(self, name: str) -> list[Result]:
        """The row `m7`; or `m7.rate`, which that row's action also gave; or else all the rows of this name."""
        if self.named.get(name) or not (found := _ID.fullmatch(name)) or (number := int(found[1])) > len(self.rows):
            return self.named.get(name, [])
        row = self.rows[number - 1]
        if not found[2]:
            return [row]
        near = self.rows[max(number - 10, 0) : number + 10]
        return [each for each in near if each.action == row.action and each.name.endswith(f".{found[2]}")]

    def samples(self, name: str) -> dict[object, Sample]:
        rows = (each for each in self.find(name) if each.value is not None)
        found: dict[object, Sample] = {
            each.action: Sample(each.time, Quantity(each.value or 0.0, unit(each.unit)), each.error) for each in rows
        }
        return found | self._unread.get(name, {})

    def is_measured(self, row: Result) -> bool:
        return bool(self._sources[row.id])

    def answer(self, text: str, in_unit: str) -> Answer:
        """Raises InputError, with a correction for the model."""
        if text.strip().lower() == UNKNOWN:
            return Answer(in_unit, expression=UNKNOWN)
        if (expression := parse(text)).channels:
            raise InputError(f"`measure` {min(expression.channels)}, and give the id of that result, as in $m1")
        variables = Variables()
        variables.in_table, variables.missing = self.samples, self._missing

        def evaluate(scope: Scope) -> Quantity:
            return Quantity(expression.quantity(scope).to(in_unit), unit(in_unit))

        try:
            value = evaluate(inputs := Inputs(variables, variables))
        except NoValue as error:
            raise InputError(str(error)) from None
        if not math.isfinite(value.value):
            raise InputError(f"{expression} is not a finite number")
        sources = self._through(slopes := inputs.slopes(evaluate, value), value.value, "answer")
        spread = math.hypot(*(error for _, error in sources.values()))
        behind, unread = set[str](), set(self._ids(slopes))
        while unread:
            behind |= unread
            unread = {each for row in unread for each in self._inputs[row]} - behind
        rests_on = sorted(behind, key=lambda each: int(each[1:]))
        return Answer(in_unit, value.value, spread or None, bool(sources), expression.text, rests_on)

    def _ids(self, names: Iterable[str], *, whole: bool = False) -> list[str]:
        """Of the rows that these inputs stand for; with `whole`, of their whole series. Of a long one, the latest."""
        found = []
        for name in (each for each in names if each.startswith("$")):
            how, rows = self._rows(name)
            found += [
                each.id for each in (rows[-TRACED:] if whole or how in _OF_ALL or not rows else [_one(how, rows)])
            ]
        return found

    def _rows(self, name: str) -> tuple[str, list[Result]]:
        """For `$mean(x)`: `mean`, and the rows of x."""
        how, _, of = name[1:].removesuffix(")").rpartition("(")
        return how, self.find(of)

    def _missing(self, name: str) -> InputError:
        last = f"the ids go up to m{len(self.rows)}" if self.rows else "there are no results yet"
        return InputError(f"there is no result ${name}; {last}")

    def _trace(self, row: Result) -> Sources:
        basis, value = row.basis, row.value or 0.0
        size = (max(abs(value), row.error or 0.0) or 1.0, row.error or 0.0)
        if row.kind == "compute":
            return self._through(basis.inputs, value, row.id)
        if row.kind == "fit":  # its errors come from the scatter, so it is a measurement; twice the same is still one
            return {f"{row.name} {value!r}": size} if self._fits_measurements(row) else {}
        return {row.id: size} if (row.kind in _MEASURING if basis.measured is None else basis.measured) else {}

    def _fits_measurements(self, row: Result) -> bool:
        """Of listed points, each needs a measurement of its own. One may lack that, as the origin does."""
        if not (points := row.basis.points):
            names = (f"$sum({name[1:]})" if name.startswith("$") else name for name in row.basis.inputs)
            return any(self._of_input(name, row.id) for name in names)
        sources = [self._through(slopes, 1.0, row.id) for slopes in points]
        uses = Counter(source for each in sources for source in each)
        return sum(any(uses[source] == 1 for source in each) for each in sources) >= len(points) - 1

    def _through(self, slopes: Mapping[str, float], value: float, reader: str) -> Sources:
        total = _weighted((slope, self._of_input(name, reader)) for name, slope in slopes.items())
        moving = {source: each for source, each in total.items() if abs(each[0]) > NEGLIGIBLE * abs(value)}
        return moving and moving | {source: each for source, each in total.items() if source.startswith(_SCATTER)}

    def _of_input(self, name: str, reader: str) -> Sources:
        """`name` is a channel, a `$name` or a summary such as `$mean(name)`."""
        if not name.startswith("$"):
            known = self._lab.channels.get(name)
            return {f"{reader} {name}": (1.0, 0.0)} if known and known.observed else {}
        how, rows = self._rows(name)
        if not rows or how == "count":
            return {}
        if how not in _OF_ALL or len(rows) == 1:
            return self._sources[_one(how, rows).id]
        if not any(map(self.is_measured, rows)):
            return {}
        key, values = f"{name} up to {rows[-1].id}", [each.value or 0.0 for each in rows]
        weight = 1 / len(rows) if how == "mean" else 1.0
        error = 0.0 if how == "sd" else statistics.stdev(values) * math.sqrt(len(rows)) * weight
        if how == "sd" or len(rows) > TRACED:
            return {key: (max(map(abs, values)) or 1.0, error)}
        # The scatter of the values shows their errors, and more besides, so it takes the place of those.
        each_row = _weighted((weight, self._sources[row.id]) for row in rows)
        return {source: (size, 0.0) for source, (size, _) in each_row.items()} | {_SCATTER + key: (0.0, error)}


def _one(how: str, rows: list[Result]) -> Result:
    extreme = {"min": min, "max": max}.get(how)
    return extreme(rows, key=lambda each: each.value or 0.0) if extreme else rows[0 if how == "first" else -1]


def _weighted(parts: Iterable[tuple[float, Sources]]) -> Sources:
    total: Sources = {}
    for weight, sources in parts:
        for source, (size, error) in sources.items():
            before = total.get(source, (0.0, 0.0))
            total[source] = before[0] + weight * size, before[1] + weight * error
    return total
