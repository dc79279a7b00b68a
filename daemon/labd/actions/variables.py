"""What `$name` stands for: a parameter, an action's result, or a result derived from those."""

import math
import re
from collections.abc import Callable, Mapping
from copy import copy
from functools import reduce
from typing import Any

from labd.actions.naming import recalled, stored
from labd.actions.series import Sample, Series
from labd.core.errors import InputError, LabdError
from labd.core.expression import Expression, NoValue
from labd.core.quantity import Constants
from labd.core.units import Quantity, unit
from labd.store.rows import Entry, Results


class Variables(Constants):
    def __init__(self, derived: Mapping[str, Expression] | None = None) -> None:
        self.derived = derived or {}
        self.values: dict[str, Quantity | str] = {}
        self.missing: Callable[[str], Exception] = lambda name: NoValue(f"${name} has no value yet")
        self.series: dict[str, Series] = {}  # of the results that are quantities
        self.local: Mapping[str, Quantity | str] = {}  # a loop's and a procedure's own names
        self.across: dict[str, dict[object, Sample]] | None = None  # in an analysis: each name's value in each trial
        self.in_table: Callable[[str], dict[object, Sample]] = lambda name: {}  # for a task: `$m3`, and unnamed results
        self.on_noted: Callable[[Entry], object] = lambda entry: None
        self.dry = False  # in a rehearsal a summary has a unit, but no value
        self.round: float | None = None  # of the innermost loop
        self._deriving: list[str] = []
        self._derived_now: dict[str, Quantity | LabdError] = {}

    def within(self, names: Mapping[str, Quantity | str], round: float | None = None) -> "Variables":
        """The same results, for the actions inside a loop or a procedure."""
        inner = copy(self)
        inner.local, inner.round = {**self.local, **names}, self.round if round is None else round
        return inner

    def variable(self, name: str) -> Quantity | str:  # type: ignore[override]
        if name.endswith(")") and self.dry:
            how, _, of = name[:-1].partition("(")
            one = self.sample(f"last({of})" if how == "sd" else name).value.unit
            return Quantity(math.nan, one.difference if how == "sd" else one)
        if name.endswith(")"):
            return self.sample(name).value
        if name in self.local or name in self.values:
            return self.local[name] if name in self.local else self.values[name]
        if name not in self.derived:
            if name == "round" and self.round is not None:
                return Quantity(self.round, unit(""))
            if samples := self.in_table(name):
                return next(reversed(samples.values())).value
            raise self.missing(name)
        if name in self._deriving:
            raise InputError(f"${name} is derived from itself")
        if name not in self._derived_now:
            self._derive(name)
        known = self._derived_now[name]
        if not self._deriving:
            self._derived_now.clear()
        if isinstance(known, Exception):
            raise known
        return known

    def _derive(self, name: str) -> None:
        """Each result is worked out once for one question, and its inputs before it, which keeps the stack shallow."""
        self._deriving.append(name)
        try:
            for other in sorted(self.derived[name].variables & self.derived.keys()):
                if other not in self._deriving and other not in self._derived_now and other not in self.values:
                    self._derive(other)
            self._derived_now[name] = self.derived[name].quantity(self)
        except LabdError as error:
            self._derived_now[name] = error
        finally:
            self._deriving.pop()

    def sample(self, name: str) -> Sample:
        """A result's last value, or a summary such as `mean(yield)`, with its standard error if that is known."""
        how, _, of = name.removesuffix(")").rpartition("(")
        if how and of in self.derived and self.across is None:
            raise InputError(f"${of} is derived once, from the last values; `compute` it in each round to summarize it")
        series = self.series.get(of) if how or of in self.values else None
        if series is None and of not in self.values and (samples := [*self.in_table(of).values()]):
            series = reduce(Series.plus, samples[1:], Series.of(samples[0])) if how else Series.of(samples[-1])
        if series is None or of in self.local:
            try:
                value = self.variable(of)
            except NoValue:
                if how == "count":
                    return Sample(0.0, Quantity(0.0, unit("")))
                raise
            if isinstance(value, str):
                raise InputError(f"${of} is a word, not a quantity")
            series = Series.of(Sample(0.0, value))
        return series.summary(how or "last", of)

    def adopt(self, results: Results) -> None:
        """Take over the last values, as the journal holds them."""
        for name, (value, text) in results.items():
            if value is None:
                self.values.pop(name, None)
            else:
                self.values[name] = value if isinstance(value, str) else Quantity(value, unit(text))

    def note(self, entry: Entry) -> None:
        """Take over an action's results. Once it has ended, add its own to their series: call this once for each."""
        self.adopt(entry.results)
        for name, sample in samples_of(entry).items():
            self.add(name, sample)
        self.on_noted(entry)

    def add(self, name: str, sample: Sample) -> None:
        self.series[name] = self.series[name].plus(sample) if name in self.series else Series.of(sample)

    def stored(self) -> dict[str, Any]:
        return {"values": stored(self.values), "series": {name: each.stored() for name, each in self.series.items()}}

    def recall(self, kept: Mapping[str, Any]) -> None:
        self.values |= recalled(kept["values"])
        self.series |= {name: Series.recall(each) for name, each in kept["series"].items()}

    def fill_in(self, text: str) -> str:
        """Put values in for the `$names` in a message. Any other dollar sign stays."""

        def value(match: re.Match[str]) -> str:
            name, dot, rest = match[1].partition(".")  # in `$trial.csv`, only `trial` is a name
            name, rest = (match[1], "") if match[1] in self.values else (name, dot + rest)
            known = name in {*self.values, *self.derived, *self.local} or (name == "round" and self.round)
            return f"{self.variable(name)}{rest}" if known else match[0]

        return re.sub(r"\$([^\W\d]\w*(?:\.\w+)?)", value, text)

    def shown(self, text: str) -> str:
        """`fill_in`, for a view: while a derived result in it has no value, it stays as it is written."""
        try:
            return self.fill_in(text)
        except LabdError:
            return text


def samples_of(entry: Entry) -> dict[str, Sample]:
    """The quantities that an action which has ended gave under a name of its own."""
    return {
        name: Sample(entry.ended, Quantity(value, unit(text)), error)
        for name, (value, text, error) in entry.own_values().items()
        if entry.ended is not None and name in entry.results and isinstance(value, float | int)
    }
