"""A procedure gone through without a bench. It finds errors, forecasts a run, and tells if stocks cover a trial."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

from labd.actions.arguments import Amount, OutOfRange
from labd.actions.base import Action
from labd.actions.dry_liquid import Branch, DryLiquid
from labd.actions.profile import AtTime
from labd.actions.variables import Variables
from labd.bench.gate import Rules
from labd.bench.liquid.stock import Levels
from labd.config.document import Location
from labd.config.interlock import Interlock
from labd.config.route import Route
from labd.core.errors import InputError, LabdError, NotFound, Refused
from labd.core.expression import Expression, NoValue, parser
from labd.core.units import Quantity, Unit

MAX_ACTIONS = 20_000  # that one rehearsal goes through, or that a model may ask for at once
MAX_STOOD_FOR = 2_000_000  # with the rounds of long loops, which are not gone through one by one
_TOO_MANY = f"more than {MAX_ACTIONS} actions, counting each repeat"
_EFFECTS = ("levels", "shortages", "shortest", "longest", "used", "peaks", "people", "targets", "doses", "values")


class Rehearsal(DryLiquid):
    """Whatever would be measured is NaN here, which has a unit to check and passes no limit.

    Where only the chemistry can tell how much is used, it takes the least; a `generous` one takes the most.
    """

    def __init__(self, rules: Rules, variables: Variables, levels: Levels, *, generous: bool = False) -> None:
        super().__init__(rules, levels, generous)
        parser()  # some actions parse as they begin, and each is rehearsed before the bench's loop gets it
        self.variables = variables
        variables.missing, variables.dry = self._missing, True
        self.problems: list[tuple[Location, LabdError]] = []  # what is wrong whatever the levels
        self.claims: set[str] = set()
        self.results: dict[str, Unit] = {}
        self.shortest = self.longest = 0.0  # s
        self.patience = 0.0  # s for which a late result is awaited, while the bench goes on
        self.people: list[tuple[float, float, str]] = []  # the earliest and latest time, and what for
        self.targets: dict[str, float] = {}  # by setpoint: its latest value
        self.values: defaultdict[str, set[float]] = defaultdict(set)  # by setpoint: all that are known beforehand
        self.count = self.stood_for = 0  # actions gone through, and those that they stand for besides
        self.procedures: Collection[str] = ()  # the names of the experiment's
        self.across: float | None = None  # in an analysis: the most trials that it can have
        self.warnings: dict[Location, str] = {}
        self.brief = False  # only to check the arguments, for which one round of a `repeat` is enough
        self.doses: dict[tuple[Location, str, frozenset[str]], float] = {}  # mL, by place, pump and `$names` used
        self._name: str | None = None
        self.counting = True  # each round of the loops round this part is gone through
        self._given: defaultdict[str, float] = defaultdict(float)
        self._unsure = False  # whether this part is carried out depends on a measurement
        self._late: dict[str, Unit] | None = None  # within a trial, the results that it does not wait for

    def _missing(self, name: str) -> InputError:
        if self._late and name in self._late:
            return InputError(f"${name} may come after the trial is over, so only `results` and `goal` can use it")
        return NotFound("parameter or earlier result", name, [*self.variables.values, *self.variables.derived])

    def variable(self, name: str) -> Quantity | str:
        return self.variables.variable(name)

    def estimate(self, amount: Amount, elapsed: float = 0.0) -> float:
        """An argument by the levels and the volumes delivered so far, for the forecast. NaN if that does not tell."""
        counted = {f"{name}.volume": sum(level) / 2 for name, level in self.levels.items()}
        counted |= {f"{pump}.delivered": self.used[pump] for pump in self.lab.having("pump")}
        try:
            return amount.of(AtTime(self, elapsed, counted))
        except (InputError, NoValue):
            return math.nan

    def warn(self, key: str, text: str) -> None:
        self.warnings[*self._place, key] = text

    @contextmanager
    def within(self, variables: Variables, place: Location | None = None) -> Iterator[None]:
        """With a loop's or a procedure's own names. A procedure's actions are at their own `place` in the file."""
        outer = self.variables, self._place
        self.variables, self._place = variables, self._place if place is None else place
        try:
            yield
        finally:
            self.variables, self._place = outer

    def aside(self, actions: Sequence[Action], key: str, *, possible: bool) -> Callable[[], tuple[float, float]]:
        """Go through one way that a branch may take, and undo it. Calling what it returns takes that way after all.

        Of one that is not `possible`, only wrong names and units count: its condition may be what keeps it in bounds.
        """

        def state() -> tuple[dict[str, Any], list[tuple[Route, float]]]:
            return {name: copy(getattr(self, name)) for name in _EFFECTS}, [*self._branch.moves] if self._branch else []

        def restore(effects: dict[str, Any], moves: list[tuple[Route, float]]) -> tuple[float, float]:
            vars(self).update({name: copy(value) for name, value in effects.items()})
            if self._branch:
                self._branch.moves = [*moves]
            return self.shortest, self.longest

        before, known, unsure, values = state(), len(self.problems), self._unsure, dict(self.variables.values)
        self._unsure = True
        self.run(actions, key)
        after, self._unsure = state(), unsure
        restore(*before)
        if not possible:
            self.variables.values.update(values)
            wrong = [each for each in self.problems[known:] if isinstance(each[1], InputError)]
            self.problems[known:] = [each for each in wrong if not isinstance(each[1], OutOfRange)]
        return lambda: restore(*after)

    def run_alike(self, run: Callable[[], None], times: float) -> None:
        """Go through one round of a long loop, and take it to stand for this many."""
        used, count, people = dict(self.used), self.count + self.stood_for, len(self.people)
        outer, moves = self._moves, list[tuple[Route, float]]()
        self._moves, shortest, longest = moves, self.shortest, self.longest
        run()
        self._moves, more = outer, times - 1
        self.stood_for += round((self.count + self.stood_for - count) * more)
        if self.stood_for > MAX_STOOD_FOR:
            raise InputError(f"more than {MAX_STOOD_FOR} actions, counting each repeat")
        self.spend((self.shortest - shortest) * more, (self.longest - longest) * more)
        self.people += self.people[people:] * min(round(more), MAX_ACTIONS)
        if outer is not None:
            outer += moves
        for route, volume in moves:
            # What one pump fills and another drains stays in balance, so only the difference needs room.
            net = sum(each * ((way.into == route.into) - (way.source == route.into)) for way, each in moves)
            back = any(way.into == route.source for way, _ in moves)
            self.move_on(route, volume * more, from_a_stock=not back, net=net * more)
        for pump in {route.pump for route, _ in moves} if not self.generous else ():
            self.rules.limits(pump).enforce(pump, "total", self.used[pump] - used.get(pump, 0), used.get(pump, 0))

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Note an error inside the block as a problem with this key, and go on."""
        outer, self._place = self._place, (*self._place, *place)
        try:
            yield
        except (InputError, Refused, NoValue) as error:
            self.problems.append((self._place, error))
        finally:
            self._place = outer

    def check(self, holder: object, *keys: str, unit: Unit | None = None) -> None:
        """Work out those of these amounts and conditions that are given, noting any problem under its key."""
        for key in keys:
            with self.at(key):
                if isinstance(given := getattr(holder, key), Expression):
                    given.truth(self)
                elif isinstance(given, Amount):
                    given.of(self, unit)

    @property
    def exhausted(self) -> bool:
        return self.count > MAX_ACTIONS

    def run(self, actions: Sequence[Action], key: str) -> None:
        for index, action in enumerate(actions):
            self.one(action, key, index, action.kind)

    def run_once_for(self, actions: Sequence[Action], key: str, rounds: int) -> None:
        """Go through one round, and count the actions of all."""
        before = self.count
        self.run(actions, key)
        self.count += (self.count - before) * (rounds - 1)
        if self.exhausted:
            raise InputError(_TOO_MANY)

    def note_dose(self, pump: str, volume: float, variables: frozenset[str]) -> None:
        self.doses[self._place, pump, variables] = volume

    def note_value(self, setpoint: str, value: float) -> None:
        self.values[setpoint] = self.values[setpoint] | (set() if math.isnan(value) else {value})

    def one(self, action: Action, *place: str | int) -> None:
        if self.exhausted:
            return
        outer, self._name = self._name, action.name
        self.count += 1
        with self.at(*place):
            if self.exhausted:
                raise InputError(_TOO_MANY)
            action = action.bound(self, self.lab)
            self.claims |= action.claims(self.lab)
            began = self.longest
            action.rehearse(self)
            self.check_interlocks(action.interlocks)
            with self.at("timeout"):
                self._apply_timeout(action, began)
        self._name = outer

    def _apply_timeout(self, action: Action, began: float) -> None:
        """A hold stops an action's own clock, so one that can be held may last until its `timeout`."""
        limit = action.time_limit(self, self.lab)
        if limit is not None and not math.isnan(limit):
            held = any(each.then == "hold" for each in action.interlocks.values())
            self.longest = max(began + limit if held else min(self.longest, began + limit), self.shortest)

    @contextmanager
    def beside(self) -> Iterator[Branch]:
        """Take the block's time and liquid down in a Branch, and not here."""
        outer, shortest, longest = self._branch, self.shortest, self.longest
        self._branch = branch = Branch()
        try:
            yield branch
        finally:
            branch.shortest, branch.longest = self.shortest - shortest, self.longest - longest
            self._branch, self.shortest, self.longest = outer, shortest, longest

    def check_interlocks(self, interlocks: Mapping[str, Interlock]) -> None:
        for name, interlock in interlocks.items():
            with self.at("interlocks", name):
                interlock.check(self)

    def result(self, unit: Unit, part: str = "", name: str | None = None, value: float = math.nan) -> None:
        """The action gives `$name`, or `$name.part`, in this unit. A branch may be stopped short of its `value`."""
        if name := name or self._name:
            name = f"{name}.{part}" if part else name
            self.variables.values[name] = Quantity(math.nan if self._branch or self._unsure else value, unit)
            self.results[name] = unit
            self._given[name] += 1 if self.counting else math.inf

    def points(self, name: str) -> float:
        """The most values that a result can have by now."""
        if self.across is not None:
            return self.across
        return math.inf if self.brief else self._given[name] or 1

    def await_results(self, units: Mapping[str, Unit], timeout: float) -> None:
        """A trial goes on meanwhile; a setup or a teardown waits."""
        if self._late is None:
            self.spend(0, timeout)
            for name, unit in units.items():
                self.result(unit, name=name)
        else:
            self._late |= units
            self.patience = max(self.patience, _known(timeout))

    @contextmanager
    def trial(self) -> Iterator[None]:
        self._late = late = dict[str, Unit]()
        yield
        self._late = None
        for name, unit in late.items():
            self.result(unit, name=name)

    def spend(self, shortest: float, longest: float | None = None) -> None:
        if self._branch and math.isnan(shortest + (longest or 0)):
            self._branch.known = False
        self.shortest += _known(shortest)
        self.longest += _known(shortest if longest is None else longest)

    def need_person(self, message: str) -> None:
        self.people.append((self.shortest, self.longest, message))


def _known(value: float) -> float:
    return 0.0 if math.isnan(value) else value
