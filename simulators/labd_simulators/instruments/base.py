"""The base class of simulators. A simulator answers request bytes, and drives or reads parts of the world."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import ClassVar

from labd_simulators.rig import Rig
from labd_simulators.world.clock import Timer

Answer = bytes | tuple[float, bytes]
"""A reply, empty for none; with a delay in seconds if it takes longer than usual."""

LONGEST_REQUEST = 300


class Refused(Exception):
    """The instrument rejects a request. The arguments are its protocol's error code or lines of error text."""


class Simulator:
    """One simulated instrument. Override `answer`, and `build` to get a heater, a pump or probes from `self.rig`."""

    terminator = b"\r"
    latency = 0.01  # s
    quirks: ClassVar[tuple[str, ...]] = ()  # what a scenario may switch on

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.world = rig.world
        self.settings = rig.spec.settings
        self.swaps = 0  # how often it was swapped for another unit; show this in its identity
        self.said: deque[bytes] = deque(maxlen=2000)  # like a port's buffer, it overflows if nobody reads
        self.pending = b""
        self._timers: list[Timer] = []
        self.build()

    def build(self) -> None:
        """Take parts from the rig, once."""

    def join(self, line: Sequence["Simulator"]) -> None:
        """Called with all the simulators that share this one's line, itself included."""

    def factory_reset(self) -> None:
        """Set the state that survives a power cut."""

    def power_up(self) -> None:
        """Set the state that a power cut loses. Heaters, stirrers, pumps and timers have been stopped."""

    def answer(self, request: bytes) -> Answer:
        raise NotImplementedError

    def requests(self, data: bytes) -> list[bytes]:
        """Add these bytes to the input buffer, and return the complete requests for this instrument."""
        *lines, rest = (self.pending + data).split(self.terminator)
        self.pending = rest[:LONGEST_REQUEST]
        return [line[:LONGEST_REQUEST].strip() for line in lines]

    def say(self, data: bytes) -> None:
        """Send unsolicited output."""
        self.said.append(data)

    def timer(self, callback: Callable[[], None]) -> Timer:
        self._timers.append(Timer(self.world, callback))
        return self._timers[-1]

    def has(self, quirk: str) -> bool:
        return quirk in self.rig.setup.quirks

    def power_down(self) -> None:
        self.pending = b""
        for timer in self._timers:
            timer.cancel()


def number(text: str) -> float | None:
    """A plain decimal number, as firmware would read it: no exponent, no NaN."""
    digits = text.removeprefix("-").replace(".", "", 1)
    return float(text) if digits.isascii() and digits.isdigit() else None
