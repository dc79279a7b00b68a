"""The kinds of parameter, and the coordinates in which the models see them.

A number is scaled so that its range is 0..1. A choice is its index, which is only ever compared for equality.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

Value = float | int | str
Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

FEW_LEVELS = 4


@dataclass(frozen=True)
class _Range:
    low: float
    high: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.high - self.low) and self.low <= self.high):
            raise ValueError(f"a range needs finite bounds, the lower first; got {self.low} to {self.high}")

    @property
    def span(self) -> float:
        """The width, or 1 for a parameter that is pinned to one value."""
        return (self.high - self.low) or 1


@dataclass(frozen=True)
class Continuous(_Range):
    """Any number from `low` to `high`, suggested in round steps of at most a thousandth of the range."""

    def values(self, coordinates: Array) -> Array:
        digits = 3 - math.floor(math.log10(self.span) + 1e-9)
        rounded = np.round(self.low + coordinates * self.span, digits)
        return np.clip(rounded, self.low, self.high) + 0.0  # adding zero turns -0.0 into 0.0

    def draw(self, fractions: Array) -> Array:
        return fractions


@dataclass(frozen=True)
class Integer(_Range):
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise ValueError(f"an integer range needs whole bounds; got {self.low} to {self.high}")

    def values(self, coordinates: Array) -> Array:
        return np.clip(np.round(self.low + coordinates * self.span), self.low, self.high)

    def draw(self, fractions: Array) -> Array:
        return np.floor(fractions * (self.span + 1)) / self.span


@dataclass(frozen=True)
class Categorical:
    """One of several choices that have no order."""

    choices: Sequence[Value]

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", tuple(dict.fromkeys(self.choices)))
        if not self.choices:
            raise ValueError("a categorical parameter needs at least one choice")

    def draw(self, fractions: Array) -> Array:
        return np.floor(fractions * len(self.choices))


Dimension = Continuous | Integer | Categorical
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
        # In a space with categorical parameters, an integer with few levels is screened like one more choice.
        stepped = np.array([isinstance(each, Integer) and each.span < FEW_LEVELS for each in self.dimensions])
        self.screened: Mask = self.categorical | (stepped & self.categorical.any())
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
                row.append((float(value) - dimension.low) / dimension.span)
            else:
                raise ValueError(f"the parameter {name!r} needs a number, but a trial has {value!r}")
        return row

    def decode(self, row: Array) -> dict[str, Value]:
        parameters: dict[str, Value] = {}
        for name, dimension, coordinate in zip(self.names, self.dimensions, row, strict=True):
            if isinstance(dimension, Categorical):
                parameters[name] = dimension.choices[int(coordinate)]
            else:
                value = dimension.values(coordinate)
                parameters[name] = int(value) if isinstance(dimension, Integer) else float(value)
        return parameters

    def snap(self, rows: Array) -> Array:
        """The nearest rows that could be suggested."""
        snapped = rows.copy()
        for column, dimension in enumerate(self.dimensions):
            if isinstance(dimension, Categorical):
                snapped[:, column] = np.clip(rows[:, column], 0, len(dimension.choices) - 1)
            else:
                snapped[:, column] = (dimension.values(rows[:, column]) - dimension.low) / dimension.span
        return snapped

    def offers(self, rows: Array) -> Mask:
        """Which rows lie within the current bounds and choices."""
        tops = [len(each.choices) - 1 if isinstance(each, Categorical) else 1 for each in self.dimensions]
        return np.asarray(((rows >= 0) & (rows <= tops)).all(axis=1))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Rows spread uniformly over the space."""
        return self.snap(np.column_stack([dimension.draw(rng.random(count)) for dimension in self.dimensions]))


def squared_distances(a: Array, b: Array, categorical: Mask, lengths: Array) -> Array:
    """Squared distances from each row of `a` to each of `b`, in length scales. A change of choice counts as 1."""
    x, y = (rows[:, ~categorical] / lengths[~categorical] for rows in (a, b))
    total = np.maximum((x**2).sum(axis=1)[:, None] + (y**2).sum(axis=1) - 2 * x @ y.T, 0)
    for column in np.flatnonzero(categorical):
        total += (a[:, column, None] != b[:, column]) / lengths[column] ** 2
    return np.asarray(total)
