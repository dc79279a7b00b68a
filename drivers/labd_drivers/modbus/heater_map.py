"""The keys that a PID controller's register map has besides its channels. No I/O."""

from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import Field, model_validator

from labd_drivers.base import in_unit
from labd_drivers.modbus.registers import Location, MapSettings, Order, Scaled

T = TypeVar("T")
Word = Annotated[int, Field(ge=0, le=65535)]
Unit = Literal["degC", "degF", "K"]


class Setpoint(Scaled):
    stored: bool = False  # kept in non-volatile memory, which wears out


class Run(Location):
    start: Word
    stop: Word


class Preset(Location):
    value: Word


class Lookup(Location, Generic[T]):
    """A register in which the controller says how it is set up."""

    values: dict[int, T]


class ModbusHeaterSettings(MapSettings):
    shipped = ("watlow-pm", "omega-platinum")
    located = ("setpoint", "fallback_setpoint", "setpoint_limits", "run", "before_heat", "unit_from", "order_from")

    setpoint: Setpoint
    fallback_setpoint: Setpoint | None = None  # written if the channel `setpoint` does not follow the first
    setpoint_limits: tuple[Scaled, Scaled] | None = None  # the lowest and the highest
    run: Run
    before_heat: tuple[Preset, ...] = ()
    unit: Unit = "degC"  # of the temperatures on the wire
    unit_from: Lookup[Unit] | None = None
    order_from: Lookup[Order] | None = None
    function: Literal[6, 16] | None = None  # for writes; by default 6 for one register and 16 for two
    write_interval: Annotated[float, Field(ge=0, le=60), in_unit("s")] = 0.5  # between writes of a stored setpoint
    tolerance: float = Field(default=0.1, gt=0)  # of the setpoint's read-back, in its own unit

    @model_validator(mode="after")
    def _check_heater_registers(self) -> Self:
        for name in ("temperature", "setpoint"):
            if name not in self.channels or self.channels[name].unit != "degC":
                raise ValueError(f"a heater needs a channel `{name}` in degC; if it talks in °F, add `unit: degF`")
        if self.function == 6 and any(one and one.count > 1 for one in (self.setpoint, self.fallback_setpoint)):
            raise ValueError("function 6 cannot write a 32-bit setpoint")
        if any(one.count > 1 for one in (self.run, *self.before_heat)):
            raise ValueError("`run` and `before_heat` are for 16-bit registers")
        return self
