"""A procedure gone through without a bench. It finds errors in a file, forecasts a run, and tells if stocks cover a trial."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from labd.actions.base import Action
from labd.actions.variables import Variables
from labd.bench.gate import Rules
from labd.bench.stock import Levels, check_room, move
from labd.config.document import Location
from labd.config.interlock import Interlock
from labd.config.lab import DryScope
from labd.core.errors import InputError, LabdError, NotFound, Refused
from labd.core.expression import NoValue
from labd.core.units import Quantity, Unit

MAX_ACTIONS = 20_000  # in one rehearsal, with every repeat unrolled


class Rehearsal(DryScope):
    """Whatever would be measured is NaN here, which has a unit to check and passes no limit."""

    def __init__(self, rules: Rules, variables: Variables, levels: Levels) -> None:
        super().__init__(rules.lab)
        self.rules, self.variables, self.levels = rules, variables, dict(levels)
        variables.missing = lambda name: NotFound(
            "parameter or earlier result", name, [*variables.values, *variables.derived]
        )
        self.problems: list[tuple[Location, LabdError]] = []  # what is wrong whatever the levels
        self.shortages: list[Refused] = []  # what a refill would mend
        self.claims: set[str] = set()
        self.results: dict[str, Unit] = {}
        self.shortest = self.longest = 0.0  # s
        self.used: defaultdict[str, float] = defaultdict(float)  # mL by pump
        self.peaks = {name: level.high for name, level in levels.items()}
        self.people: list[tuple[float, str]] = []  # the earliest time, and what a person is needed for
        self.targets: dict[str, float] = {}  # °C, of the heaters that are on
        self._place: Location = ()
        self._name: str | None = None
        self._count = 0

    def variable(self, name: str) -> Quantity | str:
        return self.variables.variable(name)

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

    def run(self, actions: Sequence[Action], key: str) -> None:
        for index, action in enumerate(actions):
            self.one(action, key, index, action.kind)

    def one(self, action: Action, *place: str | int) -> None:
        outer, self._name = self._name, action.name
        self._count += 1
        with self.at(*place):
            if self._count > MAX_ACTIONS:
                raise InputError(f"more than {MAX_ACTIONS} actions, counting each repeat")
            action = action.bound(self, self.lab)
            self.claims |= action.claims(self.lab)
            action.rehearse(self)
            self.check_interlocks(action.interlocks)
            with self.at("timeout"):
                action.time_limit(self, self.lab)
        self._name = outer

    def check_interlocks(self, interlocks: Mapping[str, Interlock]) -> None:
        for name, interlock in interlocks.items():
            with self.at("interlocks", name):
                interlock.check(self)

    def result(self, unit: Unit, part: str = "", name: str | None = None) -> None:
        """The action gives `$name`, or `$name.part`, in this unit."""
        if name := name or self._name:
            name = f"{name}.{part}" if part else name
            self.variables.values[name] = Quantity(math.nan, unit)
            self.results[name] = unit

    def spend(self, shortest: float, longest: float | None = None) -> None:
        self.shortest += _known(shortest)
        self.longest += _known(shortest if longest is None else longest)

    def need_person(self, message: str) -> None:
        self.people.append((self.shortest, message))

    def move(self, pump: str, volume: float, *, emptying: bool = False) -> None:
        """Move liquid as the gate would allow it, noting where a stock or the room runs out."""
        config, volume = self.lab.instruments[pump], _known(volume)
        source, target = str(config.source), str(config.into)
        try:
            check_room(self.lab, self.levels, pump, volume, emptying=emptying)
        except Refused as shortage:
            self.shortages.append(shortage)
        self.used[pump] += min(volume, self.levels[source].high) if emptying else volume
        move(self.levels, source, target, volume)
        self.peaks[target] = max(self.peaks[target], self.levels[target].high)


def _known(value: float) -> float:
    return 0.0 if math.isnan(value) else value
