"""What an instrument may be asked to do. The gate enforces these; `labd check` tries them beforehand."""

from labd.config.document import Section
from labd.core.errors import InputError, Refused
from labd.core.quantity import Celsius, FlowRate, Millilitres, Rpm
from labd.core.text import figure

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


class Limits(Section):
    temperature: Celsius | None = None
    min_temperature: Celsius | None = None
    speed: Rpm | None = None
    dose: Millilitres | None = None
    rate: FlowRate | None = None
    per_hour: Millilitres | None = None  # in any 60 minutes, whoever asks
    total: Millilitres | None = None  # in one run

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

    def tightened(self, other: "Limits") -> "Limits":
        changes = other.given
        for key, value in changes.items():
            if (limit := getattr(self, key)) is not None and _breaks_limit(key, value, limit):
                raise InputError(
                    f"an experiment can only tighten the lab's `{key}` limit of {figure(limit)} {UNITS[key]}"
                )
        return self.model_copy(update=changes)


def _breaks_limit(key: str, value: float, limit: float) -> bool:
    return value < limit - DUST if key.startswith("min_") else value > limit + DUST
