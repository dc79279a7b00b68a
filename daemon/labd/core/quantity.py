"""Quantities as people type them, and as fields of a file's model."""

import math
from typing import Annotated, Any, NoReturn

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from labd.core.errors import InputError
from labd.core.expression import Expression, NoValue, forget_parsed, parse
from labd.core.units import Quantity, define, unit


class Constants:
    """The scope of an expression that may name nothing."""

    def _refuse(self, name: str, seconds: float = 0) -> NoReturn:
        raise InputError(f"expected a plain quantity here, without {name}")

    variable = channel = change = slope = _refuse


def quantity(text: object) -> Quantity:
    """A finite quantity in the unit in which it was typed."""
    if isinstance(text, Quantity):
        return text
    try:
        result = parse(text).quantity(Constants())
    except NoValue as error:
        raise InputError(str(error)) from None
    if not math.isfinite(result.value):
        raise InputError("expected a finite number")
    return result


def convert(text: object, unit: str) -> float:
    """What `text` comes to in `unit`: `convert("2 min", "s")` is 120."""
    return quantity(text).to(unit)


def define_units(units: object) -> None:
    """The lab file's `units:`, which is a list of names, or names with their sizes."""
    if not isinstance(units, list | dict) or len(units) > 100:
        raise InputError("expected up to 100 names, such as [cells]; or names with sizes, such as {drop: 0.05 mL}")
    for name in units:
        size = units[name] if isinstance(units, dict) else None
        define(str(name), None if size in (None, {}, "") else quantity(size))
    forget_parsed()


def difference(text: object, of: str) -> float:
    """A tolerance in the unit `of`: `difference("1 K", "degF")` is 1.8."""
    whole = unit(of)
    return quantity(text).to(whole.difference) / whole.step


def _in(unit: str) -> BeforeValidator:
    return BeforeValidator(lambda text: convert(text, unit))


def as_text(validate: Any) -> tuple[Any, ...]:
    """Annotations for a field that is typed, shown and stored as text."""
    return PlainValidator(validate), PlainSerializer(str, return_type=str), WithJsonSchema({"type": "string"})


Seconds = Annotated[float, _in("s"), Field(gt=0)]
Millilitres = Annotated[float, _in("mL"), Field(ge=0)]
FlowRate = Annotated[float, _in("mL/min"), Field(gt=0)]
Celsius = Annotated[float, _in("degC"), Field(gt=-273.15)]
Kelvin = Annotated[float, _in("K"), Field(gt=0)]
Rpm = Annotated[float, _in("rpm"), Field(ge=0)]
Fraction = Annotated[float, _in(""), Field(ge=0, le=1)]
AnyQuantity = Annotated[Quantity, *as_text(quantity)]
AnyExpression = Annotated[Expression, *as_text(parse)]
