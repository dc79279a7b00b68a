"""What an experiment varies, and the trials that its file fixes."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from labd.config.document import Section, faults, located
from labd.config.instrument import Name
from labd.core.errors import InputError, NotFound
from labd.core.goal import RESOLUTION
from labd.core.operations import Choice
from labd.core.quantity import AnyQuantity, as_text, quantity
from labd.core.units import TEMPERATURE, Quantity, Unit, unit
from labd.store.rows import Parameters

ALL_CORNERS_UP_TO = 6  # parameters
MAX_STEPS = 10**9
_QUANTITY = re.compile(r"(?![\d,']+-)[-+]?\.?\d")  # not a name such as 1,4-dioxane, nor a CAS number


def _written(text: object) -> str:
    if isinstance(text, bool) or not isinstance(text, str | int | float) or not 0 < len(str(text)) <= 1000:
        raise InputError("expected a quantity, a word, or for `smiles` a structure")
    if _QUANTITY.match(str(text).strip()):
        quantity(text)
    return str(text).strip()


Property = Annotated[str, *as_text(_written)]
_PROPERTIES = TypeAdapter(dict[Name, Property])


def _property(key: str, text: str) -> Quantity | str:
    return quantity(text) if key != "smiles" and _QUANTITY.match(text) else text


class Parameter(Section):
    """A range, of whole numbers if `integer`, or `choices`. Values are kept in the unit of `min`."""

    min: AnyQuantity | None = None  # with its unit
    max: AnyQuantity | None = None  # with its unit
    integer: bool = False  # only whole numbers
    step: AnyQuantity | None = None  # the values are `min` and whole steps from there
    scale: Literal["linear", "log"] = "linear"  # on which the optimizer and designs see it
    choices: list[str] = Field([], max_length=500)  # a list, or each choice with its properties
    properties: dict[str, dict[Name, Property]] = {}  # by choice; they are written under `choices`

    @model_validator(mode="before")
    @classmethod
    def _choices_with_properties(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(choices := data.get("choices"), dict):
            for name, each in choices.items():
                try:
                    _PROPERTIES.validate_python(each or {})
                except ValidationError as error:
                    raise located(faults(error, under=("choices", name))) from None
            properties = {
                str(name): {"smiles" if key.lower() == "smiles" else key: text for key, text in (each or {}).items()}
                for name, each in choices.items()
            }
            return data | {"choices": list(properties), "properties": properties}
        return data

    @model_validator(mode="after")
    def _range_or_choices(self) -> Self:
        if self.choices:
            if (
                self.min
                or self.max
                or self.integer
                or self.step
                or self.log
                or len(set(self.choices)) < len(self.choices)
            ):
                raise InputError("give either `min` and `max`, or `choices` that all differ")
            return self
        if self.min is None or self.max is None:
            raise InputError("give `min` and `max`, or `choices`")
        if bool(self.min.unit.text) != bool(self.max.unit.text):
            key, other = ("max", self.min) if self.min.unit.text else ("min", self.max)
            raise located([((key,), f"missing unit: write it in {other.unit.text} too")])
        if not self.low < self.high:
            raise InputError("`min` must be below `max`")
        if self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise InputError("with `integer: true`, `min` and `max` are whole numbers")
        if self.log and ((degrees := self.unit.dimensions == TEMPERATURE) or self.low <= 0):
            raise located([(("scale",), "`log` needs a `min` above zero" + ", and suits no temperature" * degrees)])
        try:
            spacing = self.spacing
        except InputError as error:
            raise located([(("step",), str(error))]) from None
        if self.step and not (self.high - self.low) / MAX_STEPS <= spacing <= (self.high - self.low) * (1 + 1e-9):
            raise located([(("step",), f"has to divide the range into 1 to {MAX_STEPS:,} steps")])
        if self.integer and not spacing.is_integer():
            raise located([(("step",), "with `integer: true`, it is a whole number")])
        return self

    @property
    def log(self) -> bool:
        return self.scale == "log"

    @cached_property
    def spacing(self) -> float:
        """Between two values, in this parameter's unit; 0 if any value will do. A step of `5 degC` is one of 5 K."""
        if self.step is None:
            return float(self.integer)
        step, of = self.step, self.unit
        if step.unit.dimensions == TEMPERATURE:
            step = Quantity(step.value * step.unit.step, step.unit.difference)
        return float(f"{step.to(of.difference) / of.step:.12g}")

    def at(self, fraction: float) -> float | int | str:
        """The value that lies so far along the range or the choices, from 0 to 1."""
        if self.choices:
            return self.choices[min(int(fraction * len(self.choices)), len(self.choices) - 1)]
        fraction, low, high = min(max(fraction, 0.0), 1.0), self.low, self.high
        value = low * (high / low) ** fraction if self.log else low + fraction * (high - low)
        if spacing := self.spacing:
            value = low + spacing * min(round((value - low) / spacing), math.floor((high - low) / spacing + 1e-9))
            return int(value) if self.integer else float(f"{value:.12g}")
        digits = 3 - math.floor(math.log10(value if self.log else high - low) + 1e-9)
        return (low, high)[int(fraction)] if fraction in (0, 1) else min(max(round(value, digits), low), high)

    def fraction(self, value: float | int | str) -> float:
        """The inverse of `at`."""
        if isinstance(value, str):
            return (self.choices.index(value) + 0.5) / len(self.choices)
        if self.log:
            return math.log(max(value / self.low, 1e-9)) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def alike(self, one: float | int | str, other: float | int | str) -> bool:
        """Whether no bench could tell these values apart."""
        if self.choices or self.spacing or one == other:
            return one == other
        return abs(self.fraction(one) - self.fraction(other)) < RESOLUTION - 1e-9

    def variables(self, name: str, value: float | int | str) -> dict[str, Quantity | str]:
        """What `$name` stands for, and each `$name.property`."""
        own = self.properties.get(value, {}) if isinstance(value, str) else {}
        return {name: self.variable(value)} | {f"{name}.{key}": _property(key, each) for key, each in own.items()}

    @property
    def unit(self) -> Unit:
        return self.min.unit if self.min else unit("")

    @property
    def low(self) -> float:
        assert self.min
        return self.min.value

    @property
    def high(self) -> float:
        assert self.max
        return self.max.to(self.unit)

    def accept(self, given: Any, *, bare: bool = False) -> float | int | str:
        """A value that was typed or chosen, as it is kept. With `bare`, a plain number is in this parameter's unit."""
        if self.choices:
            if str(given) not in self.choices:
                raise NotFound("choice", given, self.choices)
            return str(given)
        if isinstance(given, float) and not math.isfinite(given):
            raise InputError("expected a finite number")
        typed = quantity(given)
        if not typed.unit.text and self.unit.text and not bare:
            raise InputError(f"missing unit: write {typed} {self.unit.text}")
        value = typed.to(self.unit) if typed.unit.text else typed.value
        if not self.low <= value <= self.high:
            raise InputError(f"{value:g} is outside the range {self.low:g} to {self.high:g} {self.unit.text}".strip())
        if self.integer and not value.is_integer():
            raise InputError(f"{value:g} is not a whole number")
        if self.step and abs(value - float(nearest := self.at(self.fraction(value)))) > 1e-6 * self.spacing:
            raise InputError(f"{value:g} is not on the grid of {self.step} from {self.min}; the nearest is {nearest}")
        return self.at(self.fraction(value)) if self.step else int(value) if self.integer else value

    def variable(self, value: float | int | str) -> Quantity | str:
        """What `$name` stands for. A choice that reads as a quantity, such as `40 degC`, is one."""
        if not isinstance(value, str):
            return Quantity(float(value), self.unit)
        try:
            return quantity(value)
        except InputError:
            return Choice.among(value, self.choices)


def extremes(parameters: Mapping[str, Parameter]) -> Iterator[Parameters]:
    """Every corner of a small space. Of a large one, the lowest and the highest with each parameter varied in turn."""
    options: dict[str, list[Any]] = {
        name: each.choices or [each.low, float(each.at(1))] for name, each in parameters.items()
    }
    if math.prod(map(len, options.values())) <= 2**ALL_CORNERS_UP_TO:
        yield from (dict(zip(options, corner, strict=True)) for corner in itertools.product(*options.values()))
        return
    for end in (0, -1):
        corner = {name: values[end] for name, values in options.items()}
        yield from (corner | {name: value} for name, values in options.items() for value in values)


def expand(
    row: Mapping[str, Any], parameters: Mapping[str, Parameter], room: int, *, bare: bool = False
) -> list[Parameters]:
    """The trials of one entry under `trials:`. Lists multiply, the first key slowest."""
    for name in row.keys() - parameters.keys():
        raise NotFound("parameter", name, parameters)
    if missing := [name for name in parameters if name not in row]:
        raise InputError(f"give a value for {', '.join(missing)}")
    options = {name: given if isinstance(given, list) else [given] for name, given in row.items()}
    if not 0 < math.prod(map(len, options.values())) <= room:
        raise InputError(f"this entry has to come to at least 1 and at most {room} trials")
    values = []
    for name, givens in options.items():
        try:
            values.append([parameters[name].accept(given, bare=bare) for given in givens])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return [dict(zip(options, combination, strict=True)) for combination in itertools.product(*values)]
