"""Atlas Scientific EZO-pH, EZO-RTD and EZO-EC circuits."""

from collections.abc import Mapping
from typing import Literal

from labd_drivers.base import Channel, Compensated, Settings, Timeout, Values
from labd_drivers.errors import InstrumentError
from labd_drivers.ezo import Ezo
from labd_drivers.line import Line
from labd_drivers.quantities import NUMBER, plain, require, to_celsius

TYPES = {"ph": "PH", "rtd": "RTD", "conductivity": "EC"}
UNITS = {"ph": "pH", "rtd": "degC", "conductivity": "uS/cm"}
RANGES = {"ph": (0.001, 14), "rtd": (-126, 1254), "conductivity": (0, 1e7)}
SCALES = {b"c": "degC", b"f": "degF", b"k": "K"}
NO_PROBE = -1023
DRAIN = 1.2  # s; a streamed reading may be under way
COMPENSATION_STEP = 0.2  # K; a smaller change is not sent, as sending takes a third as long as a reading


class AtlasSensorSettings(Settings):
    kind: Literal["ph", "rtd", "conductivity"] = "ph"
    timeout: Timeout = 2.0


class AtlasSensor(Compensated[AtlasSensorSettings]):
    settings_model = AtlasSensorSettings

    def __init__(self, line: Line, settings: AtlasSensorSettings) -> None:
        super().__init__(line, settings)
        self._ezo = Ezo(line, settings.timeout, DRAIN, lambda alarm: self.on_alarm(alarm))
        self._checked_in: int | None = None  # the `Ezo.epoch` of the last `check`
        self._scale = "degC"
        self._wanted: float | None = None
        self._sent: float | None = None

    @classmethod
    def channels(cls, settings: AtlasSensorSettings) -> Mapping[str, Channel]:
        return {"value": Channel(UNITS[settings.kind])}

    async def identify(self) -> str:
        kind, firmware = await self._ezo.identify()
        if kind != TYPES[self.settings.kind]:
            raise InstrumentError(f"this is an EZO-{kind} circuit, but `kind` is {self.settings.kind}")
        return f"Atlas EZO-{kind} {firmware}"

    async def check(self) -> str:
        identity = await self.identify()
        # A reading carries no unit.
        if self.settings.kind == "rtd":
            self._scale = SCALES[(await self._ezo.command("S,?", rb"\?S,([cfk])"))[1].lower()]
        elif self.settings.kind == "conductivity":
            outputs = (await self._ezo.command("O,?", rb"\?,?O,([ -~]*)"))[1]
            if outputs.upper().split(b",")[0] != b"EC":
                raise InstrumentError("the circuit's conductivity output is switched off")
        self._sent = None  # a restart puts it back to 25 °C
        self._checked_in = self._ezo.epoch
        return identity

    async def compensate(self, celsius: float) -> None:
        require("temperature", celsius, -50, 200, "°C")
        if self.settings.kind != "rtd":
            self._wanted = celsius

    async def read(self) -> Values:
        await self._ezo.stop_streaming()
        if self._checked_in != self._ezo.epoch:
            await self.check()
        wanted = self._wanted
        if wanted is not None and (self._sent is None or abs(wanted - self._sent) >= COMPENSATION_STEP):
            await self._ezo.command(f"T,{plain(wanted, 1)}")
            self._sent = wanted
        number = (await self._ezo.command("R", rb"(%b)(?:,%b)*|no output" % (NUMBER, NUMBER)))[1]
        return {"value": self._value_or_error(float(number)) if number else "its outputs are switched off"}

    def _value_or_error(self, value: float) -> float | str:
        if value == NO_PROBE:
            return "no probe"
        if value == 0 and self.settings.kind == "conductivity":
            return "the probe is dry, or not connected"
        value = to_celsius(value, self._scale)
        low, high = RANGES[self.settings.kind]
        return value if low <= value <= high else "out of range"
