"""Every actuation passes here, whoever asks. The gate refuses with a reason; it never clips."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from labd.bench.liquid.stock import Levels, check_room, move
from labd.bench.safe import making_safe
from labd.bench.session import Session
from labd.config.lab import Lab
from labd.config.limits import DUST, Limits
from labd.core.errors import Closing, Refused
from labd.core.text import figure

if TYPE_CHECKING:
    from labd.bench.bench import Bench


class Rules:
    """The limits that do not depend on the state of the bench, so that a file can be checked against them too."""

    def __init__(self, lab: Lab, tighter: Mapping[str, Limits]) -> None:
        self.lab, self._tighter = lab, tighter

    def limits(self, instrument: str) -> Limits:
        return self._tighter.get(instrument) or self.lab.instruments[instrument].limits

    def heat(self, heater: str, celsius: float) -> None:
        self.limits(heater).enforce(heater, "temperature", celsius)
        self.limits(heater).enforce(heater, "min_temperature", celsius)

    def stir(self, stirrer: str, rpm: float) -> None:
        self.limits(stirrer).enforce(stirrer, "speed", rpm)

    def rate(self, pump: str, asked: float | None, factor: float = 1.0) -> float | None:
        """The rate in mL/min: as asked, or else the fastest allowed. A person has none. `factor` is the calibration."""
        able = self.lab.instruments[pump].pump_range
        if able is None:
            return None
        slowest, fastest = able.min_rate * factor, able.max_rate * factor
        if asked is None:
            return min(fastest, self.limits(pump).rate or fastest)
        self.limits(pump).enforce(pump, "rate", asked)
        if asked < slowest - DUST or asked > fastest + DUST:
            span = f"{figure(slowest)} to {figure(fastest)} mL/min"
            raise Refused("range", f"{pump} pumps at {span}, not at {figure(asked)} mL/min")
        return asked

    def dose(self, pump: str, volume: float, rate: float | None, total: float = 0) -> None:
        limits = self.limits(pump)
        limits.enforce(pump, "dose", volume)
        limits.enforce(pump, "per_hour", min(volume, rate * 60) if rate else volume)
        limits.enforce(pump, "total", volume, total)


@dataclass
class _Reservation:
    owner: str
    dose: str
    volume: float


class Gate:
    def __init__(self, bench: "Bench") -> None:
        self._bench = bench
        self._reserved: dict[str, _Reservation] = {}  # by pump

    def guard(self, instrument: str) -> None:
        """The last check before a starting command, made under its line's lock."""
        if making_safe.get():
            return
        self._bench.refuse_if_tripped()
        if self._bench.closing:
            raise Closing("labd is shutting down")
        if instrument in self._bench.safe.pending:
            raise Refused("unconfirmed", f"{instrument} has not yet confirmed that it is safe")

    def admit(self, session: Session, instrument: str) -> Rules:
        """Check that this session may start something on this instrument now. Returns the limits that hold for it."""
        self.guard(instrument)
        if session.over:
            raise session.over
        if instrument not in session.claims:
            raise Refused("owner", f"{instrument} is not one of the instruments that {session.owner} has claimed")
        if failure := self._bench.recorder.failure:
            raise Refused("disk", f"nothing starts while the record cannot be written: {failure}")
        return Rules(self._bench.lab, session.limits)

    @contextmanager
    def reserve(
        self, session: Session, pump: str, dose: str, volume: float, rate: float | None, *, emptying: bool
    ) -> Iterator[None]:
        """Check what is left of a dose against limits and levels, and keep its pump and its volume from all others."""
        inventory = self._bench.inventory
        rules = self.admit(session, pump)
        if inventory.uncertain(pump):
            raise Refused("uncertain", f"{pump} is locked by an uncertain dose until a person runs `labd clear`")
        if pump in self._reserved:
            raise Refused("owner", f"{pump} is busy with another dose")
        left = max(volume - inventory.moved(session.owner, dose).high, 0)
        rules.limits(pump).enforce(pump, "dose", volume)
        rules.limits(pump).enforce(pump, "per_hour", *inventory.fullest_hour(pump, left, rate))
        rules.limits(pump).enforce(pump, "total", left, inventory.moved(session.owner, pump).high)
        check_room(self._bench.lab, self._promised_levels(), pump, left, emptying=emptying)
        self._reserved[pump] = _Reservation(session.owner, dose, volume)
        try:
            yield
        finally:
            del self._reserved[pump]

    def reserved(self, pump: str) -> bool:
        return pump in self._reserved

    def _promised_levels(self) -> Levels:
        levels = self._bench.inventory.levels()
        for pump, reserved in self._reserved.items():
            config = self._bench.lab.instruments[pump]
            left = max(reserved.volume - self._bench.inventory.moved(reserved.owner, reserved.dose).high, 0)
            move(levels, str(config.source), str(config.into), 0, left)
        return levels
