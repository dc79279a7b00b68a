"""The safe state. These commands go round the gate, wait for no journal, and go first on their line."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from labd.bench.instrument import Instrument
from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Background
from labd.config.instrument import HEAT
from labd.config.route import Selector
from labd.config.setpoints import position
from labd.core import events
from labd_drivers.base import Alarm
from labd_drivers.line import urgent

PATIENCE = 6.0  # s after which an instrument is reported as unconfirmed; the tries go on
RETRY_GAPS = (0.1, 0.2, 0.5, 1.0, 2.0)  # s; the last one repeats
PUMP_FIRST = 3.0  # s for which a valve waits for the pumps that dose through it
_STOP, _RELEASE = "(stop)", "(release)"

making_safe: ContextVar[bool] = ContextVar("making_safe", default=False)
Commands = dict[str, Callable[[], Awaitable[None]]]  # by setpoint


@dataclass(frozen=True)
class Rerouted(Alarm):
    """Told to a pump whose valve is about to be made safe, for the sake of any dose that it has open."""

    container: str | None = None  # that the valve led to


def safe_commands(instrument: Instrument, only: str | None = None) -> Commands:
    """Pumps stopped, heat off, and each setpoint at its safe value. Heat that is asked for alone always goes off."""
    driver, config = instrument.driver, instrument.config
    commands: Commands = {_STOP: driver.stop} if "pump" in config.roles else {}
    if "heater" in config.roles:
        commands[HEAT] = driver.heat_off
    if only and config.heats_with(only):
        return {HEAT: driver.heat_off, _RELEASE: driver.release}
    commands |= {name: partial(driver.set, name, value) for name, value in config.safe_values.items()}
    if only:
        return {name: each for name, each in commands.items() if name == only}
    # Left armed, a watchdog would fire and change what is to be kept, such as the stirring.
    armed = "heater" in config.roles or (config.declared and config.watchdog and "pump" not in config.roles)
    return commands | ({_RELEASE: driver.release} if armed else {})


def _tell_where(valve: Instrument, key: str, shown: float | str, pumps: list[Instrument]) -> None:
    """At its safe position it says nothing, since `labd stop` may have put it there."""
    name, setpoint = f"{valve.name}.{key}", valve.config.setpoints[key]
    if isinstance(shown, str) or shown == valve.config.safe_values[key]:
        return
    for pump in pumps:
        (end,) = (
            each for each in (pump.config.source, pump.config.into) if isinstance(each, Selector) and each.valve == name
        )
        container = {position(setpoint, word): each for word, each in end.positions.items()}.get(shown)
        pump.on_alarm(pump, Rerouted("warning", f"{name} was found at {setpoint.show(shown)}", container))


class SafeState:
    def __init__(self, instruments: Mapping[str, Instrument], recorder: Recorder, background: Background) -> None:
        self.pending: dict[str, asyncio.Task[None]] = {}  # nothing may start on these
        self.unconfirmed: set[str] = set()  # those of them that have been reported as late
        self.on_apply: Callable[[str, str | None], None] = lambda name, only: None
        self._instruments, self._recorder, self._background = instruments, recorder, background
        self._left: dict[str, Commands] = {}  # of those that are pending

    def begin(self, names: Iterable[str], only: str | None = None) -> list[str]:
        """Start making these instruments safe, all at once, or `only` one setpoint. Returns those that need it."""
        begun = []
        for name in sorted(self._instruments.keys() & set(names)):
            instrument = self._instruments[name]
            self.on_apply(name, only)
            if name in self.pending:  # it may be waiting for its next try
                self.pending.pop(name).cancel()
            instrument.made_safe += 1
            if todo := self._left.pop(name, {}) | safe_commands(instrument, only):
                instrument.interruptions += 1
                self._left[name] = todo
                self.pending[name] = self._background.spawn(self._insist(instrument, todo))
                begun.append(name)
        return begun

    async def confirm(self, names: list[str]) -> list[str]:
        """Wait a little for the read-backs. Returns, and reports, the instruments that have not confirmed."""
        deadline = self._recorder.now() + PATIENCE
        while (left := deadline - self._recorder.now()) > 0:
            if not (tasks := [task for name in names if (task := self.pending.get(name)) and not task.done()]):
                break
            await asyncio.wait(tasks, timeout=left + 1e-3)
        unconfirmed = [name for name in names if name in self.pending]
        for name in unconfirmed:
            if name not in self.unconfirmed:
                self.unconfirmed.add(name)
                self._report(self._instruments[name])
        return unconfirmed

    async def apply(self, names: Iterable[str], only: str | None = None) -> list[str]:
        return await self.confirm(self.begin(names, only))

    def _report(self, instrument: Instrument) -> None:
        seconds = instrument.config.watchdog
        outlook = (
            f"Its own watchdog, if armed, stops it within {seconds:g} s."
            if seconds
            else "It has no watchdog of its own."
        )
        self._recorder.emit(
            events.Unconfirmed(
                f"{instrument.name} has not confirmed that it is safe ({instrument.error or 'no answer yet'})",
                instrument=instrument.name,
                remedy=f"{outlook} Check it, and switch it off by hand.",
            )
        )

    async def _before_turning(self, valve: Instrument, key: str) -> None:
        """A valve that turns under a running pump sends the liquid elsewhere. One that never turns may be worse."""
        name, deadline = f"{valve.name}.{key}", self._recorder.now() + PUMP_FIRST
        pumps = [each for each in self._instruments.values() if name in each.config.valves]
        while tasks := [self.pending[each.name] for each in pumps if each.name in self.pending]:
            if (left := deadline - self._recorder.now()) <= 0:
                break
            await asyncio.wait(tasks, timeout=left + 1e-3)
        for pump in pumps:
            if pump.name in self.pending:
                pump.on_alarm(pump, Rerouted("warning", f"{name} was made safe before the pump had confirmed its stop"))
        if pumps and valve.made_safe == 1:  # an earlier labd may have died during a dose
            with suppress(Exception), urgent():
                _tell_where(valve, key, await valve.driver.read_channel(valve.config.setpoints[key].readback), pumps)

    async def _insist(self, instrument: Instrument, commands: Commands) -> None:
        """A setpoint that cannot be confirmed keeps no other waiting. The watchdog is disarmed once all have been."""
        making_safe.set(True)
        tries, tried = 0, set[str]()
        while commands:
            for name in [name for name in commands if name != _RELEASE] or [_RELEASE]:
                try:
                    if name not in tried:
                        tried.add(name)
                        await self._before_turning(instrument, name)
                    with urgent():
                        await commands[name]()
                    del commands[name]
                except Exception as error:  # not even a bug in a plug-in's driver may end the tries
                    instrument.failed(error)
                    await asyncio.sleep(RETRY_GAPS[min(tries, len(RETRY_GAPS) - 1)])
                    tries += 1
        del self.pending[instrument.name], self._left[instrument.name]
        if instrument.name in self.unconfirmed:
            self.unconfirmed.remove(instrument.name)
            self._recorder.emit(
                events.Confirmed(f"{instrument.name} has now confirmed that it is safe", instrument=instrument.name)
            )
