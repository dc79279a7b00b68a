"""Mettler Toledo balances, by MT-SICS.

It never sends `@`, which clears the tare, nor waits for a stable weight, which a vessel being filled may never have.
"""

import re
from collections.abc import Mapping

from labd_drivers.base import Alarm, Channel, Driver, Settings, Timeout, Values
from labd_drivers.errors import InstrumentError
from labd_drivers.line import Dialect, Guard, Line, ending
from labd_drivers.quantities import NUMBER

GRAMS = {
    b"g": 1.0,
    b"kg": 1e3,
    b"mg": 1e-3,
    b"ug": 1e-6,
    b"\xb5g": 1e-6,
    b"ct": 0.2,
    b"lb": 453.59237,
    b"oz": 28.349523125,
}
NO_WEIGHT = {b"I": "busy", b"L": "busy", b"+": "overload", b"-": "underload; is the pan in place?"}
ERRORS = {b"ES": "unknown command", b"ET": "transmission fault, as from a wrong parity", b"EL": "not possible now"}

_WEIGHT = (
    rb"SI? +(?:[SD] +(?P<number>%b) +(?P<unit>\xb5?[A-Za-z%%]+)|[SD] +(?P<fault>Error [ -~]+)|(?P<why>[IL+-]))" % NUMBER
)


class MettlerSettings(Settings):
    timeout: Timeout = 1.0


class Mettler(Driver[MettlerSettings]):
    settings_model = MettlerSettings

    def __init__(self, line: Line, settings: MettlerSettings) -> None:
        super().__init__(line, settings)
        self._dialect = Dialect(ending(rb"\n"), settings.timeout)
        self._serial_replies_due = 0
        line.watch(rb'I4 A "', self._report)

    @classmethod
    def channels(cls, settings: MettlerSettings) -> Mapping[str, Channel]:
        return {"mass": Channel("g", measured=False)}  # an undisturbed pan rightly shows the same for ever

    async def identify(self) -> str:
        model = await self._ask("I2", rb'I2 +A +"([ -~]*)"')
        serial = await self._ask("I4", rb'I4 +A +"([ -~]*)"', self._expect_serial)
        return " ".join(f"Mettler {model[1].decode()} {serial[1].decode()}".split())

    async def read(self) -> Values:
        reply = await self._ask("SI", _WEIGHT)
        self._serial_replies_due = 0
        if reply["why"]:
            return {"mass": NO_WEIGHT[reply["why"]]}
        if reply["fault"]:
            return {"mass": reply["fault"].decode()}
        if reply["unit"] not in GRAMS:
            return {"mass": f"the balance shows {reply['unit'].decode('latin-1')}: set it to grams"}
        return {"mass": round(float(reply["number"]) * GRAMS[reply["unit"]], 9)}

    async def _ask(self, command: str, pattern: bytes, before: Guard = None) -> re.Match[bytes]:
        def accept(frame: bytes) -> re.Match[bytes] | None:
            line = frame.strip()
            if line in ERRORS:
                raise InstrumentError(f"the balance refused {command}: {ERRORS[line]}")
            return re.fullmatch(pattern, line)

        return await self.line.ask(self._dialect, f"{command}\r\n".encode(), accept, guard=before)

    def _expect_serial(self) -> None:
        self._serial_replies_due += 1

    def _report(self, _: re.Match[bytes]) -> None:
        """Report a restart: the balance sends its serial number unsolicited when it is switched on."""
        if self._serial_replies_due:
            self._serial_replies_due -= 1
        else:
            self.on_alarm(Alarm("reset", "the balance restarted, and may have lost its zero and tare"))
