"""Heat, stirring and switches: set through the gate, kept up while the supervisor beats, and restored after a gap."""

import asyncio
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from labd.bench.gate import Rules
from labd.bench.instrument import Instrument
from labd.bench.safe import heat_off_commands
from labd.bench.session import Output, Session
from labd.bench.thermostat import Thermostat
from labd.core.errors import Failed, LabdError, Refused
from labd.core.units import Quantity
from labd_drivers.base import Heater
from labd_drivers.errors import DriverError

if TYPE_CHECKING:
    from labd.bench.bench import Bench

ADJUST_EVERY = 5.0  # s
FEEDS = 4  # in each watchdog time, so that a few may be lost


@dataclass
class Heating:
    """A heater that is on."""

    session: Session
    output: Output
    thermostat: Thermostat
    setpoint: float = math.nan  # as last confirmed
    commanding: asyncio.Lock = field(default_factory=asyncio.Lock)
    task: asyncio.Task[None] | None = None


class Outputs:
    def __init__(self, bench: "Bench") -> None:
        self.heating: dict[str, Heating] = {}
        self._bench = bench
        # With `control` an instrument's set-point is not what was asked for, so the record has that as a series too.
        self._targets = {
            name: bench.store.readings.register(bench.name, f"{name}.target", "degC").id
            for name in bench.lab.having("heater")
            if f"{name}.target" not in bench.lab.channels
        }

    def forget(self, name: str) -> None:
        """Stop steering a heater and feeding its watchdog: it is about to be switched off."""
        if (heating := self.heating.pop(name, None)) and heating.task:
            heating.task.cancel()

    def aim(self, session: Session, name: str, to: float) -> None:
        """Move the target of a heater that is on, as a ramp does. The set-point follows within seconds."""
        self._bench.gate.admit(session, name).heat(name, to)
        session.outputs[name].to = to
        session.save()

    async def heat(self, session: Session, name: str, to: float, control: str | None) -> None:
        rules = self._bench.gate.admit(session, name)
        rules.heat(name, to)
        output = session.outputs.setdefault(name, Output())
        output.to, output.control = to, control
        session.save()
        try:
            await self._start(session, self._bench.instruments[name], rules)
        except (Failed, Refused):  # it may have started none the less
            output.to = output.control = None
            session.save()
            await self._bench.safe.apply([name], heat_off_commands)
            raise

    async def heat_off(self, session: Session, name: str) -> None:
        if output := session.outputs.get(name):
            output.to = output.control = None
            session.save()
        if await self._bench.safe.apply([name], heat_off_commands):
            raise Failed(
                f"{name} has not confirmed that it is off; labd goes on trying, and no longer feeds its watchdog"
            )

    async def stir(self, session: Session, name: str, rpm: float) -> None:
        self._bench.gate.admit(session, name).stir(name, rpm)
        await self._bench.instruments[name].insist(lambda driver: driver.stir(rpm), self._bench.lab.grace)
        session.outputs.setdefault(name, Output()).speed = rpm
        session.save()

    async def switch(self, session: Session, name: str, on: bool) -> None:
        self._bench.gate.admit(session, name)
        await self._bench.instruments[name].insist(lambda driver: driver.switch(on), self._bench.lab.grace)
        session.outputs.setdefault(name, Output()).on = on
        session.save()

    async def restore(self, session: Session, name: str) -> None:
        """Set again, and confirm, all that the session wants of this instrument: cooling and stirring before heat."""
        output = session.outputs[name]
        if output.on is not None:
            await self.switch(session, name, output.on)
        if output.speed is not None:
            await self.stir(session, name, output.speed)
        if output.to is not None:
            rules = self._bench.gate.admit(session, name)
            rules.heat(name, output.to)
            await self._start(session, self._bench.instruments[name], rules)

    async def _start(self, session: Session, heater: Instrument, rules: Rules) -> None:
        name = heater.name
        if name not in self.heating:
            self.heating[name] = Heating(session, session.outputs[name], Thermostat(heater.config, rules.limits(name)))
            self.heating[name].task = self._bench.background.spawn(self._keep_up(heater, self.heating[name]))
        heating = self.heating[name]

        async def start(driver: Heater[Any]) -> None:
            async with heating.commanding:
                if self.heating.get(name) is not heating:
                    raise Failed(f"{name} was made safe before it had started")
                setpoint = self._wanted(heating, 0)
                await driver.heat(setpoint)
                heating.setpoint = setpoint

        await heater.insist(start, self._bench.lab.grace)
        self._record_target(name, heating)

    def _record_target(self, name: str, heating: Heating) -> None:
        if name in self._targets and heating.output.to is not None:
            self._bench.recorder.note_reading(self._targets[name], heating.output.to)

    def _wanted(self, heating: Heating, seconds: float) -> float:
        to, control = heating.output.to, heating.output.control
        assert to is not None
        if not control:
            return to
        value = self._bench.channels.reading(control).value
        measured = None if value is None else Quantity(value, self._bench.lab.channels[control].unit).base
        return heating.thermostat.setpoint(to, measured, seconds)

    async def _keep_up(self, heater: Instrument, heating: Heating) -> None:
        """Each turn needs a beat of the supervisor: if that stops, so does the feeding, and the heater goes cold."""
        fed = adjusted = self._bench.now()
        feed_every = (heater.config.watchdog or math.inf) / FEEDS - 0.1
        while True:
            await self._bench.supervisor.beat()
            now = self._bench.now()
            try:
                if now - fed >= feed_every:
                    await heater.driver.feed()
                    fed = now
                if now - adjusted >= ADJUST_EVERY - 0.1 and heater.up and not math.isnan(heating.setpoint):
                    seconds, adjusted = min(now - adjusted, 2 * ADJUST_EVERY), now
                    await self._adjust(heater, heating, seconds)
            except DriverError as error:
                heater.failed(error)
            except LabdError:  # the guard: the heater is being made safe
                continue

    async def _adjust(self, heater: Instrument, heating: Heating, seconds: float) -> None:
        self._record_target(heater.name, heating)
        async with heating.commanding:
            if (setpoint := self._wanted(heating, seconds)) != heating.setpoint:
                await heater.driver.adjust(setpoint)
                heating.setpoint = setpoint
