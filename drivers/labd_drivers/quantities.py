"""Range checks, rounding, formatting and unit conversion for an instrument's numbers."""

import math

from labd_drivers.errors import BadRequest

TOLERANCE = 1e-9  # relative floating-point error that is tolerated
HEADROOM = 1.002  # factor on a lower limit, so that a value rounded down to four digits is still above it
NUMBER = rb"[-+]?(?:\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})"  # bounded, so that it is always finite


def require(name: str, value: float, low: float, high: float, unit: str) -> None:
    """Refuse a value outside a range, and NaN."""
    if not low - abs(low) * TOLERANCE <= value <= high + abs(high) * TOLERANCE:
        raise BadRequest(f"a {name} of {value:g} {unit} is outside this instrument's {low:g} to {high:g} {unit}")


def floor_to(value: float, decimals: int) -> float:
    """Round down, ignoring floating-point error: 0.1 + 0.7 gives 0.8."""
    return float(math.floor(value * 10**decimals * (1 + TOLERANCE)) / 10**decimals)


def plain(value: float, decimals: int) -> str:
    """Format a number with no exponent, trailing zeros or negative zero."""
    text = f"{value:z.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def to_celsius(value: float, unit: str) -> float:
    return {"degC": value, "degF": round((value - 32) / 1.8, 4), "K": round(value - 273.15, 4)}[unit]


def from_celsius(celsius: float, unit: str) -> float:
    return {"degC": celsius, "degF": celsius * 1.8 + 32, "K": celsius + 273.15}[unit]
