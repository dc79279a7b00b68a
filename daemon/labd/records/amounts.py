"""Values with their units, as every record words them."""

from collections.abc import Mapping

from labd.core.text import figure

SHOWN = 6  # the most values that one phrase lists


def symbol(unit: str) -> str:
    return unit.replace("degC", "°C")


def titled(name: str, unit: str) -> str:
    """For an axis."""
    return f"{name} ({symbol(unit)})" if unit else name


def amount(value: float | str, unit: str = "") -> str:
    return value if isinstance(value, str) else f"{figure(value)} {symbol(unit)}".strip()


def volume(low: float, high: float) -> str:
    """A volume, or a range if its bounds differ."""
    return f"{figure(low)} mL" if figure(low) == figure(high) else f"{figure(low)} to {figure(high)} mL"


def amounts(values: Mapping[str, float | str], units: Mapping[str, str]) -> str:
    shown = [f"{name} {amount(value, units.get(name, ''))}" for name, value in values.items()]
    return ", ".join(shown[:SHOWN]) + (f" and {len(shown) - SHOWN} more" if len(shown) > SHOWN else "")
