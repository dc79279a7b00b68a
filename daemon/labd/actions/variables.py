"""What `$name` stands for: a parameter, an action's result, or a result derived from those."""

import re
from collections.abc import Callable, Mapping

from labd.core.errors import InputError, LabdError
from labd.core.expression import Expression, NoValue
from labd.core.quantity import Constants
from labd.core.units import Quantity, unit


class Variables(Constants):
    def __init__(self, derived: Mapping[str, Expression] | None = None) -> None:
        self.derived = derived or {}
        self.values: dict[str, Quantity | str] = {}
        self.missing: Callable[[str], Exception] = lambda name: NoValue(f"${name} has no value yet")
        self._deriving: list[str] = []
        self._derived_now: dict[str, Quantity | LabdError] = {}

    def variable(self, name: str) -> Quantity | str:  # type: ignore[override]
        if name in self.values:
            return self.values[name]
        if name not in self.derived:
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

    def adopt(self, results: Mapping[str, tuple[float, str]]) -> None:
        """Take over results as the journal holds them."""
        self.values |= {name: Quantity(value, unit(text)) for name, (value, text) in results.items()}

    def fill_in(self, text: str) -> str:
        """Put values in for the `$names` in a message. Any other dollar sign stays."""

        def value(match: re.Match[str]) -> str:
            name, dot, rest = match[1].partition(".")  # in `$trial.csv`, only `trial` is a name
            name, rest = (match[1], "") if match[1] in self.values else (name, dot + rest)
            return f"{self.variable(name)}{rest}" if name in self.values or name in self.derived else match[0]

        return re.sub(r"\$([^\W\d]\w*(?:\.\w+)?)", value, text)
