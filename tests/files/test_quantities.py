"""Quantities and expressions, as people and models type them."""

import math

import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.errors import InputError, LabdError
from labd.core.expression import NoValue, Unreadable, parse
from labd.core.quantity import convert, quantity
from labd.core.units import EVERYDAY


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("150 °C", "degC", 150),
        ("150°c", "degC", 150),
        ("212 degF", "degC", 100),
        ("500 uL", "mL", 0.5),
        ("500 µL", "mL", 0.5),
        ("500 μl", "mL", 0.5),
        ("5ML", "mL", 5),
        ("5\u00a0mL", "mL", 5),
        ("2 ml/Min", "mL/h", 120),
        ("5 mL / 2 min", "mL/min", 2.5),
        ("1 degC/min", "K/min", 1),
        ("1.5 %", "", 0.015),
        ("7.5 pH", "pH", 7.5),
        ("1e-1 M", "mol/L", 0.1),
        ("2 hours", "min", 120),
        ("1.5 % * 6 mmol / (0.05 mol/L)", "mL", 1.8),
        ("50 degC - 45 degC", "K", 5),
        ("45 degC + 1 K", "degC", 46),
        ("−5 °C", "degC", -5),
    ],
)
def test_a_quantity_means_what_a_chemist_means(text, unit, value):
    assert convert(text, unit) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "unit", "words"),
    [
        ("1,5 mL", "mL", "comma"),
        (5, "mL", "missing unit.*5 mL"),
        ("5", "degC", "missing unit"),
        ("5 g", "mL", "expected a volume.*a mass"),
        ("1 degC", "K", "written in K"),
        ("300 K", "degC", "expected a temperature"),
        ("60 C", "degC", "degC or °C"),
        ("5 blorps", "mL", "unknown unit"),
        ("20 degC * 2", "degC", "cannot be multiplied"),
        ("1e999 mL", "mL", "finite"),
        ("1 mL / 0", "mL", "division by zero"),
        ("nan mL", "mL", "cannot make sense"),
        (True, "mL", "number with its unit"),
        ("__import__('os')", "mL", "cannot make sense"),
        ("-" * 100 + "1 mL", "mL", "deep"),
        ("1 mL + " * 100 + "1 mL", "mL", "500 characters"),
    ],
)
def test_what_is_not_clear_is_refused_with_its_cause(text, unit, words):
    with pytest.raises(InputError, match=words):
        convert(text, unit)


def test_the_everyday_units_are_pints():
    registry = pint.UnitRegistry()
    for name, (scale, dimensions) in EVERYDAY.items():
        base = registry.Quantity(1.0, name).to_base_units()
        assert math.isclose(scale, base.magnitude)
        assert dimensions == tuple(sorted(base.dimensionality.items()))


class Bench:
    def variable(self, name):
        return quantity("45 degC")

    def channel(self, name):
        if name == "dead.value":
            raise Unreadable(name)
        return quantity("45.5 degC")

    def change(self, name, seconds):
        return quantity(f"{seconds / 60} K")

    def slope(self, name, seconds):
        raise NoValue(name)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("abs(probe.temperature - $to) < 1 K", True),
        ("probe.temperature > 113 degF AND probe.temperature < 46 °C", True),
        ("change(probe.temperature over 5 min) > 4 K and 1 > 2", False),
        ("1 > 2 and 1 > 2 or 2 > 1", True),
        ("dead.value > 1 or 2 > 1", True),
        ("dead.value > 1 and 1 > 2", False),
    ],
)
def test_conditions(text, holds):
    assert parse(text).truth(Bench()).holds == holds


def test_a_condition_that_depends_on_an_unreadable_channel_is_neither_true_nor_false():
    with pytest.raises(Unreadable):
        parse("slope(probe.temperature over 1 min) > 1 K/min or dead.value > 1").truth(Bench())


NUMBERS_AND_SIGNS = "1 0 2.5 1e308 1e-320 - + * / ( ) ^ < , · ²"
WORDS = "abs mL degC K min % pH Ym^9 ym^9 dB mol/L and $x a.b µ"
PIECES = f"{NUMBERS_AND_SIGNS} {WORDS}".split()


@given(st.lists(st.sampled_from([*"0125.e-+ /^·%°mLs", "min", "mol%", "degC", "or", "OD600"]), max_size=7).map("".join))
def test_a_plain_quantity_means_the_same_as_within_an_expression(rest):
    def meaning(text):
        try:
            return quantity(text)
        except InputError:
            return None

    assert meaning(f"1{rest}") == meaning(f"(1{rest})")


@given(st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join) | st.text(max_size=20))
def test_any_text_is_a_finite_number_or_a_plain_error(text):
    for unit in ("mL", "degC", ""):
        try:
            value = convert(text, unit)
        except LabdError:
            continue
        assert math.isfinite(value)


@pytest.mark.parametrize(("typed", "of"), [("500 MA", "A"), ("500 ma", "A"), ("500 MV", "V"), ("500 MBAR", "bar")])
def test_capitals_do_not_turn_milli_into_mega(typed, of):
    assert convert(typed, of) == 0.5
