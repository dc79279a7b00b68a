"""One coil of a Modbus relay board: a valve, cooling water or a mains relay."""

from collections.abc import Mapping

from pydantic import Field

from labd_drivers.base import Channel, Settings, Switch, Timeout, Values
from labd_drivers.errors import InstrumentError
from labd_drivers.line import Line
from labd_drivers.modbus.client import Modbus


class ModbusSwitchSettings(Settings):
    address: int = Field(default=1, ge=1, le=255)
    coil: int = Field(default=0, ge=0, le=65535)  # as on the wire: the first is 0
    timeout: Timeout = 1.0


class ModbusSwitch(Switch[ModbusSwitchSettings]):
    settings_model = ModbusSwitchSettings

    def __init__(self, line: Line, settings: ModbusSwitchSettings) -> None:
        super().__init__(line, settings)
        self._bus = Modbus(line, settings.address, settings.timeout)

    @classmethod
    def channels(cls, settings: ModbusSwitchSettings) -> Mapping[str, Channel]:
        return {"position": Channel("", measured=False)}

    async def identify(self) -> str:
        await self.read()
        return f"Modbus coil {self.settings.coil} at address {self.settings.address}"

    async def read(self) -> Values:
        return {"position": float(await self._bus.read_coil(self.settings.coil))}

    async def switch(self, on: bool) -> None:
        # Either position can be the safe one, so either may be an emergency stop.
        await self._bus.write_coil(self.settings.coil, on, self.guard, stopping=True)
        if await self._bus.read_coil(self.settings.coil) != on:
            raise InstrumentError(f"coil {self.settings.coil} did not go {'on' if on else 'off'}")
