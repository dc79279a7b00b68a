"""Any Modbus PID controller, described by a register map. None is assumed to have a watchdog."""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import TypeVar

from labd_drivers.base import Alarm, Channel, Heater, Values
from labd_drivers.errors import InstrumentError
from labd_drivers.line import Guard, Line, SerialSettings
from labd_drivers.modbus.client import Modbus
from labd_drivers.modbus.heater_map import Lookup, ModbusHeaterSettings, Setpoint, Unit
from labd_drivers.modbus.reader import Reader
from labd_drivers.modbus.registers import Location, Order, Scaled
from labd_drivers.quantities import from_celsius, require, to_celsius

STORED_WRITES_A_DAY = 200  # memory that lasts 100,000 writes then outlives a year of daily use
DAY = 86400.0

T = TypeVar("T")
R = TypeVar("R", bound=Location)


class ModbusHeater(Heater[ModbusHeaterSettings]):
    settings_model = ModbusHeaterSettings

    def __init__(self, line: Line, settings: ModbusHeaterSettings) -> None:
        super().__init__(line, settings)
        self._bus = Modbus(line, settings.address, settings.timeout)
        self._reader = Reader(self._bus, settings.channels)
        self._unit: Unit = settings.unit
        self._order: Order | None = None
        self._started = False
        self._limits = (-273.15, 2000.0)
        self._configuration_read_in: int | None = None  # a `Line.generation`
        self._stored_writes: deque[float] = deque(maxlen=STORED_WRITES_A_DAY)

    @classmethod
    def channels(cls, settings: ModbusHeaterSettings) -> Mapping[str, Channel]:
        return {
            name: Channel(point.unit, name not in ("setpoint", "power")) for name, point in settings.channels.items()
        }

    @classmethod
    def serial_for(cls, settings: ModbusHeaterSettings) -> SerialSettings:
        return settings.factory_serial()

    async def identify(self) -> str:
        await self._reader.read(strict=True)
        return f"{self.settings.map or 'Modbus heater'} at address {self.settings.address}"

    async def check(self) -> str:
        await self._read_configuration()
        await self._reader.expect(self.settings.expect)
        return await self.identify()

    async def read(self) -> Values:
        if self._configuration_read_in != self.line.generation:
            await self._read_configuration()
        await self._report_if_stopped()
        values = await self._reader.read()
        for name, value in values.items():
            if self.settings.channels[name].unit == "degC" and not isinstance(value, str):
                values[name] = to_celsius(value, self._unit)
        return values

    async def heat(self, celsius: float) -> None:
        await self._read_configuration()
        require("temperature", celsius, *self._limits, "°C")
        for preset in self.settings.before_heat:
            if await self._bus.read_word(preset.address) != preset.value:
                await self.heat_off()  # a preset may fix the power-up state, and that must be "off"
                await self._set_word(preset, preset.value)
        await self._set_temperature(celsius)
        run = self.settings.run
        await self._set_word(run, run.start, self.guard)
        self._started = True

    async def adjust(self, celsius: float) -> None:
        if self._configuration_read_in != self.line.generation:
            await self._read_configuration()
        require("temperature", celsius, *self._limits, "°C")
        await self._set_temperature(celsius)

    async def heat_off(self) -> None:
        self._started = False
        run = self.settings.run
        await self._set_word(run, run.stop, stopping=True)

    async def _report_if_stopped(self) -> None:
        run = self.settings.run
        if self._started and await self._bus.read_word(run.address) != run.start and self._started:
            self._started = False
            self.on_alarm(Alarm("reset", "the controller lost power or was stopped by hand"))

    async def _read_configuration(self) -> None:
        """Ask for the word order, the unit and the limits, all of which can be changed on the panel."""
        settings = self.settings
        if settings.order_from:
            self._order = await self._look_up(settings.order_from)
            self._reader = Reader(self._bus, {name: self._ordered(point) for name, point in settings.channels.items()})
        if settings.unit_from:
            self._unit = await self._look_up(settings.unit_from)
        if settings.setpoint_limits:
            low, high = [to_celsius(await self._read(limit), self._unit) for limit in settings.setpoint_limits]
            self._limits = low, high
        self._configuration_read_in = self.line.generation

    async def _set_temperature(self, celsius: float) -> None:
        settings, value = self.settings, from_celsius(celsius, self._unit)
        for register in filter(None, (settings.setpoint, settings.fallback_setpoint)):
            data = self._ordered(register).encode(value)
            if not (register.stored and await self._bus.read(register.address, register.count) == data):
                await self._write_setpoint(register, data)
            taken = await self._read(settings.channels["setpoint"])  # some controllers clamp a value, or ignore it
            if abs(taken - self._ordered(register).decode(data)) <= settings.tolerance:
                return
        raise InstrumentError(
            f"the setpoint is {to_celsius(taken, self._unit):g} °C after it was set to {celsius:g} °C"
        )

    async def _write_setpoint(self, register: Setpoint, data: bytes) -> None:
        loop, writes = asyncio.get_running_loop(), self._stored_writes
        if register.stored:
            if len(writes) == writes.maxlen and loop.time() - writes[0] < DAY:
                raise InstrumentError(
                    "more setpoint changes today would wear out the controller's memory: program the ramp on its panel"
                )
            if writes:
                await asyncio.sleep(writes[-1] + self.settings.write_interval - loop.time())
        try:
            await self._bus.put(register.address, data, self.settings.function, self.guard)
        finally:
            if register.stored:
                writes.append(loop.time())

    async def _set_word(self, register: Location, value: int, guard: Guard = None, stopping: bool = False) -> None:
        await self._bus.put(register.address, value.to_bytes(2), self.settings.function, guard, stopping)
        if (taken := await self._bus.read_word(register.address)) != value:
            raise InstrumentError(f"register {register.register_} is {taken} after it was set to {value}")

    async def _read(self, register: Scaled) -> float:
        return self._ordered(register).decode(await self._bus.read(register.address, register.count, register.table))

    async def _look_up(self, lookup: Lookup[T]) -> T:
        raw = int(lookup.unpack(await self._bus.read(lookup.address, lookup.count, lookup.table)))
        if raw not in lookup.values:
            raise InstrumentError(f"register {lookup.register_} is {raw}, which is not among its `values` in the map")
        return lookup.values[raw]

    def _ordered(self, register: R) -> R:
        """The register with the word order that the controller reported, if it was asked."""
        return register.model_copy(update={"order": self._order}) if self._order else register
