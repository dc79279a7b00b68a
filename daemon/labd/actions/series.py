"""The summary of every value that one result has had."""

import math
from typing import Any, NamedTuple

from labd.core.errors import InputError
from labd.core.expression import NoValue
from labd.core.units import TEMPERATURE, Quantity, unit


class Sample(NamedTuple):
    at: float  # UTC
    value: Quantity
    error: float | None = None  # its standard error, in the same unit


class Series(NamedTuple):
    """Welford's running sums, in the unit of the first value. They cost the same after any number of rounds."""

    first: Sample
    last: Sample
    n: int
    mean: float
    squares: float
    least: float
    most: float

    @classmethod
    def of(cls, sample: Sample) -> "Series":
        value = sample.value.value
        return cls(sample, sample, 1, value, 0.0, value, value)

    def plus(self, sample: Sample) -> "Series":
        if sample.value.unit.dimensions != self.first.value.unit.dimensions:  # the name is used anew
            return Series.of(sample)
        value = sample.value.to(self.first.value.unit)
        mean = self.mean + (value - self.mean) / (self.n + 1)
        squares = self.squares + (value - self.mean) * (value - mean)
        return Series(self.first, sample, self.n + 1, mean, squares, min(self.least, value), max(self.most, value))

    def stored(self) -> list[Any]:
        return [*([at, value.value, value.unit.text, error] for at, value, error in (self.first, self.last)), *self[2:]]

    @classmethod
    def recall(cls, stored: list[Any]) -> "Series":
        first, last = (Sample(at, Quantity(value, unit(text)), error) for at, value, text, error in stored[:2])
        return cls(first, last, *stored[2:])

    def summary(self, how: str, name: str) -> Sample:
        """The mean has the error that the scatter gives it."""
        if how in ("first", "last"):
            return self.first if how == "first" else self.last
        of, n = self.first.value.unit, self.n
        sd = math.sqrt(self.squares / (n - 1)) if n > 1 else None
        if how == "sum" and of.dimensions == TEMPERATURE:
            raise InputError("temperatures have a mean, but no sum")
        if how == "sd" and sd is None:
            raise NoValue(f"sd(${name}) needs two values, and there is one")
        values = {"mean": self.mean, "sum": self.mean * n, "min": self.least, "max": self.most, "count": float(n)}
        if how == "sd":
            return Sample(0.0, Quantity((sd or 0.0) * of.step, of.difference))
        error = sd / math.sqrt(n) if how == "mean" and sd is not None else None
        return Sample(0.0, Quantity(float(f"{values[how]:.14g}"), unit("") if how == "count" else of), error)
