"""An expression's value, with its slope by each of its inputs. Its error follows from those, to first order."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from labd.actions.variables import Variables
from labd.core.expression import NoValue, Scope
from labd.core.units import Quantity

NUDGE = 1e-6  # of an input


@dataclass
class Inputs:
    """A scope that notes each input which is read, with its standard error, and can move one of them a little."""

    outer: Scope
    variables: Variables
    errors: dict[str, float | None] = field(default_factory=dict)  # by `$name`, and by channel
    lacks: bool = False  # a name had no value
    _nudged: str = ""
    _by: float = 0.0

    def slopes(self, evaluate: Callable[[Scope], Quantity], value: Quantity) -> dict[str, float]:
        """Call it once `evaluate` has given `value` in this scope. At the edge of a function's range, a slope is 1."""
        slopes = {}
        for name in list(self.errors):
            self._nudged = name
            try:
                slopes[name] = (evaluate(self).value - value.value) / self._by
            except NoValue:
                slopes[name], self.errors = 1.0, dict.fromkeys(self.errors)
        self._nudged = ""
        return slopes

    def error(self, slopes: dict[str, float]) -> float | None:
        """Taking the inputs' errors to be independent."""
        return math.hypot(*(slopes[name] * error for name, error in self.errors.items() if error)) or None

    def _read(self, name: str, value: Quantity, error: float | None = None) -> Quantity:
        self.errors.setdefault(name, error)
        if name != self._nudged:
            return value
        self._by = NUDGE * (max(abs(value.value), error or 0.0) or 1.0)
        return Quantity(value.value + self._by, value.unit)

    def variable(self, name: str) -> Quantity | str:
        try:
            value = self.outer.variable(name)
        except NoValue:
            self.lacks = True
            raise
        return value if isinstance(value, str) else self._read(f"${name}", value, self.variables.sample(name).error)

    def channel(self, name: str) -> Quantity:
        return self._read(name, self.outer.channel(name))

    def change(self, name: str, seconds: float) -> Quantity:
        return self._read(name, self.outer.change(name, seconds))

    def slope(self, name: str, seconds: float) -> Quantity:
        return self._read(name, self.outer.slope(name, seconds))
