"""Julabo circulators, by the commands that even the smallest models have.

OUT_ commands have no reply, so each is read back; why one was refused shows only in the next STATUS.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from labd_drivers.base import Alarm, Channel, Heater, Settings, Timeout, Values, in_unit
from labd_drivers.errors import InstrumentError, NoReply
from labd_drivers.line import Dialect, Guard, Line, SerialSettings, ending
from labd_drivers.quantities import NUMBER, from_celsius, plain, require, to_celsius

MANUAL_STOP, MANUAL_START, REMOTE_STOP = 0, 1, 2
REFUSALS = (-8, -9, -10, -11, -13)  # about the last command; every other negative code is about the bath
SENSOR_FAULTS = (-5, -6)
WARNINGS = (-3, -4, -40)  # too hot, too cold and a level that is getting low. It goes on running
ATTEMPTS = 3

_TEXT = rb"[ -~]*[A-Za-z][ -~]*"
_NO_SENSOR = rb"-+\.-+"


class JulaboSettings(Settings):
    address: int | None = Field(default=None, ge=0, le=999)  # RS-485 models only
    unit: Literal["degC", "degF"] = "degC"  # as chosen on the panel
    probe: Literal["IN_PV_02", "IN_PV_01"] | None = None  # the external Pt100; an FP50-MH has it at IN_PV_01
    min_temperature: Annotated[float, in_unit("degC")] = -95.0
    max_temperature: Annotated[float, in_unit("degC")] = 400.0
    gap: Annotated[float, Field(ge=0, le=5), in_unit("s")] = 0.25
    timeout: Timeout = 2.0


class Julabo(Heater[JulaboSettings]):
    settings_model = JulaboSettings
    serial = SerialSettings(baud=4800, bits=7, parity="E", rtscts=True)
    can_cool = True

    def __init__(self, line: Line, settings: JulaboSettings) -> None:
        super().__init__(line, settings)
        self._dialect = Dialect(ending(rb"\n"), settings.timeout, settings.gap, peer=settings.address)
        self._prefix = b"" if settings.address is None else b"A%03d_" % settings.address
        self._has_three_setpoints = False
        self._started = False
        self._fault: int | None = None

    @classmethod
    def channels(cls, settings: JulaboSettings) -> Mapping[str, Channel]:
        probe = {"probe": Channel("degC")} if settings.probe else {}
        return {"temperature": Channel("degC"), "setpoint": Channel("degC", measured=False), **probe}

    async def identify(self) -> str:
        return await self._ask("VERSION", _TEXT)

    async def check(self) -> str:
        identity = await self.identify()
        # The CF41 is the only model known to tell its unit; on others IN_SP_06 is something else.
        if "CF41" in identity and (fahrenheit := await self._optional_number("IN_SP_06")) is not None:
            unit = "degF" if fahrenheit else "degC"
            if unit != self.settings.unit:
                raise InstrumentError(f"the circulator's panel is set to {unit}: change that, or set `unit: {unit}`")
        self._has_three_setpoints = await self._optional_number("IN_MODE_01") is not None
        await self._require_control()
        return identity

    async def read(self) -> Values:
        temperature = await self._temperature("IN_PV_00")
        values = {"temperature": temperature, "setpoint": await self._temperature("IN_SP_00")}
        if self.settings.probe:
            values["probe"] = await self._temperature(self.settings.probe)
        code, text = await self._status()
        if code in SENSOR_FAULTS:
            values["temperature"] = text
        return values

    async def heat(self, celsius: float) -> None:
        self._require_range(celsius)
        self._fault = self._fault if self._fault in WARNINGS else None  # so that one that remains is reported again
        await self._require_control()
        await self.adjust(celsius)
        await self._send("OUT_MODE_05 1", self.guard)
        if not await self._number("IN_MODE_05"):
            raise InstrumentError(f"the circulator did not start: {(await self._status())[1]}")
        self._started = True

    async def adjust(self, celsius: float) -> None:
        self._require_range(celsius)
        value = from_celsius(celsius, self.settings.unit)
        for _ in range(ATTEMPTS):
            await self._send(f"OUT_SP_00 {plain(value, 2)}", self.guard)
            if abs(await self._number("IN_SP_00") - value) < 0.051:  # older models keep one decimal
                return
            code, text = await self._status()
            if code in REFUSALS:
                break
        raise InstrumentError(f"the circulator did not take {celsius:g} °C: {text}")

    async def heat_off(self) -> None:
        self._started = False
        for attempt in range(ATTEMPTS):
            await self._send("OUT_MODE_05 0", stopping=not attempt)
            if not await self._number("IN_MODE_05"):
                return
        raise InstrumentError(f"the circulator did not stop: {(await self._status())[1]}")

    def _require_range(self, celsius: float) -> None:
        require("temperature", celsius, self.settings.min_temperature, self.settings.max_temperature, "°C")

    async def _require_control(self) -> None:
        code, text = await self._status()
        if code in REFUSALS:  # left by an earlier command
            code, text = await self._status()
        if code in (MANUAL_STOP, MANUAL_START):
            raise InstrumentError(f"the circulator is not in remote mode ({text})")
        if self._has_three_setpoints and await self._number("IN_MODE_01"):
            raise InstrumentError("the circulator follows another of its setpoints: choose the first on its panel")

    async def _status(self) -> tuple[int | None, str]:
        text = await self._ask("STATUS", _TEXT)
        code = int(number[0]) if (number := re.match(r"-?\d{1,4}\b", text)) else None
        if code is None or code in REFUSALS:
            return code, text
        if code < 0 and code != self._fault:
            self.on_alarm(Alarm("warning" if code in WARNINGS else "fault", text))
        self._fault = code if code < 0 else None
        if self._started and code in (MANUAL_STOP, REMOTE_STOP):
            self._started = False
            self.on_alarm(Alarm("reset", f"the circulator lost power or was stopped by hand ({text})"))
        return code, text

    async def _temperature(self, query: str) -> float | str:
        text = await self._ask(query, NUMBER + b"|" + _NO_SENSOR)
        return "no sensor" if text.endswith("-") else to_celsius(float(text), self.settings.unit)

    async def _optional_number(self, query: str) -> float | None:
        """None if the model lacks the query. It then sends no reply, and may report -08 on the next STATUS."""
        try:
            return float(await self._ask(query, NUMBER, repeatable=False))
        except NoReply:
            return None

    async def _number(self, query: str) -> float:
        return float(await self._ask(query, NUMBER))

    async def _ask(self, query: str, pattern: bytes, repeatable: bool = True) -> str:
        def accept(frame: bytes) -> str | None:
            reply = re.fullmatch(rb"%b *(%b)" % (self._prefix, pattern), frame.strip())
            return reply[1].decode() if reply else None

        return await self.line.ask(self._dialect, self._prefix + f"{query}\r".encode(), accept, repeatable=repeatable)

    async def _send(self, command: str, guard: Guard = None, stopping: bool = False) -> None:
        await self.line.send(
            self._prefix + f"{command}\r".encode(), gap=self.settings.gap, guard=guard, stopping=stopping
        )
