"""Any Modbus sensor, described by a register map."""

from collections.abc import Mapping

from labd_drivers.base import Channel, Driver, Values
from labd_drivers.line import Line, SerialSettings
from labd_drivers.modbus.client import Modbus
from labd_drivers.modbus.reader import Reader
from labd_drivers.modbus.registers import MapSettings


class ModbusSensorSettings(MapSettings):
    shipped = ("hamilton-arc-ph", "r4dcb08", "xy-md02")


class ModbusSensor(Driver[ModbusSensorSettings]):
    settings_model = ModbusSensorSettings

    def __init__(self, line: Line, settings: ModbusSensorSettings) -> None:
        super().__init__(line, settings)
        self._reader = Reader(Modbus(line, settings.address, settings.timeout), settings.channels)

    @classmethod
    def channels(cls, settings: ModbusSensorSettings) -> Mapping[str, Channel]:
        return {name: Channel(point.unit) for name, point in settings.channels.items()}

    @classmethod
    def serial_for(cls, settings: ModbusSensorSettings) -> SerialSettings:
        return settings.factory_serial()

    async def identify(self) -> str:
        """Modbus has no name to ask for, so this only confirms that the map's registers exist."""
        await self._reader.read(strict=True)
        return f"{self.settings.map or 'Modbus sensor'} at address {self.settings.address}"

    async def check(self) -> str:
        identity = await self.identify()
        await self._reader.expect(self.settings.expect)
        return identity

    async def read(self) -> Values:
        return await self._reader.read()
