"""The kinds of parameter, and the coordinates in which the models see them.

A number is scaled so that its range is 0..1, by its logarithm if so asked. A choice is its index.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np
from numpy.typing import NDArray

Value = float | int | str
Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Continuous:
    """A number from `low` to `high`: `low` and whole `step`s, or else a round one to a thousandth of the range."""

    low: float
    high: float
    step: float | None = None
    log: bool = False

    def __post_init__(self) -> None:
        if not (math.isfinite(self.high - self.low) and self.low <= self.high):
            raise ValueError(f"a range needs finite bounds, the lower first; got {self.low} to {self.high}")

    @property
    def span(self) -> float:
        """The width, or 1 for a parameter that is pinned to one value."""
        return (self.high - self.low) or 1

    @property
    def levels(self) -> float:
        return math.floor((self.high - self.low) / self.step + 1e-9) + 1 if self.step else math.inf

    def coordinates(self, values: Array) -> Array:
        if self.log:  # an earlier trial may lie at zero, or below
            return np.asarray(np.log(np.maximum(values / self.low, 1e-3)) / (math.log(self.high / self.low) or 1))
        return (values - self.low) / self.span

    def values(self, coordinates: Array) -> Array:
        within = np.clip(coordinates, 0, 1)
        exact = self.low * (self.high / self.low) ** within if self.log else self.low + within * self.span
        if self.step:
            steps = np.clip(np.round((exact - self.low) / self.step), 0, self.levels - 1)
            return np.asarray(np.round(self.low + steps * self.step, 9 - math.floor(math.log10(self.step))) + 0.0)
        if self.log:
            rounded = np.reshape([float(f"{each:.4g}") for each in np.ravel(exact)], np.shape(exact))
        else:
            rounded = np.round(exact, 3 - math.floor(math.log10(self.span) + 1e-9))
        at_an_end = np.where(within == 1, self.high, np.where(within == 0, self.low, rounded))
        return np.asarray(np.clip(at_an_end, self.low, self.high) + 0.0)  # adding zero turns -0.0 into 0.0

    def draw(self, fractions: Array) -> Array:
        """Coordinates, in which each step is as likely as any other."""
        return np.floor(fractions * self.levels) * self.step / self.span if self.step and not self.log else fractions


@dataclass(frozen=True)
class Integer(Continuous):
    """A whole number from `low` to `high`, both included."""

    step: float | None = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise ValueError(f"an integer range needs whole bounds; got {self.low} to {self.high}")


@dataclass(frozen=True)
class Categorical:
    """One of several choices that have no order. `likeness` is their correlation matrix, if some are alike."""

    choices: Sequence[Value]
    likeness: Array | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", tuple(dict.fromkeys(self.choices)))
        if not self.choices:
            raise ValueError("a categorical parameter needs at least one choice")

    @property
    def levels(self) -> float:
        return len(self.choices)

    def draw(self, fractions: Array) -> Array:
        return np.floor(fractions * len(self.choices))


Dimension = Continuous | Categorical
Space = Mapping[str, Dimension]


class Coordinates:
    """Turns named parameters into rows of numbers, with one column per parameter, and back."""

    def __init__(self, space: Space) -> None:
        if not space:
            raise ValueError("there is no parameter to optimize")
        # Sorted, because a mapping that has been through JSON or a database may come back in another order.
        self.names = sorted(space)
        self.dimensions = [space[name] for name in self.names]
        self.categorical: Mask = np.array([isinstance(each, Categorical) for each in self.dimensions])
        self.levels: Array = np.array([each.levels for each in self.dimensions], dtype=float)
        self._indices = {
            name: {choice: index for index, choice in enumerate(dimension.choices)}
            for name, dimension in space.items()
            if isinstance(dimension, Categorical)
        }

    def encode(self, parameters: Mapping[str, Value]) -> list[float]:
        """A number out of bounds lies outside 0..1, and a choice that is no longer offered gets a new index."""
        row: list[float] = []
        for name, dimension in zip(self.names, self.dimensions, strict=True):
            if name not in parameters:
                raise ValueError(f"a trial has no value for the parameter {name!r}")
            value = parameters[name]
            if isinstance(dimension, Categorical):
                indices = self._indices[name]
                row.append(indices.setdefault(value, len(indices)))
            elif isinstance(value, Real) and math.isfinite(value):
                row.append(float(dimension.coordinates(np.array(float(value)))))
            else:
                raise ValueError(f"the parameter {name!r} needs a number, but a trial has {value!r}")
        return row

    def decode(self, rows: Array) -> list[dict[str, Value]]:
        columns: list[list[Value]] = []
        for dimension, column in zip(self.dimensions, rows.T, strict=True):
            if isinstance(dimension, Categorical):
                columns.append([dimension.choices[int(each)] for each in column])
            else:
                columns.append([*map(int if isinstance(dimension, Integer) else float, dimension.values(column))])
        return [dict(zip(self.names, each, strict=True)) for each in zip(*columns, strict=True)]

    def snap(self, rows: Array) -> Array:
        """The nearest rows that could be suggested."""
        snapped = rows.copy()
        for column, dimension in enumerate(self.dimensions):
            if isinstance(dimension, Categorical):
                snapped[:, column] = np.clip(rows[:, column], 0, len(dimension.choices) - 1)
            else:
                snapped[:, column] = dimension.coordinates(dimension.values(rows[:, column]))
        return snapped

    def offers(self, rows: Array) -> Mask:
        """Which rows lie within the current bounds and choices."""
        tops = np.where(self.categorical, self.levels - 1, 1 + 1e-12)
        return np.asarray(((rows >= 0) & (rows <= tops)).all(axis=1))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Rows spread uniformly over the space."""
        return self.snap(np.column_stack([dimension.draw(rng.random(count)) for dimension in self.dimensions]))

    def every_row(self) -> Array:
        """Of a space that has only steps and choices."""
        axes = [
            np.arange(each.levels)
            if isinstance(each, Categorical)
            else each.coordinates(each.low + np.arange(each.levels) * (each.step or 0.0))
            for each in self.dimensions
        ]
        return self.snap(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes)).astype(float))

    def gaps(self, a: Array, b: Array, column: int) -> Array:
        """Squared, from each row of `a` to each of `b`. Two choices that have nothing in common are 1 apart."""
        dimension, x, y = self.dimensions[column], a[:, column], b[:, column]
        if not isinstance(dimension, Categorical):
            return np.asarray((x[:, None] - y) ** 2)
        if dimension.likeness is None:
            return np.asarray(x[:, None] != y, dtype=float)
        likeness = np.eye(len(self._indices[self.names[column]]))  # with the choices that are no longer offered
        likeness[: len(dimension.choices), : len(dimension.choices)] = dimension.likeness
        return np.asarray((1 - likeness)[x.astype(int)][:, y.astype(int)])

    def squared_distances(self, a: Array, b: Array) -> Array:
        return np.asarray(sum(self.gaps(a, b, column) for column in range(len(self.names))))
