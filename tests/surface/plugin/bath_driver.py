"""A made-up water bath, with a driver written for labd 0.1.0."""

import re

from labd_drivers import (
    BadRequest,
    Channel,
    Dialect,
    Heater,
    InstrumentError,
    SerialSettings,
    Settings,
    Timeout,
    ending,
)


class BathSettings(Settings):
    timeout: Timeout = 1.0


class Bath(Heater[BathSettings]):
    settings_model = BathSettings
    serial = SerialSettings(baud=19200)

    @classmethod
    def channels(cls, settings):
        return {"temperature": Channel("degC"), "setpoint": Channel("degC", measured=False)}

    async def identify(self):
        return await self._ask("ID?", r"ACME [ -~]+")

    async def read(self):
        return {"temperature": float(await self._ask("T?")), "setpoint": float(await self._ask("S?"))}

    async def heat(self, celsius):
        if not 1 <= celsius <= 95:
            raise BadRequest("the bath works from 1 to 95 °C")
        await self._set(celsius, guard=self.guard)

    adjust = heat

    async def heat_off(self):
        await self._set(0, stopping=True)

    async def _set(self, celsius, **options):
        if float(await self._ask(f"S {celsius:.1f}", **options)) != round(celsius, 1):
            raise InstrumentError("the bath did not take the setpoint")

    async def _ask(self, query, pattern=r"-?\d+\.\d", **options):
        def accept(frame):
            return re.fullmatch(pattern, frame.strip().decode("latin-1"))

        dialect = Dialect(ending(rb"\r"), self.settings.timeout)
        return (await self.line.ask(dialect, query.encode() + b"\r", accept, **options))[0]
