"""A Mettler Toledo balance, speaking MT-SICS."""

from collections.abc import Callable

from labd_simulators.instruments.base import Simulator, number

CAPACITY = 6200.0  # g
SETTLED = 0.0002  # g of change in a second
STABILITY_TIMEOUT = 10.0  # s that S, T and Z wait for a stable weight
IDENTITY = {"I1": '"01" "2.30" "2.22" "" ""', "I2": f'"XS6002S {CAPACITY:.2f} g"', "I3": '"2.10 10.28.0.493.142"'}


class Mettler(Simulator):
    terminator = b"\n"
    latency = 0.03
    quirks = ("milligrams", "level_0")

    def build(self) -> None:
        self.probe = self.rig.probe("mass", "g")
        self.watch = self.timer(self._watch)

    def power_up(self) -> None:
        self.zero = self.tare = 0.0
        self.unit, self.scale = ("mg", 1000) if self.has("milligrams") else ("g", 1)
        self.last = self.probe.value()
        self.moving = self.streams = False
        self.waiting: tuple[str, Callable[[str], str], float] | None = None
        self.watch.start(1)
        self.say(self._serial().encode() + b"\r\n")

    def answer(self, request: bytes) -> bytes:
        words = request.decode("latin-1").split() or [""]
        if words[0] in ("S", "SI", "@"):
            self.streams = False
        level_1 = words[0] in ("T", "TI", "TA", "TAC", "M21")
        text = "ES" if level_1 and self.has("level_0") else self._obey(words)
        return f"{text}\r\n".encode() if text else b""

    def _obey(self, words: list[str]) -> str:
        actions = {"S": self._weigh, "T": self._tare, "Z": self._zero}
        match words:
            case [name] if name in IDENTITY:
                return f"{name} A {IDENTITY[name]}"
            case ["I4"]:
                return self._serial()
            case ["S" | "T" | "Z" as name]:
                if self._stability() == "S":
                    return self._reply_for(name, actions[name], "A" if name == "Z" else "S")
                self.waiting = (name, actions[name], self.world.now + STABILITY_TIMEOUT)
                return ""
            case ["SI" | "SIR" as name]:
                self.streams = name == "SIR"
                return self._reply_for("S", self._weigh, self._stability())
            case ["TI" | "ZI" as name]:
                return self._reply_for(name, actions[name[0]], self._stability())
            case ["TA"]:
                return f"TA A {self._show(self.tare)}"
            case ["TA", value, unit]:
                if (tare := number(value)) is None or unit != self.unit or not 0 <= tare / self.scale <= CAPACITY:
                    return "TA L"
                self.tare = tare / self.scale
                return f"TA A {self._show(self.tare)}"
            case ["TAC"]:
                self.tare = 0.0
                return "TAC A"
            case ["@"]:
                self.tare, self.waiting = 0.0, None
                return self._serial()
            case ["M21", "0", "0"]:
                self.unit, self.scale = "g", 1
                return "M21 A"
        return "ES"

    def _serial(self) -> str:
        return f'I4 A "B{123456789 + self.swaps}"'

    def _show(self, grams: float) -> str:
        decimals = 1 if self.unit == "mg" else 4
        return f"{grams * self.scale:10.{decimals}f} {self.unit}"

    def _stability(self) -> str:
        return "D" if self.moving or abs(self.probe.value() - self.last) > SETTLED else "S"

    def _reply_for(self, name: str, action: Callable[[str], str], status: str) -> str:
        gross = self.probe.value()
        if self.probe.nan:
            return "S S Error 10b" if name == "S" else f"{name} I"
        if self.probe.broken or gross > CAPACITY:
            return f"{name} +"
        return f"{name} -" if self.probe.out else f"{name} {action(status)}"

    def _weigh(self, status: str) -> str:
        return f"{status} {self._show(self.probe.read() - self.zero - self.tare)}"

    def _tare(self, status: str) -> str:
        self.tare = round(self.probe.value() - self.zero, 4)
        return f"{status} {self._show(self.tare)}"

    def _zero(self, status: str) -> str:
        self.zero, self.tare = self.probe.value(), 0.0
        return status

    def _watch(self) -> None:
        self.watch.start(1)
        gross = self.probe.value()
        self.moving, self.last = abs(gross - self.last) > SETTLED, gross
        if self.streams:
            self.say(f"{self._reply_for('S', self._weigh, self._stability())}\r\n".encode())
        if self.waiting and (not self.moving or self.world.now >= self.waiting[2]):
            (name, action, _), self.waiting = self.waiting, None
            text = f"{name} I" if self.moving else self._reply_for(name, action, "A" if name == "Z" else "S")
            self.say(f"{text}\r\n".encode())
