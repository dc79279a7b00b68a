"""Heat, stirring and switches: set through the gate, kept up while the supervisor beats, and restored after a gap."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from labd.bench.gate import Rules
from labd.bench.heat.thermostat import Thermostat
from labd.bench.instrument import Instrument
from labd.bench.safe import Command, heat_off_commands, safe_commands
from labd.bench.session import Output, Session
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
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # or a restoration could undo an action
        # With `control` an instrument's setpoint is not what was asked for, so the record has that as a series too.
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
        """Move the target of a heater that is on, as a ramp does. The setpoint follows within seconds."""
        self._bench.gate.admit(session, name).heat(name, to)
        session.outputs[name].to = to
        session.save()

    async def heat(self, session: Session, name: str, to: float, control: str | None) -> None:
        rules = self._bench.gate.admit(session, name)
        rules.heat(name, to)
        async with self._setting(session, name, heat_off_commands, to=to, control=control):
            await self._start(session, self._bench.instruments[name], rules)

    async def switch(self, session: Session, name: str, on: bool) -> None:
        self._bench.gate.admit(session, name)
        async with self._setting(session, name, safe_commands, on=on):
            await self._bench.instruments[name].insist(lambda driver: driver.switch(on), self._bench.lab.grace)

    @asynccontextmanager
    async def _setting(
        self, session: Session, name: str, undo: Callable[[Instrument], list[Command]], **wanted: object
    ) -> AsyncIterator[None]:
        """A command that fails or is cut short may have been carried out none the less, so it is undone."""
        async with self._turns[name]:
            output = session.outputs.setdefault(name, Output())
            vars(output).update(wanted)
            session.save()
            try:
                yield
            except (Failed, Refused, asyncio.CancelledError):
                if not (self._bench.closing or session.over):  # which make everything safe
                    vars(output).update(dict.fromkeys(wanted))
                    session.save()
                    await self._bench.safe.apply([name], undo)
                raise

    async def heat_off(self, session: Session, name: str) -> None:
        self._bench.custody.stop_tending(session)  # a restoration would take this for a failure; it begins again
        if output := session.outputs.get(name):
            output.to = output.control = None
            session.save()
        if await self._bench.safe.apply([name], heat_off_commands):
            raise Failed(
                f"{name} has not confirmed that it is off; labd goes on trying, and no longer feeds its watchdog"
            )

    async def stir(self, session: Session, name: str, rpm: float) -> None:
        self._bench.gate.admit(session, name).stir(name, rpm)
        async with self._turns[name]:
            await self._bench.instruments[name].insist(lambda driver: driver.stir(rpm), self._bench.lab.grace)
            session.outputs.setdefault(name, Output()).speed = rpm
            session.save()

    async def restore(self, session: Session, name: str) -> None:
        """Set again, and confirm, all that the session wants of this instrument: cooling and stirring before heat."""
        bench, output = self._bench, session.outputs[name]
        async with self._turns[name]:
            rules, instrument = bench.gate.admit(session, name), bench.instruments[name]
            if output.on is not None:
                await instrument.insist(lambda driver: driver.switch(output.on), bench.lab.grace)
            if output.speed is not None:
                rules.stir(name, output.speed)
                await instrument.insist(lambda driver: driver.stir(output.speed), bench.lab.grace)
            if output.to is not None:
                rules.heat(name, output.to)
                if output.control:
                    bench.lab.channel(output.control)  # the lab file may have been edited
                await self._start(session, instrument, rules)

    async def _start(self, session: Session, heater: Instrument, rules: Rules) -> None:
        name = heater.name
        if name not in self.heating:
            self.heating[name] = Heating(session, session.outputs[name], Thermostat(heater.config, rules.limits(name)))
            self.heating[name].task = self._bench.background.spawn(self._keep_up(heater, self.heating[name]))
        heating = self.heating[name]

        async def start(driver: Heater[Any]) -> None:
            async with heating.commanding:
                if self.heating.get(name) is heating:
                    await driver.heat(setpoint := self._wanted(heating, 0))
                    heating.setpoint = setpoint
                # Starting takes several commands, and a whole switching off can get in between two of them.
                if self.heating.get(name) is not heating:
                    raise Failed(f"{name} was switched off before it had started")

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
