"""An instrument as it stands on the bench, with its mains lead, its cable and whatever is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass

from labd_simulators.instruments.base import Simulator
from labd_simulators.scenario import Fault

LATE = 3.0  # s; more than a driver will wait
SPLIT = 0.02  # s between the parts of a split reply


@dataclass(eq=False)
class Spoiler:
    """A fault on the wire while it is in force."""

    fault: Fault
    used: int = 0


class Station:
    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.rig = simulator.rig
        self.powered = True
        self.plugged = True
        self.spoilers: list[Spoiler] = []
        self._cuts: set[object] = set()
        self._random = self.rig.world.random(f"{self.rig.name}/wire")

    def supply(self, cause: object, on: bool) -> None:
        """It has power while nothing cuts it."""
        (self._cuts.discard if on else self._cuts.add)(cause)
        if self.powered == (not self._cuts):
            return
        self.powered = on
        world, name = self.rig.world, self.rig.name
        if heater := world.heaters.get(name):
            heater.powered = on
        if on:
            self.simulator.power_up()
            return
        self.simulator.power_down()
        if heater:
            heater.set(on=False)
        if stirrer := world.stirrers.get(name):
            stirrer.on = False
        if pump := world.pumps.get(name):
            pump.halt()

    def swap(self) -> None:
        self.supply(self, False)
        self.simulator.swaps += 1
        self.simulator.factory_reset()
        self.supply(self, True)

    def hear(self, data: bytes) -> Iterator[tuple[float, bytes]]:
        simulator = self.simulator
        for request in simulator.requests(data):
            if self.spoilers and self._spoils("lost_request", request):
                continue
            answer = simulator.answer(request)
            delay, reply = answer if isinstance(answer, tuple) else (simulator.latency, answer)
            if reply:
                yield from self._spoilt(request, delay, reply) if self.spoilers else [(delay, reply)]

    def _spoils(self, kind: str, request: bytes) -> Fault | None:
        for spoiler in self.spoilers:
            fault = spoiler.fault
            fits = fault.kind == kind and spoiler.used != fault.times and fault.match.encode() in request
            if fits and self._random.random() < fault.chance:
                spoiler.used += 1
                return fault
        return None

    def _spoilt(self, request: bytes, delay: float, reply: bytes) -> list[tuple[float, bytes]]:
        if self._spoils("lost_reply", request):
            return []
        if self._spoils("garbled_reply", request):
            # Never one digit for another: no driver could tell, on a protocol without a checksum.
            place = self._random.randrange(len(reply))
            reply = reply[:place] + bytes([reply[place] ^ self._random.randrange(0x80, 0x100)]) + reply[place + 1 :]
        if fault := self._spoils("late_reply", request):
            delay += LATE if fault.delay is None else fault.delay
        if len(reply) > 1 and (fault := self._spoils("split_reply", request)):
            cut = self._random.randrange(1, len(reply))
            return [(delay, reply[:cut]), (delay + (SPLIT if fault.delay is None else fault.delay), reply[cut:])]
        return [(delay, reply)]


class Port:
    """The far end of one line, which its instruments share."""

    def __init__(self, stations: list[Station]) -> None:
        self._stations = stations
        self._world = stations[0].rig.world
        for station in stations:
            station.simulator.join([each.simulator for each in stations])

    def plugged(self, now: float) -> bool:
        self._world.advance(now)
        for station in self._stations:  # noqa: SIM110 - on the hot path, where all() takes twice as long
            if not station.plugged:
                return False
        return True

    def receive(self, data: bytes, now: float) -> list[tuple[float, bytes]]:
        """What comes back, each part with its delay from `now`. Whatever was said unasked comes first."""
        out: list[tuple[float, bytes]] = []
        plugged = self.plugged(now)
        for station in self._stations:
            if said := station.simulator.said:
                out += [(0.0, line) for line in said]
                said.clear()
        if not plugged:
            return []  # whatever was said is lost
        if data:
            for station in self._stations:
                if station.powered:
                    out += station.hear(data)
        return out
