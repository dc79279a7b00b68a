"""What an instrument may be asked to do. The gate enforces these; `labd check` tries them beforehand."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import PrivateAttr, TypeAdapter, ValidatorFunctionWrapHandler, model_validator

from labd.config.document import Section
from labd.core.errors import InputError, NotFound, Refused
from labd.core.quantity import AnyQuantity, Celsius, FlowRate, Millilitres, Rpm
from labd.core.text import figure
from labd_drivers.setpoint import Setpoint

DUST = 1e-9  # floating-point error that is tolerated in a value exactly at its limit

UNITS = {
    "temperature": "degC",
    "min_temperature": "degC",
    "speed": "rpm",
    "dose": "mL",
    "rate": "mL/min",
    "per_hour": "mL",
    "total": "mL",
}


class Range(Section):
    """The limits of a setpoint, as written."""

    min: AnyQuantity | None = None
    max: AnyQuantity | None = None


_RANGES = TypeAdapter(dict[str, Range])


class Span(NamedTuple):
    """The limits of a setpoint, in its unit."""

    low: float = -math.inf
    high: float = math.inf

    def nearest(self, value: float) -> float:
        return min(max(value, self.low), self.high)


class Limits(Section):
    """Any key with `{min, max}` is the name of a setpoint."""

    temperature: Celsius | None = None  # a heater's highest setpoint
    min_temperature: Celsius | None = None  # its lowest
    speed: Rpm | None = None  # a stirrer's highest
    dose: Millilitres | None = None  # the most in one dose
    rate: FlowRate | None = None  # a pump's highest
    per_hour: Millilitres | None = None  # in any 60 minutes, whoever asks
    total: Millilitres | None = None  # in one run

    _ranges: dict[str, Range] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _with_ranges(cls, data: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if not isinstance(data, dict):
            return handler(data)
        ranges = {key: value for key, value in data.items() if isinstance(value, dict)}
        limits = handler({key: value for key, value in data.items() if key not in ranges})
        limits._ranges = _RANGES.validate_python(ranges)
        return limits

    @property
    def ranges(self) -> Mapping[str, Range]:
        return self._ranges

    def span(self, name: str, setpoint: Setpoint) -> Span:
        """All that limits this setpoint. A heater's and a stirrer's have keys of their own."""
        given = self._ranges.get(name, _NO_RANGE)
        lows = [setpoint.low, given.min.to(setpoint.unit) if given.min else None]
        highs = [setpoint.high, given.max.to(setpoint.unit) if given.max else None]
        if setpoint.confirms_itself:
            lows.append(getattr(self, f"min_{name}", None))
            highs.append(getattr(self, name, None))
        return Span(max(each for each in lows if each is not None), min(each for each in highs if each is not None))

    def enforce_range(self, instrument: str, name: str, setpoint: Setpoint, value: float) -> None:
        if name not in self._ranges:
            return
        low, high = self.span(name, setpoint)
        if value < low - DUST or value > high + DUST:
            side, key, limit = ("below", "min", low) if value < low else ("over", "max", high)
            shown, most = setpoint.show(value), setpoint.show(limit)
            raise Refused("setpoint", f"{shown} is {side} {instrument}.{name}'s `{key}` limit of {most}")

    @property
    def given(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)

    def enforce(self, instrument: str, key: str, value: float, used: float = 0) -> None:
        """Refuse `value` if, on top of what is already `used`, it breaks the limit named `key`."""
        limit, unit = getattr(self, key), UNITS[key]
        if limit is None or not _breaks_limit(key, value + used, limit):
            return
        left = f" ({figure(max(limit - used, 0))} {unit} of it is left)" if used else ""
        side = "below" if key.startswith("min_") else "over"
        raise Refused(key, f"{value:.6g} {unit} is {side} {instrument}'s `{key}` limit of {limit:.6g} {unit}{left}")

    def tightened(self, other: "Limits", setpoints: Mapping[str, Setpoint]) -> Self:
        changes = other.given
        for key, value in changes.items():
            if (limit := getattr(self, key)) is not None and _breaks_limit(key, value, limit):
                raise InputError(
                    f"an experiment can only tighten the lab's `{key}` limit of {figure(limit)} {UNITS[key]}"
                )
        tighter = self.model_copy(update=changes)
        tighter._ranges = dict(self._ranges)
        for name, given in other._ranges.items():
            if name not in setpoints or setpoints[name].positions:
                raise NotFound("setpoint", name, [key for key, each in setpoints.items() if not each.positions])
            tighter._ranges[name] = self._ranges.get(name, _NO_RANGE).model_copy(update=dict(_stated(given)))
            setpoint = setpoints[name]
            (low, high), ends = self.span(name, setpoint), [each.to(setpoint.unit) for _, each in _stated(given)]
            if ends != sorted(ends) or not all(low - DUST <= end <= high + DUST for end in ends):
                lab = f"{setpoint.show(low)} to {setpoint.show(high)}"
                raise InputError(f"an experiment can only tighten the lab's limits of {name}, {lab}")
        if stray := [key for key in changes if key in setpoints and setpoints[key].readback]:
            raise InputError(f"write `{stray[0]}: {{min: …, max: …}}`")
        return tighter


_NO_RANGE = Range()


def _stated(given: Range) -> list[tuple[str, Any]]:
    return [(key, value) for key, value in given if value is not None]


def _breaks_limit(key: str, value: float, limit: float) -> bool:
    return value < limit - DUST if key.startswith("min_") else value > limit + DUST
