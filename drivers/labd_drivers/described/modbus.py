"""Any Modbus instrument, described by a register map."""

from typing import Literal, Self

from pydantic import model_validator

from labd_drivers.base import Values
from labd_drivers.described.base import Described, DescribedSetpoint, DescribedWatchdog, Name, check_description
from labd_drivers.errors import BadRequest
from labd_drivers.line import Line, SerialSettings
from labd_drivers.modbus.client import Modbus
from labd_drivers.modbus.reader import Reader
from labd_drivers.modbus.registers import Location, MapSettings, Scaled, Type


class Written(Location):
    type: Type = "int16"
    function: Literal[6, 16] | None = None  # by default 6 for one register and 16 for two

    @model_validator(mode="after")
    def _can_be_written(self) -> Self:
        if self.table == "input":
            raise ValueError("an input register cannot be written: give this one `table: holding`, and its own `base`")
        if self.function == 6 and self.count > 1:
            raise ValueError(f"function 6 writes one register, and a {self.type} takes two")
        return self

    def plain(self) -> Scaled:
        return Scaled(register=self.register_, type=self.type, order=self.order, base=self.base)


class ModbusSetpoint(DescribedSetpoint, Written):
    @model_validator(mode="after")
    def _positions_fit(self) -> Self:
        for name, sent in self.positions.items():
            if isinstance(sent, str) or self.rounded(sent) != sent:
                raise ValueError(f"the position {name} has to be a number that a {self.type} can hold")
        return self

    def rounded(self, raw: float) -> float:
        register = self.plain()
        return register.decode(register.encode(raw))


class ModbusWatchdog(DescribedWatchdog, Written):
    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        for value in (self.value, self.off or 0):
            self.plain().encode(value)
        return self


class ModbusSettings(MapSettings):
    shipped = ("hamilton-arc-ph", "r4dcb08", "xy-md02")
    located = ("watchdog",)

    setpoints: dict[Name, ModbusSetpoint] = {}
    watchdog: ModbusWatchdog | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        check_description(self.channels, self.setpoints)
        return self


class ModbusDevice(Described[ModbusSettings]):
    settings_model = ModbusSettings

    def __init__(self, line: Line, settings: ModbusSettings) -> None:
        super().__init__(line, settings)
        self._bus = Modbus(line, settings.address, settings.timeout)
        self._reader = Reader(self._bus, settings.channels)

    @classmethod
    def serial_for(cls, settings: ModbusSettings) -> SerialSettings:
        return settings.factory_serial()

    async def identify(self) -> str:
        """Modbus has no name to ask for, so this only confirms that the map's registers exist."""
        await self._reader.read(strict=True)
        kind = "Modbus device" if self.settings.setpoints else "Modbus sensor"
        return f"{self.settings.map or kind} at address {self.settings.address}"

    async def check(self) -> str:
        identity = await self.identify()
        await self._reader.expect(self.settings.expect)
        return identity

    async def read(self) -> Values:
        return await self._reader.read()

    async def put(self, where: Written, raw: float | str, *, setpoint: bool) -> None:
        if isinstance(raw, str):
            raise BadRequest(f"a register cannot hold {raw!r}")
        data, guard = where.plain().encode(raw), self.guard if setpoint else None
        await self._bus.put(where.address, data, where.function, guard, setpoint)
