"""A New Era NE-1000 syringe pump, in Basic and Safe mode. Its programs may hold the functions RAT and STP."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from labd_simulators.instruments.base import Refused, Simulator
from labd_simulators.instruments.new_era_wire import ETX, STX, packet, parse, read, show, split

RATE_UNITS = {"UM": 1e-3 / 60, "MM": 1 / 60, "UH": 1e-3 / 3600, "MH": 1 / 3600}  # in mL/s
SLOWEST, FASTEST = 0.004205 / 3600, 5.1005 / 60  # the plunger, in cm/s
PHASES = 41


@dataclass
class Phase:
    function: str = "STP"
    rate: float = 0.0
    rate_unit: str = "MH"
    volume: float = 0.0  # in whichever unit is in force when it runs
    direction: str = "INF"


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
        # What a command answers when it is sent without an argument, if that makes it a query.
        self.queries: dict[str, Callable[[], str]] = {
            "DIA": lambda: show(self.diameter),
            "RAT": lambda: show(self.selected.rate) + self.selected.rate_unit,
            "VOL": lambda: show(self.selected.volume) + self.unit,
            "DIR": lambda: self.selected.direction,
            "PHN": lambda: f"{self.phase + 1:02d}",
            "FUN": lambda: self.selected.function,
            "SAF": lambda: str(self.timeout),
            "PF": lambda: str(int(self.restarts)),
        }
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
            "PF": self._power_failure,
        }

    @property
    def selected(self) -> Phase:
        return self.program[self.phase]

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
        found, self.pending = split(self.pending + data)
        return [request for request in found if parse(request)[0] in (None, self.address)]

    def answer(self, request: bytes) -> bytes:
        if request.startswith(STX):
            if request != packet(request[2:-3]):
                return self._frame(self._status() + "?COM")
        elif self.timeout:
            return b""
        command = parse(request)[1]
        name = "PF" if command.startswith("PF") else command[:3]
        if self.alarm and (not name or name in self.commands):
            text, self.alarm = f"A?{self.alarm}", ""
            if mode := re.fullmatch(r"SAF(\d+)", command):  # not carried out, yet answered in the mode that it asks for
                return self._frame(text, safe=int(mode[1]) > 0)
        else:
            try:
                data = self._obey(name, command.removeprefix(name)) if name else ""
            except Refused as refusal:
                data = str(refusal)
            text = self._status() + data
        if self.timeout:
            self.watchdog.start(self.timeout)
        return self._frame(text)

    def _obey(self, name: str, argument: str) -> str:
        if name not in self.commands:
            raise Refused("?")
        if name in self.queries and not argument:
            return self.queries[name]()
        return self.commands[name](argument) or ""

    def _frame(self, text: str, safe: bool | None = None) -> bytes:
        payload = f"{self.address:02d}{text}".encode()
        return packet(payload) if (self.timeout if safe is None else safe) else STX + payload + ETX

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

    def _speed_in_range(self, speed: float) -> bool:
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
        if not self._speed_in_range(self._speed(phase)):
            self._raise_alarm("O")
            return
        self.phase = index
        self.pump.run(self._speed(phase), phase.volume * self._millilitres() or math.inf)

    def _edit(self) -> Phase:
        """The selected phase, ready to be changed. That is refused while running, and cancels a pause."""
        if self.pump.running:
            raise Refused("?NA")
        if self.paused:
            self.paused, self.phase = False, 0
        return self.selected

    def _start(self, _: str) -> None:
        if self.paused:
            self.paused = False
            self.pump.run(self._speed(self.selected), self.pump.remaining)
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

    def _diameter(self, text: str) -> None:
        diameter = read(text, 0.1, 50)
        self._edit()
        if diameter != self.diameter:
            self.pump.forward = self.pump.backward = 0.0
        self.diameter, self.unit = diameter, "UL" if diameter <= 14 else "ML"

    def _rate(self, text: str) -> None:
        phase = self.selected
        text, unit = (text[:-2], text[-2:]) if text[-2:] in RATE_UNITS else (text, phase.rate_unit)
        rate = read(text)
        if rate and not self._speed_in_range(rate * RATE_UNITS[unit]):
            raise Refused("?OOR")
        if self.pump.running and unit == phase.rate_unit and rate and not self.purging:
            phase.rate = rate
            self.pump.run(self._speed(phase), self.pump.remaining)
        else:
            phase = self._edit()
            phase.rate, phase.rate_unit = rate, unit

    def _volume(self, text: str) -> None:
        if text in ("UL", "ML"):
            self._edit()
            self.unit = text
        else:
            self._edit().volume = read(text)

    def _direction(self, text: str) -> None:
        phase = self.selected
        if text not in ("INF", "WDR", "REV"):
            raise Refused("?")
        direction = {"INF": "WDR", "WDR": "INF"}[phase.direction] if text == "REV" else text
        if self.pump.running and not phase.volume and not self.purging:
            phase.direction = direction
            self.pump.run(self._speed(phase))
        else:
            self._edit().direction = direction

    def _dispensed(self, _: str) -> str:
        unit = self._millilitres()
        return f"I{show(self.pump.forward / unit)}W{show(self.pump.backward / unit)}{self.unit}"

    def _clear(self, text: str) -> None:
        if text not in ("INF", "WDR"):
            raise Refused("?")
        if self.pump.running:
            raise Refused("?NA")
        if text == "INF":
            self.pump.forward = 0.0
        else:
            self.pump.backward = 0.0

    def _select(self, text: str) -> None:
        phase = int(read(text, 1, PHASES)) - 1
        self._edit()
        self.phase = phase

    def _function(self, text: str) -> None:
        if text not in ("RAT", "STP"):
            raise Refused("?")
        self._edit().function = text

    def _safe_mode(self, text: str) -> None:
        self.timeout = int(read(text, 0, 255))
        self.watchdog.cancel()

    def _power_failure(self, text: str) -> None:
        self.restarts = bool(read(text, 0, 1))
