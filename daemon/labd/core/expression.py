"""The one expression language: quantities, arithmetic with units, and conditions."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Protocol

from lark import Lark, Token, Tree, UnexpectedInput

from labd.core.errors import InputError, LabdError
from labd.core.units import DIFFERENCE, TEMPERATURE, Quantity, multiply, unit, usual_unit

MAX_LENGTH = 500  # characters
MAX_DEPTH = 40

# A number and its unit are one literal, so that `5 mL / 2 min` is a rate and not 2.5 mL·min.
_UNIT = r"(?!(?:and|or|over)\b)(?:mol%|%RH|%|[°º]?[^\W\d_]+|℃)(?:\^-?\d|\d)?(?![\w.(])"
_GRAMMAR = rf"""
?either: both | either "or"i both
?both: comparison | both "and"i comparison
?comparison: sum | sum COMPARE sum
?sum: product | sum (PLUS | MINUS) product
?product: signed | product TIMES signed
?signed: atom | MINUS signed | "+" signed
?atom: NUMBER UNIT? -> literal
     | VARIABLE -> variable
     | CHANNEL -> channel
     | "abs"i "(" either ")" -> absolute
     | WINDOW "(" CHANNEL "over"i sum ")" -> window
     | "(" either ")"
COMPARE: "<=" | ">=" | "==" | "!=" | "<" | ">"
PLUS: "+"
MINUS: "-" | "−"
TIMES: "*" | "/"
WINDOW: "slope"i | "change"i
NUMBER: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?/
UNIT: /(?:1\/)?{_UNIT}(?:\s*[\/·]\s*{_UNIT})*/
VARIABLE: /\$[^\W\d]\w*(?:\.\w+)?/
CHANNEL.2: /[^\W\d]\w*\.[^\W\d]\w*/
%ignore /\s+/
"""


class NoValue(LabdError):
    """An expression has no value at present: a result is missing, or a window is not yet full."""


class Unreadable(NoValue):
    """A channel that the expression needs has no good reading."""


class Scope(Protocol):
    """Where an expression's names get their values. Each may raise NoValue."""

    def variable(self, name: str) -> Quantity | str: ...
    def channel(self, name: str) -> Quantity: ...
    def change(self, name: str, seconds: float) -> Quantity: ...
    def slope(self, name: str, seconds: float) -> Quantity: ...


@dataclass(frozen=True, slots=True)
class Truth:
    """`margin` is how far a condition is from turning, in base units: positive where it holds."""

    holds: bool
    margin: float


Value = Quantity | Truth | str
_Node = Callable[[Scope], Value]


@dataclass(frozen=True)
class Expression:
    text: str
    variables: frozenset[str]
    channels: frozenset[str]
    evaluate: _Node

    @property
    def constant(self) -> bool:
        return not (self.variables or self.channels)

    def quantity(self, scope: Scope) -> Quantity:
        return _quantity(self.evaluate(scope))

    def truth(self, scope: Scope) -> Truth:
        return _truth(self.evaluate(scope))

    def __str__(self) -> str:
        return self.text


def parse(text: object) -> Expression:
    """Read what a person or a model typed. A bare number is allowed here, and has no unit."""
    if isinstance(text, bool) or not isinstance(text, str | int | float):
        raise InputError("expected a number with its unit, such as 5 mL or 60 degC")
    return _parse(str(text).strip())


@lru_cache(maxsize=2048)
def _parse(text: str) -> Expression:
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have at most {MAX_LENGTH} characters")
    if comma := re.search(r"\d+,\d+", text):
        raise InputError(f"the comma in {comma[0]!r} is ambiguous: use a point for decimals, and nothing for thousands")
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
        where = "it ends too early" if at_end else f"cannot make sense of {text[error.pos_in_stream or 0 :][:20]!r}"
        raise InputError(
            f"in {text[:80]!r}: {where}; "
            "write a quantity like 5 mL, a parameter like $name, or a channel like probe.temperature"
        ) from None
    evaluate = _compile(tree, 0)
    tokens = list(tree.scan_values(lambda value: isinstance(value, Token)))
    return Expression(
        text,
        frozenset(token[1:] for token in tokens if token.type == "VARIABLE"),
        frozenset(str(token) for token in tokens if token.type == "CHANNEL"),
        evaluate,
    )


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="either", parser="lalr")


def _compile(tree: Tree[Token], depth: int) -> _Node:
    if depth > MAX_DEPTH:
        raise InputError(f"an expression may be at most {MAX_DEPTH} operations deep")
    parts: list[Any] = [_compile(part, depth + 1) if isinstance(part, Tree) else str(part) for part in tree.children]
    shape: list[Any] = [tree.data, *parts]
    match shape:
        case "literal", number, *units:
            literal = Quantity(float(number), unit("".join(units).replace(" ", "")))
            return lambda scope: literal
        case "variable", name:
            return lambda scope: scope.variable(name[1:])
        case "channel", name:
            return lambda scope: scope.channel(name)
        case "window", function, name, length:
            return lambda scope: getattr(scope, function.lower())(name, _window(length(scope)))
        case "absolute", inner:
            return lambda scope: _apply(abs, inner(scope))
        case "signed", _, inner:
            return lambda scope: _apply(operator.neg, inner(scope))
        case "either" | "both" as word, left, right:
            return lambda scope: _logic(word == "either", (left, right), scope)
        case _:
            left, sign, right = parts
            combine = _OPERATIONS[tree.data]
            return lambda scope: combine(_quantity(left(scope)), sign, _quantity(right(scope)))


def _quantity(value: Value) -> Quantity:
    if not isinstance(value, Quantity):
        raise InputError(f"expected a quantity, but got {'a condition' if isinstance(value, Truth) else 'a choice'}")
    return value


def _truth(value: Value) -> Truth:
    if not isinstance(value, Truth):
        raise InputError("expected a condition, such as probe.temperature > 60 degC")
    return value


def _window(length: Value) -> float:
    seconds = _quantity(length).to("s")
    if seconds <= 0 or seconds > 86400:
        raise InputError("the time after `over` must be above zero and at most 24 h")
    return seconds


def _apply(function: Callable[[float], float], value: Value) -> Quantity:
    quantity = _quantity(value)
    return Quantity(function(quantity.value), quantity.unit)


def _logic(deciding: bool, sides: tuple[_Node, _Node], scope: Scope) -> Truth:
    """One side can settle it though the other has no value: a true one settles `or`, a false one `and`."""
    known, missing = [], []
    for side in sides:
        try:
            known.append(_truth(side(scope)))
        except NoValue as error:
            missing.append(error)
    settled = any(truth.holds == deciding for truth in known)
    if missing and not settled:
        raise max(missing, key=lambda error: isinstance(error, Unreadable))
    return Truth(settled == deciding, (max if deciding else min)(truth.margin for truth in known))


_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _compare(left: Quantity, sign: str, right: Quantity) -> Truth:
    if right.unit.text and not left.unit.text:  # so that a missing unit is blamed on the side that lacks it
        difference = left.to(right.unit) - right.value
    else:
        difference = left.value - right.to(left.unit)
    holds = _COMPARISONS[sign](difference, 0)
    distance = abs(difference) * (left.unit if left.unit.text else right.unit).scale
    return Truth(holds, distance if holds else -distance)


def _add(left: Quantity, sign: str, right: Quantity) -> Quantity:
    direction = 1 if sign == "+" else -1
    kinds = (left.unit.dimensions, right.unit.dimensions)
    if kinds == (TEMPERATURE, TEMPERATURE) and direction < 0:
        return Quantity(left.base - right.base, unit("K"))
    if kinds == (DIFFERENCE, TEMPERATURE) and direction > 0:
        left, right = right, left
    if left.unit.dimensions == TEMPERATURE:
        return Quantity(left.value + direction * right.to("K") / left.unit.scale, left.unit)
    return Quantity(left.value + direction * right.to(left.unit), left.unit)


def _multiply(left: Quantity, sign: str, right: Quantity) -> Quantity:
    if TEMPERATURE in (left.unit.dimensions, right.unit.dimensions):
        raise InputError("a temperature cannot be multiplied or divided; a difference in K can")
    if sign == "/" and right.base == 0:
        raise NoValue("division by zero")
    base = left.base * right.base if sign == "*" else left.base / right.base
    dimensions = multiply(left.unit.dimensions, right.unit.dimensions, 1 if sign == "*" else -1)
    # Keep a unit that the writer chose if it still fits: 0.9 * 83 % is in %, and 2 % * 6 mmol in mmol.
    written = (left.unit, right.unit) if sign == "*" else (left.unit,) if not right.unit.text else ()
    chosen = next((each for each in written if each.text and each.dimensions == dimensions), usual_unit(dimensions))
    return Quantity(base / chosen.scale, chosen)


_OPERATIONS: dict[str, Callable[[Quantity, str, Quantity], Value]] = {
    "comparison": _compare,
    "sum": _add,
    "product": _multiply,
}
