"""What the owner of an instrument wants of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Output:
    """An instrument's setpoints as the owner wants them. They are kept during the safe state, to be restored."""

    to: float | None = None  # °C
    control: str | None = None
    rate: float | None = None  # K/min of the ramp that led to `to`
    reached: float | None = None  # °C that the vessel had when all was last well
    trailing: float | None = None  # K by which the ramp's own channel was then off `to`
    values: dict[str, float] = field(default_factory=dict)  # every setpoint but the heat, by name
    rates: dict[str, float] = field(default_factory=dict)  # per minute, of the ramps that led to those

    def forget(self, name: str) -> None:
        self.values.pop(name, None)
        self.rates.pop(name, None)

    def in_use(self, safe: Mapping[str, float]) -> list[str]:
        """Those of `values` that a procedure may rely on: all but what is at its safe value, or else at zero."""
        return [name for name, value in self.values.items() if value != safe.get(name, 0.0)]

    @classmethod
    def recall(cls, stored: dict[str, Any]) -> "Output":
        fields = dict(stored)
        of_0_1_0 = {"speed": fields.pop("speed", None), "position": fields.pop("on", None)}
        output = cls(**fields)
        output.values |= {name: float(value) for name, value in of_0_1_0.items() if value is not None}
        return output

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"values": dict(self.values), "rates": dict(self.rates)}
