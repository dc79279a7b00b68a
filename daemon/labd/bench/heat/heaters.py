"""Heaters that are on: their setpoints are steered for as long as the supervisor beats."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from labd.bench.channels import Channels
from labd.bench.gate import Rules
from labd.bench.heat.thermostat import Thermostat
from labd.bench.instrument import Instrument
from labd.bench.recorder import Recorder
from labd.bench.runtime.beat import Beat
from labd.bench.runtime.tasks import Background
from labd.bench.session import Session
from labd.bench.wanted import Output
from labd.config.lab import Lab
from labd.core.errors import Failed, LabdError
from labd_drivers.base import Heater

ADJUST_EVERY = 5.0  # s


@dataclass
class Heating:
    """A heater that is on."""

    session: Session
    output: Output
    thermostat: Thermostat
    setpoint: float = math.nan  # as last confirmed
    dial: tuple[float, float, float] = (math.nan, math.nan, 0.0)  # the setpoint shown, another that is set, since when
    via: float | None = None  # °C: how far a ramp back to the output's target has got
    stalled: str = ""  # says so while the temperature is off its target and, for a short while, coming no nearer
    arrived: float = -math.inf  # when that ramp ended
    commanding: asyncio.Lock = field(default_factory=asyncio.Lock)
    task: asyncio.Task[None] | None = None

    @property
    def target(self) -> float:
        """°C that the heater, or the channel that it steers, should have now."""
        assert self.output.to is not None
        return self.output.to if self.via is None else self.via

    def ramp_back(self, seconds: float, now: float) -> None:
        if self.via is not None and self.output.to is not None:
            step, left = (self.output.rate or math.inf) * seconds / 60, self.output.to - self.via
            self.via, self.arrived = None if abs(left) <= step else self.via + math.copysign(step, left), now


class Heaters:
    def __init__(self, lab: Lab, recorder: Recorder, channels: Channels, background: Background, beat: Beat) -> None:
        self._lab, self._recorder, self._channels = lab, recorder, channels
        self._background, self._beat = background, beat
        self.heating: dict[str, Heating] = {}
        # With `control`, the heater's setpoint differs from the target, so the target is recorded as a series too.
        self._targets = {
            name: recorder.store.readings.register(recorder.bench, f"{name}.target", "degC").id
            for name in lab.having("heater")
            if f"{name}.target" not in lab.channels
        }

    def forget(self, name: str) -> None:
        """Stop steering a heater: it is about to be switched off."""
        if (heating := self.heating.pop(name, None)) and heating.task:
            heating.task.cancel()

    def own_up(self, name: str) -> None:
        """A heater's time is up. If it has stalled, however briefly, it has not given its conditions."""
        if (heating := self.heating.get(name)) and heating.stalled:
            heating.session.miss(name, heating.stalled)

    async def start(self, session: Session, heater: Instrument, rules: Rules, via: float | None = None) -> None:
        """With `via`, it begins at that temperature, and goes on to its target at the output's rate."""
        name = heater.name
        if name not in self.heating:
            self.heating[name] = Heating(session, session.outputs[name], Thermostat(heater.config, rules.limits(name)))
            self.heating[name].task = self._background.spawn(self._steer(heater, self.heating[name]))
        heating = self.heating[name]
        heating.via = via

        async def start(driver: Heater[Any]) -> None:
            async with heating.commanding:
                if self.heating.get(name) is heating:
                    await driver.heat(setpoint := self._next_setpoint(heating, 0))
                    heating.setpoint = setpoint
                # Starting takes several commands, and the heater can be switched off between two of them.
                if self.heating.get(name) is not heating:
                    raise Failed(f"{name} was switched off before it had started")

        await heater.insist(start, self._lab.grace)
        self._record_target(name, heating)

    def _record_target(self, name: str, heating: Heating) -> None:
        if name in self._targets and heating.output.to is not None:
            self._recorder.note_reading(self._targets[name], heating.target)

    def _next_setpoint(self, heating: Heating, seconds: float) -> float:
        to, control = heating.target if heating.via is None else round(heating.via, 1), heating.output.control
        return heating.thermostat.setpoint(to, self._channels.celsius(control), seconds) if control else to

    async def _steer(self, heater: Instrument, heating: Heating) -> None:
        adjusted = self._recorder.now()
        while True:
            await self._beat.wait()
            now = self._recorder.now()
            if now - adjusted >= ADJUST_EVERY - 0.1 and heater.up and not math.isnan(heating.setpoint):
                seconds, adjusted = min(now - adjusted, 2 * ADJUST_EVERY), now
                with suppress(LabdError):  # the guard: the heater is being made safe
                    await self._adjust(heater, heating, seconds)

    async def _adjust(self, heater: Instrument, heating: Heating, seconds: float) -> None:
        async with heating.commanding:
            heating.ramp_back(seconds, self._recorder.now())
            self._record_target(heater.name, heating)
            if (setpoint := self._next_setpoint(heating, seconds)) != heating.setpoint:
                try:
                    await heater.driver.adjust(setpoint)
                except LabdError:
                    raise
                except Exception as error:  # only the driver's: a bug of labd's own has to trip the bench
                    heater.failed(error)
                else:
                    heating.setpoint = setpoint
