"""A New Era NE-1000 syringe pump, in Basic and Safe mode. Its programs may hold the functions RAT and STP."""

import binascii
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from labd_simulators.instruments.base import LONGEST_REQUEST, Simulator

STX, ETX = b"\x02", b"\x03"
NUMBER = re.compile(r"(?=(?:\.?\d){1,4}\.?$)\d*(\.\d{0,3})?")
REQUEST = re.compile(rb"(\*|\d{0,2})(.*)", re.DOTALL)
IGNORED = bytes(range(33)) + b"\x7f"
RATE_UNITS = {"UM": 1e-3 / 60, "MM": 1 / 60, "UH": 1e-3 / 3600, "MH": 1 / 3600}  # in mL/s
SLOWEST, FASTEST = 0.004205 / 3600, 5.1005 / 60  # the plunger, in cm/s
PHASES = 41


class Refused(Exception):
    """Holds the pump's error code."""


@dataclass
class Phase:
    function: str = "STP"
    rate: float = 0.0
    rate_unit: str = "MH"
    volume: float = 0.0  # in whichever unit is in force when it runs
    direction: str = "INF"


def _show(value: float) -> str:
    """Four digits and a point."""
    for decimals in (3, 2, 1):
        if len(text := f"{value:.{decimals}f}") <= 5:
            return text
    return f"{round(value) % 10000}."


def _read(text: str, low: float = 0.0, high: float = 9999.0) -> float:
    if not NUMBER.fullmatch(text):
        raise Refused("?")
    if not low <= float(text) <= high:
        raise Refused("?OOR")
    return float(text)


def _payload(request: bytes) -> bytes:
    return (request[2:-3] if request.startswith(STX) else request).translate(None, IGNORED).upper()


class NewEra(Simulator):
    latency = 0.015
    quirks = ("left_in_safe_mode", "restarts_after_power_cut", "stored_program")

    def build(self) -> None:
        self.address = int(self.settings.get("address", 0))
        self.pump = self.rig.pump(syringe=True)
        self.pump.on_done = lambda: self._run_phase(self.phase + 1)
        self.pump.on_stall = lambda: self._interrupt("S")
        self.watchdog = self.timer(lambda: self._interrupt("T"))
        self.heard_at = 0.0
        self.alarm = ""
        self.commands: dict[str, Callable[[str], str | None]] = {
            "VER": lambda _: f"NE1000V3.{928 + self.swaps}",
            "DIA": self._diameter,
            "RAT": self._rate,
            "VOL": self._volume,
            "DIR": self._direction,
            "RUN": self._start,
            "STP": self._stop,
            "PUR": self._purge,
            "DIS": self._dispensed,
            "CLD": self._clear,
            "PHN": self._select,
            "FUN": self._function,
            "SAF": self._safe_mode,
        }

    def factory_reset(self) -> None:
        self.diameter, self.unit = 26.59, "ML"
        self.timeout = 255 if self.has("left_in_safe_mode") else 0
        self.restarts = self.has("restarts_after_power_cut")
        self.program = [Phase("RAT"), *(Phase() for _ in range(PHASES - 1))]
        if self.has("stored_program"):
            self.program[1] = Phase("RAT", 60.0, "MH", 1.0)
        self.was_running = False

    def power_down(self) -> None:
        super().power_down()
        self.was_running = self.pump.running and not self.purging

    def power_up(self) -> None:
        self.pump.forward = self.pump.backward = 0.0
        self.phase = 0
        self.paused = self.purging = False
        self._raise_alarm("R")
        if self.restarts and self.was_running:
            self._run_phase(0)

    def requests(self, data: bytes) -> list[bytes]:
        if self.pending.startswith(STX) and self.world.now - self.heard_at > 0.5:
            self.pending = b""
        self.heard_at = self.world.now
        rest, found = self.pending + data, []
        while rest:
            if rest.startswith(STX):
                if len(rest) < 2 or len(rest) <= rest[1]:
                    break
                end = max(rest[1], 1) + 1
                found.append(rest[:end])
            elif (packet := rest.find(STX)) > 0 and b"\r" not in rest[:packet]:
                end = packet
            elif end := rest.find(b"\r") + 1:
                found.append(rest[:end])
            else:
                break
            rest = rest[end:]
        self.pending = rest[-LONGEST_REQUEST:]
        return [request for request in found if self._for_me(request)]

    def _for_me(self, request: bytes) -> bool:
        address = REQUEST.findall(_payload(request))[0][0]
        return address == b"*" or int(address or 0) == self.address

    def answer(self, request: bytes) -> bytes:
        if request.startswith(STX):
            if request[-3:] != binascii.crc_hqx(request[2:-3], 0).to_bytes(2) + ETX:
                return self._frame(self._status() + "?COM")
        elif self.timeout:
            return b""
        command = REQUEST.findall(_payload(request))[0][1].decode("latin-1")
        if self.alarm and (not command or command[:3] in self.commands or command.startswith("PF")):
            text, self.alarm = f"A?{self.alarm}", ""
            if mode := re.fullmatch(r"SAF(\d+)", command):  # not carried out, yet answered in the mode that it asks for
                return self._frame(text, safe=int(mode[1]) > 0)
        else:
            try:
                data = self._obey(command) or ""
            except Refused as refusal:
                data = str(refusal)
            text = self._status() + data
        if self.timeout:
            self.watchdog.start(self.timeout)
        return self._frame(text)

    def _obey(self, command: str) -> str | None:
        if command.startswith("PF"):
            return self._power_failure(command[2:])
        if command and command[:3] not in self.commands:
            raise Refused("?")
        return self.commands[command[:3]](command[3:]) if command else None

    def _frame(self, text: str, safe: bool | None = None) -> bytes:
        payload = f"{self.address:02d}{text}".encode()
        if not (self.timeout if safe is None else safe):
            return STX + payload + ETX
        return STX + bytes([len(payload) + 4]) + payload + binascii.crc_hqx(payload, 0).to_bytes(2) + ETX

    def _status(self) -> str:
        if self.pump.running:
            return "X" if self.purging else "I" if self.pump.rate > 0 else "W"
        return "P" if self.paused else "S"

    def _raise_alarm(self, letter: str) -> None:
        self.alarm = letter
        if self.timeout:
            self.say(self._frame(f"A?{letter}"))

    def _interrupt(self, letter: str) -> None:
        # Whether a time-out leaves it paused is not known. Paused is the harder case: RUN would resume.
        self.paused = (self.paused or self.pump.running or letter == "S") and not self.purging
        self.purging = False
        self.pump.halt()
        self._raise_alarm(letter)

    def _speed(self, phase: Phase) -> float:
        return phase.rate * RATE_UNITS[phase.rate_unit] * (1 if phase.direction == "INF" else -1)

    def _possible(self, speed: float) -> bool:
        return SLOWEST <= abs(speed) / self._area() <= FASTEST * 1.0005

    def _area(self) -> float:
        return math.pi * (self.diameter / 20) ** 2

    def _millilitres(self) -> float:
        return 1e-3 if self.unit == "UL" else 1.0

    def _run_phase(self, index: int) -> None:
        self.phase = 0
        if index == PHASES or self.program[index].function == "STP":
            return
        phase = self.program[index]
        if not self._possible(self._speed(phase)):
            self._raise_alarm("O")
            return
        self.phase = index
        self.pump.run(self._speed(phase), phase.volume * self._millilitres() or math.inf)

    def _edit(self) -> Phase:
        """A setting is about to change, which cancels a pause."""
        if self.pump.running:
            raise Refused("?NA")
        if self.paused:
            self.paused, self.phase = False, 0
        return self.program[self.phase]

    def _start(self, _: str) -> None:
        if self.paused:
            self.paused = False
            self.pump.run(self._speed(self.program[self.phase]), self.pump.remaining)
        elif not self.pump.running:
            self._run_phase(0)

    def _stop(self, _: str) -> None:
        self.paused = self.pump.running and not self.purging
        self.purging = False
        self.pump.halt()
        if not self.paused:
            self.phase = 0

    def _purge(self, _: str) -> None:
        sign = 1 if self._edit().direction == "INF" else -1
        self.purging = True
        self.pump.run(sign * FASTEST * self._area())

    def _diameter(self, text: str) -> str | None:
        if not text:
            return _show(self.diameter)
        diameter = _read(text, 0.1, 50)
        self._edit()
        if diameter != self.diameter:
            self.pump.forward = self.pump.backward = 0.0
        self.diameter, self.unit = diameter, "UL" if diameter <= 14 else "ML"
        return None

    def _rate(self, text: str) -> str | None:
        phase = self.program[self.phase]
        if not text:
            return _show(phase.rate) + phase.rate_unit
        text, unit = (text[:-2], text[-2:]) if text[-2:] in RATE_UNITS else (text, phase.rate_unit)
        rate = _read(text)
        if rate and not self._possible(rate * RATE_UNITS[unit]):
            raise Refused("?OOR")
        if self.pump.running and unit == phase.rate_unit and rate and not self.purging:
            phase.rate = rate
            self.pump.run(self._speed(phase), self.pump.remaining)
        else:
            phase = self._edit()
            phase.rate, phase.rate_unit = rate, unit
        return None

    def _volume(self, text: str) -> str | None:
        if not text:
            return _show(self.program[self.phase].volume) + self.unit
        if text in ("UL", "ML"):
            self._edit()
            self.unit = text
        else:
            self._edit().volume = _read(text)
        return None

    def _direction(self, text: str) -> str | None:
        phase = self.program[self.phase]
        if not text:
            return phase.direction
        if text not in ("INF", "WDR", "REV"):
            raise Refused("?")
        direction = {"INF": "WDR", "WDR": "INF"}[phase.direction] if text == "REV" else text
        if self.pump.running and not phase.volume and not self.purging:
            phase.direction = direction
            self.pump.run(self._speed(phase))
        else:
            self._edit().direction = direction
        return None

    def _dispensed(self, _: str) -> str:
        unit = self._millilitres()
        return f"I{_show(self.pump.forward / unit)}W{_show(self.pump.backward / unit)}{self.unit}"

    def _clear(self, text: str) -> None:
        if text not in ("INF", "WDR"):
            raise Refused("?")
        if self.pump.running:
            raise Refused("?NA")
        if text == "INF":
            self.pump.forward = 0.0
        else:
            self.pump.backward = 0.0

    def _select(self, text: str) -> str | None:
        if not text:
            return f"{self.phase + 1:02d}"
        phase = int(_read(text, 1, PHASES)) - 1
        self._edit()
        self.phase = phase
        return None

    def _function(self, text: str) -> str | None:
        if not text:
            return self.program[self.phase].function
        if text not in ("RAT", "STP"):
            raise Refused("?")
        self._edit().function = text
        return None

    def _safe_mode(self, text: str) -> str | None:
        if not text:
            return str(self.timeout)
        self.timeout = int(_read(text, 0, 255))
        self.watchdog.cancel()
        return None

    def _power_failure(self, text: str) -> str | None:
        if not text:
            return str(int(self.restarts))
        self.restarts = bool(_read(text, 0, 1))
        return None
