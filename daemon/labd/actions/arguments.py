"""The kinds of argument that actions take. With a lab in the validation context, names are checked against it."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, PlainSerializer, SerializationInfo, ValidationInfo, WithJsonSchema

from labd.config.instrument import Role
from labd.config.lab import Lab
from labd.core.errors import InputError, NotFound
from labd.core.expression import Expression, NoValue, Scope, parse
from labd.core.quantity import AnyExpression, Constants, as_text
from labd.core.text import figure
from labd.core.units import Unit, unit

Sign = Literal["any", "not negative", "positive"]
LARGEST = {"s": 90 * 86400.0}
SMALLEST = 1e-12  # of what must be above zero, so that dividing by it gives a number


class OutOfRange(InputError):
    """An argument that was worked out from variables is too small or too large."""


@dataclass(frozen=True)
class Amount:
    """A quantity that may be worked out from parameters and results, and has to come to a certain kind."""

    expression: Expression
    unit: str | None  # None if it depends on a channel
    sign: Sign

    def of(self, scope: Scope, unit: Unit | None = None) -> float:
        """The number, in this argument's unit. In a rehearsal it is NaN if it depends on a measurement."""
        wanted = unit or self.unit
        assert wanted is not None
        value = self.expression.quantity(scope).to(wanted)
        if math.isinf(value) or (math.isnan(value) and not getattr(scope, "dry", False)):
            raise InputError(f"{self} is not a finite number")
        if self.sign == "not negative" and -1e-9 < value < 0:
            return 0.0
        error = InputError if self.expression.constant else OutOfRange
        comes_to = "" if self.expression.constant else f" comes to {figure(value)} {self.unit or ''}, and"
        if (self.sign != "any" and value < 0) or (self.sign == "positive" and value < SMALLEST):
            raise error(f"{self}{comes_to} must {'be above zero' if self.sign == 'positive' else 'not be negative'}")
        if value > LARGEST.get(self.unit or "", math.inf):
            raise error(f"{self}{comes_to} must be at most 90 days")
        return value

    def __str__(self) -> str:
        return self.expression.text


def amount(text: object, unit: str | None, sign: Sign = "any") -> Amount:
    result = Amount(parse(text), unit, sign)
    if unit is not None and result.expression.constant:
        try:
            result.of(Constants())
        except NoValue as error:
            raise InputError(str(error)) from None
    return result


def _amount(unit: str | None, sign: Sign = "any") -> tuple[Any, ...]:
    return as_text(lambda text: amount(text, unit, sign))


def word_or_amount(word: str | None, unit: str | None, sign: Sign = "any") -> tuple[Any, ...]:
    return as_text(lambda text: word if str(text).strip().lower() == word else amount(text, unit, sign))


def check_role(lab: Lab, role: Role, name: str) -> str:
    if role == "setpoint":
        lab.setpoint(name)
    elif name not in lab.having(role):
        if name in lab.instruments:
            raise InputError(f"{name} is not a {role}; this lab has {', '.join(lab.having(role)) or 'none'}")
        raise NotFound(role, name, lab.having(role))
    return name


def _instrument(role: Role) -> tuple[Any, ...]:
    """Annotations for the name of an instrument that an action commands. See `Action.commanded`."""

    def check(name: str, info: ValidationInfo) -> str:
        return name if name.startswith("$") or not info.context else check_role(info.context["lab"], role, name)

    def dump(name: str, info: SerializationInfo) -> str:
        return str(info.context(role, name)) if callable(info.context) else name

    return AfterValidator(check), PlainSerializer(dump), WithJsonSchema({"type": "string", "role": role})


def roles_in(annotation: Any, *, optional: bool, outer: tuple[Any, ...] = ()) -> set[Role]:
    """The roles of the instruments that a value of this type names, at any depth; in `optional` fields too, if set."""
    if isinstance(annotation, WithJsonSchema):
        return {role for role in get_args(Role) if (annotation.json_schema or {}).get("role") == role}
    parts = list(get_args(annotation))
    if isinstance(annotation, type(BaseModel)) and annotation not in outer:  # a model may contain itself
        fields = annotation.model_fields.values()
        parts += [each.rebuild_annotation() for each in fields if optional or each.is_required()]
    return set().union(*(roles_in(part, optional=optional, outer=(*outer, annotation)) for part in parts))


def _channel(name: str, info: ValidationInfo) -> str:
    if info.context:
        info.context["lab"].channel(name)
    return name


Temperature = Annotated[Amount, *_amount("degC")]
HeatingRate = Annotated[Amount, *_amount("K/min", "positive")]
Speed = Annotated[Amount, *_amount("rpm", "not negative")]
Volume = Annotated[Amount, *_amount("mL", "not negative")]
Portion = Annotated[Amount, *_amount("mL", "positive")]
Flow = Annotated[Amount, *_amount("mL/min", "positive")]
Density = Annotated[Amount, *_amount("g/mL", "positive")]
Share = Annotated[Amount, *_amount("", "positive")]
Time = Annotated[Amount, *_amount("s", "not negative")]
Interval = Annotated[Amount, *_amount("s", "positive")]
Count = Annotated[Amount, *_amount("", "not negative")]
Level = Annotated[Amount, *_amount(None)]  # in a channel's unit
Tolerance = Annotated[Amount, *_amount(None, "positive")]  # a difference in a channel's unit
Condition = AnyExpression
UnitName = Annotated[str, AfterValidator(lambda text: unit(text).text)]

HeaterName = Annotated[str, *_instrument("heater")]
StirrerName = Annotated[str, *_instrument("stirrer")]
PumpName = Annotated[str, *_instrument("pump")]
SwitchName = Annotated[str, *_instrument("switch")]
SetpointName = Annotated[str, *_instrument("setpoint")]
ChannelName = Annotated[str, AfterValidator(_channel)]
