"""A Modbus device as a table of values, built by hand or from the register map in a lab file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from labd_simulators.instruments.base import Refused
from labd_simulators.instruments.modbus import BAD_ADDRESS, ModbusSimulator, from_words, to_words
from labd_simulators.world.probe import Probe

HOLDING, INPUT = 3, 4  # the functions that read them
CODES = {"int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "float32": "f"}
RANGES = {"h": (-(2**15), 2**15 - 1), "H": (0, 2**16 - 1), "i": (-(2**31), 2**31 - 1), "I": (0, 2**32 - 1)}

Entry = Mapping[str, Any]
"""One register of a lab file's map."""


@dataclass(eq=False, slots=True)
class Value:
    address: int
    code: str  # a `struct` format character
    get: Callable[[], float]
    set: Callable[[float], None] | None = None
    order: str = "ABCD"
    table: int = HOLDING

    @property
    def size(self) -> int:
        return 1 if self.code in "hH" else 2

    def words(self) -> list[int]:
        value = self.get()
        if self.code != "f":
            low, high = RANGES[self.code]
            value = round(min(max(value, low), high)) if value == value else low or high
        return to_words(self.code, value, self.order)


def located(entry: Entry, get: Callable[[], float], set: Callable[[float], None] | None = None) -> Value:
    table = INPUT if entry.get("table") == "input" else HOLDING
    address = entry["register"] - entry.get("base", 0)
    return Value(address, CODES[entry.get("type", "int16")], get, set, entry.get("order", "ABCD"), table)


def constant(value: float) -> Callable[[], float]:
    return lambda: value


class RegisterDevice(ModbusSimulator):
    def build(self) -> None:
        super().build()
        self._values: dict[tuple[int, int], Value] = {}

    def add(self, *values: Value) -> None:
        """Add these values. A register that already has one keeps it."""
        for value in values:
            for address in range(value.address, value.address + value.size):
                self._values.setdefault((value.table, address), value)

    def channel_at(self, address: int) -> str | None:
        """What the lab file calls the value at this address."""
        channels = self.settings.get("channels", {}).items()
        return next((name for name, entry in channels if entry["register"] - entry.get("base", 0) == address), None)

    def add_channel(self, entry: Entry, probe: Probe, shown: Callable[[float], float] = float) -> None:
        """Add a probe's register. A broken probe reads as the entry's first `invalid` value and sets its `faults`."""
        scale, offset = entry.get("scale", 1.0), entry.get("offset", 0.0)
        value = located(entry, lambda: (shown(probe.read()) - offset) / scale)
        if entry.get("invalid"):
            sentinel, healthy = entry["invalid"][0], value.get
            if value.code in "hi" and sentinel > RANGES[value.code][1]:
                sentinel -= 2 ** (16 * value.size)
            whole = value.code != "f"
            value.get = lambda: sentinel if probe.broken or (probe.nan and whole) else healthy()
        self.add(value)
        for check in entry.get("faults", ()):
            self.add_check(check, lambda: probe.broken)

    def add_check(self, check: Entry, faulty: Callable[[], bool] = lambda: False) -> None:
        ok = check.get("ok", (0,))
        good, bad = (0, check["mask"]) if check.get("mask") else (ok[0], max(ok) + 1)
        self.add(located({"type": "uint16", **check}, lambda: bad if faulty() else good))

    def complete_map(self) -> None:
        """Add the map's `expect` registers, and zeros for the registers of each block that are still missing."""
        for check in self.settings.get("expect", ()):
            self.add_check(check)
        for entry in self.settings.get("channels", {}).values():
            first, last = entry.get("block") or (0, -1)
            for register in range(first, last + 1):
                self.add(located({**entry, "register": register, "type": "uint16"}, constant(0)))

    def serves(self, function: int, address: int) -> bool:
        return (HOLDING if function in (6, 16) else function, address) in self._values

    def read(self, function: int, address: int, count: int) -> list[int]:
        words: list[int] = []
        while len(words) < count:
            value = self._value(function, address + len(words))
            words += value.words()[address + len(words) - value.address :]
        return words[:count]

    def write(self, function: int, address: int, values: list[int]) -> None:
        while values:
            value = self._value(HOLDING, address)
            if value.set is None or value.address != address or len(values) < value.size:
                raise Refused(BAD_ADDRESS)
            value.set(from_words(value.code, values[: value.size], value.order))
            address, values = address + value.size, values[value.size :]

    def _value(self, table: int, address: int) -> Value:
        if (value := self._values.get((table, address))) is None:
            raise Refused(BAD_ADDRESS)
        return value
