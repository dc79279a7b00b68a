"""Units and quantities. pint is asked once what an unusual name means; the arithmetic is plain floats."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from labd.core.errors import InputError
from labd.core.text import figure

Dimensions = tuple[tuple[str, float], ...]

# A temperature (degC) and a difference of temperatures (K) are different kinds: 1 degC as a tolerance is not 274.15 K.
TEMPERATURE: Dimensions = (("[degC]", 1),)
DIFFERENCE: Dimensions = (("[temperature]", 1),)

_CELSIUS = dict.fromkeys(["degc", "°c", "ºc", "℃", "celsius"], (1.0, 0.0))
_FAHRENHEIT = dict.fromkeys(["degf", "°f", "ºf", "fahrenheit"], (5 / 9, -160 / 9))
_SCALES = _CELSIUS | _FAHRENHEIT
# pint reads pH as picohenry and rpm as radians a second. Letter case cannot change what any of these means.
_OWN: dict[str, tuple[float, Dimensions]] = {
    "ph": (1.0, (("[pH]", 1),)),
    "rpm": (1.0, (("[rpm]", 1),)),
    "%": (0.01, ()),
    "mol%": (0.01, ()),
    "%rh": (0.01, ()),
    "wt%": (0.01, ()),
    "equiv": (1.0, ()),
    "vvm": (1 / 60, (("[time]", -1),)),
    **dict.fromkeys(["od", "od600"], (1.0, (("[OD]", 1),))),
    **{name.lower(): (1.0, ((f"[{name}]", 1),)) for name in ("NTU", "FNU", "EUR", "USD")},
    "au": (1.0, (("[absorbance]", 1),)),
    "mau": (0.001, (("[absorbance]", 1),)),
    "k": (1.0, DIFFERENCE),
    # Gas at standard conditions is no volume, and a gauge pressure is no absolute one: it depends on the weather.
    "sccm": (1.0, (("[sccm]", 1),)),
    **dict.fromkeys(["slm", "slpm"], (1000.0, (("[sccm]", 1),))),
    "barg": (1.0, (("[barg]", 1),)),
    "mbarg": (0.001, (("[barg]", 1),)),
    "psig": (0.0689475729317, (("[barg]", 1),)),
}
# On a bench ML is never a megalitre, nor MA a mega-ampere, nor Min a mega-inch.
_ANY_CASE = {"ml": "mL", "ul": "uL", "min": "min", "mins": "min", "sec": "s", "h": "h", "hr": "h", "hrs": "h"}
_ANY_CASE |= {"bara": "bar", "psia": "psi", "torr": "torr", "mbar": "mbar"}
_ANY_CASE |= {"ma": "mA", "mv": "mV", "mw": "mW", "mg": "mg"}
# Importing pint takes half a second, which `labd stop` does not have. A test compares these with pint.
EVERYDAY: dict[str, tuple[float, Dimensions]] = {
    name: (scale, ((f"[{dimension}]", power),))
    for dimension, power, scales in (
        ("time", 1, {"s": 1.0, "min": 60.0, "h": 3600.0}),
        ("length", 3, {"L": 1e-3, "mL": 1e-6, "uL": 1e-9}),
        ("length", 1, {"mm": 1e-3}),
        ("mass", 1, {"g": 1e-3, "mg": 1e-6}),
        ("substance", 1, {"mol": 1.0, "mmol": 1e-3}),
    )
    for name, scale in scales.items()
}
EVERYDAY["kJ"] = (1000.0, (("[length]", 2), ("[mass]", 1), ("[time]", -2)))
_FACTOR = re.compile(r"\s*([/*·]?)\s*((?i:OD600)|[^\s/*·^\d]+|^1(?=/))\^?(-?\d(?:\.\d+)?)?")
_OF_THE_LAB: dict[str, tuple[float, Dimensions]] = {}


@dataclass(frozen=True, slots=True)
class Unit:
    """value * scale + offset is in SI base units, or in °C for a temperature."""

    text: str
    scale: float
    dimensions: Dimensions
    offset: float = 0.0

    @property
    def kind(self) -> str:
        """What it measures, in words."""
        return _usual_units().get(self.dimensions, (f"a quantity in {self.text}", self))[0]

    @property
    def difference(self) -> "Unit":
        """The unit of a change in something that is measured in this one."""
        return unit("K") if self.dimensions == TEMPERATURE else self

    @property
    def step(self) -> float:
        """One of it in its `difference`: 5/9 for °F."""
        return self.scale / self.difference.scale


@dataclass(frozen=True, slots=True)
class Quantity:
    value: float
    unit: Unit

    @property
    def base(self) -> float:
        return self.value * self.unit.scale + self.unit.offset

    def to(self, wanted: Unit | str) -> float:
        target = unit(wanted) if isinstance(wanted, str) else wanted
        if target is self.unit:
            return self.value
        if target.dimensions != self.unit.dimensions:
            raise InputError(_mismatch(self, target))
        # Twelve digits drop floating-point error, so that 500 uL is exactly 0.5 mL at a limit.
        return float(f"{(self.base - target.offset) / target.scale:.12g}")

    def __str__(self) -> str:
        return f"{figure(self.value)} {self.unit.text}".strip()


def _mismatch(given: Quantity, wanted: Unit) -> str:
    number = figure(given.value) if given.value == given.value else "1"  # NaN is not equal to itself
    example = f"{number} {wanted.text}".strip()
    if not given.unit.text:
        return f"missing unit: write {wanted.kind} with its unit, such as {example}"
    if (given.unit.dimensions, wanted.dimensions) == (TEMPERATURE, DIFFERENCE):
        return f"a difference of temperatures is written in K, such as {example}"
    return f"expected {wanted.kind}, such as {example}, but got {given.unit.kind}"


def multiply(left: Dimensions, right: Dimensions, power: float = 1) -> Dimensions:
    powers = dict(left)
    for name, exponent in right:
        powers[name] = powers.get(name, 0) + exponent * power
    return tuple(sorted((name, exponent) for name, exponent in powers.items() if exponent))


@lru_cache(maxsize=1024)
def unit(text: str) -> Unit:
    """The unit that `text` names, such as `mL/min`; the empty text is a plain number."""
    if text.lower() in _SCALES:
        scale, offset = _SCALES[text.lower()]
        return Unit(text, scale, TEMPERATURE, offset)
    if _FACTOR.sub("", text).strip():
        raise InputError(f"unknown unit {text!r}")
    scale = 1.0
    dimensions: Dimensions = ()
    for operator, name, exponent in _FACTOR.findall(text):
        power = float(exponent or 1) * (-1 if operator == "/" else 1)
        factor, of = _scale_and_dimensions(name)
        scale, dimensions = scale * factor**power, multiply(dimensions, of, power)
    return Unit(text, scale, dimensions)


def define(name: str, size: Quantity | None) -> None:
    """Add a lab's own unit: a kind of its own, such as `cells`, or else so much of another."""
    if not re.fullmatch(r"[A-Za-z]{1,20}", name) or name.lower() in (*_SCALES, "and", "or", "over", "not", "k"):
        raise InputError("a unit's name is up to 20 letters, and neither a temperature nor and, or, not or over")
    if name in EVERYDAY or name.lower() in _ANY_CASE or name.lower() in ("ph", "rpm"):
        raise InputError(f"labd's own limits are in {name}, so it cannot be defined anew")
    if size and (size.base <= 0 or size.unit.dimensions == TEMPERATURE):
        raise InputError("give a size above zero, such as 0.05 mL; or nothing, for a kind of its own")
    meaning = (size.base, size.unit.dimensions) if size else (1.0, ((f"[{name}]", 1.0),))
    if _OF_THE_LAB.get(name) != meaning:
        _OF_THE_LAB[name] = meaning
        unit.cache_clear()


def per_second(rate: float, of: Unit) -> Quantity:
    """A channel's rate of change as a quantity."""
    result = usual_unit(multiply(of.difference.dimensions, unit("s").dimensions, -1))
    return Quantity(rate * of.scale / result.scale, result)


def per_minute(of: Unit) -> Unit:
    """The unit of a ramp's rate."""
    return unit(f"{of.difference.text or 1}/min")


@lru_cache(maxsize=1024)
def usual_unit(dimensions: Dimensions) -> Unit:
    """The unit in which a chemist would give a calculated value."""
    if dimensions in _usual_units():
        return _usual_units()[dimensions][1]
    bases = {"length": "m", "mass": "kg", "time": "s", "temperature": "K", "substance": "mol", "current": "A"}
    bases |= {"absorbance": "AU", "luminosity": "cd"}
    bare = ((name.strip("[]"), power) for name, power in dimensions)
    parts = (bases.get(name, name) + ("" if power == 1 else f"^{power:g}") for name, power in bare)
    return Unit("·".join(parts), 1.0, dimensions)


@cache
def _usual_units() -> dict[Dimensions, tuple[str, Unit]]:
    kinds = {
        "": "a plain number",
        "degC": "a temperature",
        "K": "a difference of temperatures",
        "K/min": "a rate of heating",
        "mL": "a volume",
        "mL/min": "a flow rate",
        "s": "a time",
        "mm": "a length",
        "g": "a mass",
        "g/mL": "a density",
        "g/min": "a mass flow",
        "mmol": "an amount",
        "mol/L": "a concentration",
        "rpm": "a speed",
        "sccm": "a gas flow at standard conditions",
        "barg": "a gauge pressure",
        "1/min": "a rate",
        "kJ/mol": "a molar energy",
        "pH": "a pH",
        "pH/min": "a rate of pH",
    }
    return {unit(text).dimensions: (kind, unit(text)) for text, kind in kinds.items()}


def _scale_and_dimensions(name: str) -> tuple[float, Dimensions]:
    lower = name.lower()
    if name == "1":
        return 1.0, ()
    if name in _OF_THE_LAB:
        return _OF_THE_LAB[name]
    if lower in _OWN:
        return _OWN[lower]
    if lower in _SCALES:  # within a compound unit, such as degC/min, it can only be a difference
        return _SCALES[lower][0], DIFFERENCE
    if name in ("C", "F"):
        raise InputError(f"write deg{name} or °{name} for a temperature, or {'coulomb' if name == 'C' else 'farad'}")
    spelt = _ANY_CASE.get(lower, name)
    if spelt in EVERYDAY:
        return EVERYDAY[spelt]
    try:
        base = _registry().Quantity(1.0, _registry().get_name(spelt)).to_base_units()
    except (AttributeError, ValueError):
        raise InputError(f"unknown unit {name!r}; letter case matters, as in mL, mmol and degC") from None
    return base.magnitude, tuple(sorted(base.dimensionality.items()))


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
