"""The safe state. These commands go round the gate, wait for no journal, and go first on their line."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import partial

from labd.bench.instrument import Instrument
from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Background
from labd.core import events
from labd_drivers.line import urgent

PATIENCE = 6.0  # s after which an instrument is reported as unconfirmed; the tries go on
RETRY_GAPS = (0.1, 0.2, 0.5, 1.0, 2.0)  # s; the last one repeats

making_safe: ContextVar[bool] = ContextVar("making_safe", default=False)
Command = Callable[[], Awaitable[None]]


def safe_commands(instrument: Instrument) -> list[Command]:
    """Pumps stopped, heat off and stirring left as it is, unless the instrument's `safe:` key says otherwise."""
    driver, roles, safe = instrument.driver, instrument.config.roles, instrument.config.safe
    commands: list[Command] = []
    if "pump" in roles:
        commands.append(driver.stop)
    if "heater" in roles:
        commands += heat_off_commands(instrument) if safe.heat == "off" else [partial(driver.heat, safe.heat)]
    if "stirrer" in roles and safe.stir != "keep":
        commands.append(partial(driver.stir, 0 if safe.stir == "off" else safe.stir))
    if "switch" in roles and safe.position != "keep":
        commands.append(partial(driver.switch, safe.position == "on"))
    return commands


def heat_off_commands(instrument: Instrument) -> list[Command]:
    # The watchdog is disarmed only once off is confirmed. Left armed, it would fire and change the stirring.
    return [instrument.driver.heat_off, instrument.driver.release]


class SafeState:
    def __init__(self, instruments: Mapping[str, Instrument], recorder: Recorder, background: Background) -> None:
        self.pending: dict[str, asyncio.Task[None]] = {}  # nothing may start on these
        self.unconfirmed: set[str] = set()  # those of them that have been reported as late
        self.on_apply: Callable[[str], None] = lambda name: None
        self._instruments, self._recorder, self._background = instruments, recorder, background

    def begin(self, names: Iterable[str], commands: Callable[[Instrument], list[Command]] = safe_commands) -> list[str]:
        """Start making these instruments safe, all at once. Returns those that need a command."""
        begun = []
        for name in sorted(self._instruments.keys() & set(names)):
            instrument = self._instruments[name]
            self.on_apply(name)
            if name in self.pending:  # it may be waiting for its next try, or be doing less than is now asked
                self.pending.pop(name).cancel()
                todo = safe_commands(instrument)
            else:
                todo = commands(instrument)
            if todo:
                instrument.interruptions += 1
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

    async def apply(
        self, names: Iterable[str], commands: Callable[[Instrument], list[Command]] = safe_commands
    ) -> list[str]:
        return await self.confirm(self.begin(names, commands))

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

    async def _insist(self, instrument: Instrument, commands: list[Command]) -> None:
        making_safe.set(True)
        tries = 0
        while commands:
            try:
                with urgent():
                    await commands[0]()
                commands.pop(0)
            except Exception as error:  # not even a bug in a plug-in's driver may end the tries
                instrument.failed(error)
                await asyncio.sleep(RETRY_GAPS[min(tries, len(RETRY_GAPS) - 1)])
                tries += 1
        del self.pending[instrument.name]
        if instrument.name in self.unconfirmed:
            self.unconfirmed.remove(instrument.name)
            self._recorder.emit(
                events.Confirmed(f"{instrument.name} has now confirmed that it is safe", instrument=instrument.name)
            )
