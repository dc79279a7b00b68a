"""The trials that an experiment's `parameters` and `constraints` allow."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from labd.actions.variables import Variables
from labd.core.errors import InputError
from labd.core.expression import Expression, NoValue
from labd.core.text import shown
from labd.core.units import Quantity
from labd.experiment.parameters import Parameter, extremes
from labd.store.rows import Parameters

ALL_UP_TO = 20_000  # points of a space of steps and choices, which are then all tried
DRAWS, CLIMBS, MOVES = 1500, 8, 500  # of a search for feasible points in a larger one
EXAMPLES, HALVINGS = 30, 14


class Space:
    def __init__(self, parameters: Mapping[str, Parameter], constraints: Sequence[Expression]) -> None:
        self.parameters, self.constraints = parameters, constraints

    def variables(self, point: Mapping[str, float | int | str]) -> dict[str, Quantity | str]:
        found: dict[str, Quantity | str] = {}
        for name, value in point.items():
            found |= self.parameters[name].variables(name, value)
        return found

    def _shortfalls(self, point: Mapping[str, float | int | str]) -> Iterator[tuple[Expression, float]]:
        """Each constraint that it breaks, and by how much. One that has no value there, as with ln(0), is broken."""
        (scope := Variables()).values = self.variables(point)
        for each in self.constraints:
            try:
                if not (truth := each.truth(scope)).holds:
                    yield each, abs(truth.margin)
            except NoValue:
                yield each, math.inf

    def allows(self, point: Mapping[str, float | int | str]) -> bool:
        return not self.constraints or next(self._shortfalls(point), None) is None

    def has(self, point: Parameters) -> bool:
        """Whether it is within the ranges, steps and choices too, which an amendment may have changed."""
        try:
            for name, value in point.items():
                self.parameters[name].accept(value, bare=True)
        except InputError:
            return False
        return self.allows(point)

    def check(self, point: Parameters) -> Parameters:
        """Raises InputError if it breaks a constraint."""
        for broken, _ in self._shortfalls(point):
            given = (f"${name} = {each}" for name, each in self.variables(point).items() if name in broken.variables)
            raise InputError(f"that breaks the constraint {broken}, with {' and '.join(given)}")
        return point

    def repeated(self, point: Parameters, earlier: Sequence[Parameters]) -> int | None:
        """The index of the first of these that no bench could tell from it."""
        alike = (all(each.alike(point[name], one[name]) for name, each in self.parameters.items()) for one in earlier)
        return next((index for index, same in enumerate(alike) if same), None) if point else None

    @property
    def size(self) -> float:
        return math.prod(map(_levels, self.parameters.values()))

    @cached_property
    def examples(self) -> list[Parameters]:
        """Some feasible points. If there are none in a small space, there are none at all."""
        rng, parameters = random.Random(0), self.parameters
        if self.size <= ALL_UP_TO:
            points = [
                dict(zip(parameters, each, strict=True))
                for each in itertools.product(*map(_values, parameters.values()))
            ]
            rng.shuffle(points)
            return list(itertools.islice(filter(self.allows, points), EXAMPLES))
        points = [{name: each.at(rng.random()) for name, each in parameters.items()} for _ in range(DRAWS)]
        points += itertools.islice(extremes(parameters), DRAWS)
        if found := list(itertools.islice(filter(self.allows, points), EXAMPLES)):
            return found
        climbed = (self._climb(each, rng) for each in sorted(points, key=self._distance)[:CLIMBS])
        return list(filter(self.allows, climbed))

    def _distance(self, point: Parameters) -> float:
        """From feasibility. The logarithm lets constraints of any size count alike."""
        return sum(100 + math.log(min(by, 1e30) + 1e-30) for _, by in self._shortfalls(point))

    def _climb(self, point: Parameters, rng: random.Random) -> Parameters:
        distance = self._distance(point)
        for _ in range(MOVES if distance else 0):
            moved, size = dict(point), 10 ** rng.uniform(-3.5, 0)
            for name in rng.sample(sorted(point), min(rng.randint(1, 2), len(point))):
                each = self.parameters[name]
                moved[name] = each.at(rng.random() if each.choices else each.fraction(point[name]) + rng.gauss(0, size))
            if (nearer := self._distance(moved)) <= distance:
                point, distance = moved, nearer
            if not distance:
                break
        return point

    @cached_property
    def corners(self) -> list[Parameters]:
        """The extremes of the ranges; for one that the constraints rule out, feasible points on the way to it."""
        found = [
            point
            for each in extremes(self.parameters)
            for point in ([each] if self.allows(each) else [self._towards(each), self._straight_towards(each)])
        ]
        return list({tuple(each.values()): each for each in found if each}.values())

    def _straight_towards(self, corner: Parameters) -> Parameters | None:
        """With every range moving at once from its low end, as a product of two parameters is greatest."""
        found, inside, outside = None, 0.0, 1.0
        for _ in range(HALVINGS):
            share = (inside + outside) / 2
            point = {
                name: corner[name] if each.choices else each.at(share * each.fraction(corner[name]))
                for name, each in self.parameters.items()
            }
            found, inside, outside = (point, share, outside) if self.allows(point) else (found, inside, share)
        return found

    def _towards(self, corner: Parameters) -> Parameters | None:
        chosen = {name: value for name, value in corner.items() if isinstance(value, str)}
        lowest = {name: each.at(0) for name, each in self.parameters.items()}
        starts = [*(each | chosen for each in (*self.examples, lowest)), *self.examples]
        if (point := next(filter(self.allows, starts), None)) is None:
            return None
        # Low ends first: they leave the most room for the high ones, which are what a limit is likely to refuse.
        for name in sorted(
            sorted(corner.keys() - chosen.keys()), key=lambda key: corner[key] != self.parameters[key].low
        ):
            each = self.parameters[name]
            inside, outside = each.fraction(point[name]), each.fraction(corner[name])
            for halving in range(HALVINGS):
                middle = (inside + outside) / 2 if halving else outside
                if self.allows(point | {name: each.at(middle)}):
                    point, inside = point | {name: each.at(middle)}, middle
                else:
                    outside = middle
        return point


def _levels(parameter: Parameter) -> float:
    if parameter.choices or not parameter.spacing:
        return len(parameter.choices) or math.inf
    return math.floor((parameter.high - parameter.low) / parameter.spacing + 1e-9) + 1


def _values(parameter: Parameter) -> list[float | int | str]:
    if parameter.choices:
        return list(parameter.choices)
    steps = (parameter.low + index * parameter.spacing for index in range(int(_levels(parameter))))
    return [parameter.at(parameter.fraction(each)) for each in steps]


def spelt(point: Mapping[str, float | int | str]) -> str:
    return ", ".join(f"{name} {shown(value)}" for name, value in point.items())
