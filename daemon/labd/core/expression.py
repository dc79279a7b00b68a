"""The one expression language: quantities, arithmetic with units, and conditions."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Protocol

from labd.core.errors import InputError, NotFound
from labd.core.operations import FUNCTIONS, NoValue, Truth, Unreadable, add, compare, extreme, power, same_choice, times
from labd.core.units import Quantity, unit

if TYPE_CHECKING:  # with its tables it takes a tenth of a second, which `labd stop` does not have
    from lark import Lark, Token, Tree

__all__ = ["SUMMARIES", "Expression", "NoValue", "Scope", "Truth", "Unreadable", "forget_parsed", "parse", "parser"]

MAX_LENGTH = 500  # characters
MAX_DEPTH = 40
SUMMARIES = ("mean", "sd", "min", "max", "sum", "count", "first", "last")  # a scope is asked for `mean(name)`

# A number and its unit are one literal, so that `5 mL / 2 min` is a rate and not 2.5 mL·min.
_UNIT = r"(?!(?:and|or|over)\b)(?:mol%|wt%|(?i:OD600)|%RH|%|[°º]?[^\W\d_]+|℃)(?:\^-?\d|\d)?(?![\w.(])"
_UNITS = rf"(?:1\/)?{_UNIT}(?:\s*[\/·]\s*{_UNIT})*"
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LITERAL = re.compile(rf"((?>{_NUMBER}))\s*((?>{_UNITS}))?")
_GRAMMAR = rf"""
?either: both | either "or"i both
?both: negated | both "and"i negated
?negated: comparison | NOT negated
?comparison: sum | sum COMPARE sum | sum COMPARE word
word: WORD | QUOTED
?sum: product | sum (PLUS | MINUS) product
?product: signed | product TIMES signed
?signed: power | MINUS signed | "+" signed
?power: atom | atom POWER signed
?atom: NUMBER UNIT? -> literal
     | VARIABLE -> variable
     | CHANNEL -> channel
     | FUNCTION "(" either ("," either)* ")" -> function
     | WINDOW "(" CHANNEL "over"i sum ")" -> window
     | "(" either ")"
COMPARE: "<=" | ">=" | "==" | "!=" | "<" | ">"
PLUS: "+"
MINUS: "-" | "−"
TIMES: "*" | "/"
POWER: "^"
NOT: /not\b(?!\.)/i
WINDOW: "slope"i | "change"i
FUNCTION: /(?!(?i:slope|change|not)\b)[^\W\d]\w*(?=\s*\()/
WORD: /[^\W\d][\w-]*(?![\w.-]|\s*\()/
QUOTED: /"[^"]+"|'[^']+'/
NUMBER: /{_NUMBER}/
UNIT: /{_UNITS}/
VARIABLE: /\$[^\W\d]\w*(?:\.\w+)?/
CHANNEL.2: /[^\W\d]\w*\.[^\W\d]\w*/
%ignore /\s+/
"""


class Scope(Protocol):
    """Where an expression's names get their values. Each may raise NoValue."""

    def variable(self, name: str) -> Quantity | str: ...
    def channel(self, name: str) -> Quantity: ...
    def change(self, name: str, seconds: float) -> Quantity: ...
    def slope(self, name: str, seconds: float) -> Quantity: ...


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
    if literal := _LITERAL.fullmatch(text):  # as most are
        return Expression(text, frozenset(), frozenset(), _literal(literal[1], literal[2] or ""))
    from lark import Token, UnexpectedInput

    try:
        tree = parser().parse(text)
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


def forget_parsed() -> None:
    """Call it when a unit has changed its meaning."""
    _parse.cache_clear()


@cache
def parser() -> "Lark":
    """It takes a tenth of a second to make, which the bench's event loop must never spend."""
    from lark import Lark

    return Lark(_GRAMMAR, start="either", parser="lalr")


def _compile(tree: "Tree[Token]", depth: int) -> _Node:
    if depth > MAX_DEPTH:
        raise InputError(f"an expression may be at most {MAX_DEPTH} operations deep")
    parts: list[Any] = [str(part) if isinstance(part, str) else _compile(part, depth + 1) for part in tree.children]
    shape: list[Any] = [tree.data, *parts]
    match shape:
        case "literal", number, *units:
            return _literal(number, "".join(units))
        case "variable", name:
            return lambda scope: scope.variable(name[1:])
        case "channel", name:
            return lambda scope: scope.channel(name)
        case "window", function, name, length:
            return lambda scope: getattr(scope, function.lower())(name, _window(length(scope)))
        case "word", text:
            return lambda scope: text.strip("'\"")
        case "function", name, *arguments:
            return _function(name.lower(), arguments, tree)
        case "signed", _, inner:
            return lambda scope: Quantity(-(of := _quantity(inner(scope))).value, of.unit)
        case "negated", _, inner:
            return lambda scope: Truth(not (truth := _truth(inner(scope))).holds, -truth.margin)
        case "comparison", left, sign, right:
            return lambda scope: _compare(left(scope), sign, right(scope))
        case "either" | "both" as word, left, right:
            return lambda scope: _logic(word == "either", (left, right), scope)
        case _:
            left, sign, right = parts
            combine = _OPERATIONS[tree.data]
            return lambda scope: combine(_quantity(left(scope)), sign, _quantity(right(scope)))


def _literal(number: str, units: str) -> _Node:
    literal = Quantity(float(number), unit(units.replace(" ", "")))
    return lambda scope: literal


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


def _function(name: str, inner: list[_Node], tree: "Tree[Token]") -> _Node:
    first = tree.children[1]
    if name in SUMMARIES and len(inner) == 1 and not isinstance(first, str) and first.data == "variable":
        return lambda scope: scope.variable(f"{name}({str(first.children[0])[1:]})")
    if name in ("min", "max") and len(inner) > 1:
        return lambda scope: extreme(min if name == "min" else max, [_quantity(each(scope)) for each in inner])
    if name in SUMMARIES:
        raise InputError(f"{name} takes the name of a result, as in {name}($yield)")
    if name not in FUNCTIONS:
        raise NotFound("function", name, [*FUNCTIONS, *SUMMARIES, "slope", "change"])
    if len(inner) > 1:
        raise InputError(f"{name} takes one value")
    return lambda scope: FUNCTIONS[name](_quantity(inner[0](scope)))


def _compare(left: Value, sign: str, right: Value) -> Truth:
    if isinstance(left, str) and isinstance(right, str):
        return same_choice(left, sign, right)
    if isinstance(right, str) and isinstance(left, Quantity):
        raise InputError(
            f"a quantity cannot be compared with {right[:40]!r}; write $name, or a channel like probe.temperature"
        )
    if isinstance(left, str) and isinstance(right, Quantity):
        raise InputError("a choice is compared with a word; put one that begins with a digit in quotes")
    return compare(_quantity(left), sign, _quantity(right))


def _logic(deciding: bool, sides: tuple[_Node, _Node], scope: Scope) -> Truth:
    """One side can settle it though the other has no value: a true one settles `or`, a false one `and`."""
    known, missing = [], []
    for side in sides:
        try:
            known.append(_truth(side(scope)))
        except NoValue as error:
            missing.append(error)
    sure = [truth for truth in known if not math.isnan(truth.margin)]
    settled = any(truth.holds == deciding for truth in sure)
    if missing and not settled:
        raise max(missing, key=lambda error: isinstance(error, Unreadable))
    if len(sure) < len(known) and not settled:
        return Truth(not deciding, math.nan)
    return Truth(settled == deciding, (max if deciding else min)(truth.margin for truth in sure))


_OPERATIONS: dict[str, Callable[[Quantity, str, Quantity], Value]] = {"sum": add, "product": times, "power": power}
