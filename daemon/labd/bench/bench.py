"""One lab's instruments with everything that watches over them. All of it runs on the bench's event loop."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from functools import partial

import structlog

from labd.bench.calibration import Calibrations
from labd.bench.channels import Channels
from labd.bench.clearing import Clearing
from labd.bench.gate import Gate
from labd.bench.heat.heat_check import HeatCheck
from labd.bench.heat.heaters import Heaters
from labd.bench.heat.recovery import Recovery
from labd.bench.instrument import Instrument, OpenTransport, disarm_pumps, make_instruments, make_lines
from labd.bench.interlocks import Interlocks
from labd.bench.liquid.dosing import Dosing
from labd.bench.liquid.inventory import Inventory
from labd.bench.naming import unsettled_former_name
from labd.bench.needs import Needs
from labd.bench.outputs import Outputs
from labd.bench.questions import Questions
from labd.bench.readbacks import Readbacks
from labd.bench.recorder import Recorder
from labd.bench.restoring import Restoring
from labd.bench.running_action import RunningAction
from labd.bench.runtime.beat import Beat
from labd.bench.runtime.tasks import Background
from labd.bench.safe import SafeState
from labd.bench.sampler import Sampler
from labd.bench.session import STOCK, Session
from labd.bench.session_states import Change
from labd.bench.sessions import Sessions
from labd.bench.setting_again import SettingAgain
from labd.bench.supervisor import Supervisor
from labd.bench.tripping import Tripping
from labd.bench.trips import Finding, Trip, Trips
from labd.bench.watchdogs import Watchdogs
from labd.config.instrument import HEAT, InstrumentConfig
from labd.config.lab import Lab
from labd.core.errors import Refused, Tripped
from labd.store.marks import Marks
from labd.store.store import Store
from labd_drivers.base import Alarm

log = structlog.get_logger()

FIRST_READINGS = 15.0  # s: the longest that `start` waits for the first attempt to read each instrument


class Bench:
    """Builds the parts and wires them together. No instrument is contacted until `start`."""

    def __init__(
        self,
        lab: Lab,
        store: Store,
        name: str,
        *,
        open_transport: OpenTransport = lambda port: None,
        utc: float | None = None,
        write_every: float = 5.0,
    ) -> None:
        self.lab, self.store, self.name = lab, store, name
        self._broken = False  # a task has died, and it may be the supervisor
        self._open_transport, self.marks = open_transport, Marks(store.folder, name)
        self.recorder = recorder = Recorder(store, name, time.time() if utc is None else utc, write_every, self.marks)
        self.background = background = Background(self._internal_error)
        remembered = store.recall(name)
        self._former = None if "ports" in remembered else unsettled_former_name(lab, store, name)
        sessions = {
            run: Session.recall(run, state, remembered.get("alive", 0.0), recorder)
            for key, state in remembered.items()
            if (run := key.removeprefix("session/")) != key
        }
        self.lines = make_lines(lab.instruments, open_transport)
        self.instruments = instruments = make_instruments(lab.instruments, self.lines, recorder)
        self.calibrations = Calibrations(lab, instruments, recorder, remembered)
        self.channels = channels = Channels(lab, recorder)
        self.inventory = inventory = Inventory(lab, recorder, channels, remembered.get("levels", {}))
        self.questions, self.trips, self.beat = Questions(recorder), Trips(recorder), Beat(lab.poll)
        self.safe = safe = SafeState(instruments, recorder, background)
        self.gate = gate = Gate(lab, recorder, safe, self.trips)
        self.heaters = heaters = Heaters(lab, recorder, channels, background, self.beat)
        readbacks = Readbacks(lab, channels)
        self.outputs = outputs = Outputs(lab, instruments, gate, safe, heaters, readbacks)
        self._watchdogs = Watchdogs(instruments, sessions, heaters, safe, recorder, self.beat, background)
        liquid = (inventory, gate, safe, outputs)
        self.dosing = Dosing(lab, instruments, recorder, *liquid, background, self.beat, sessions)
        self.interlocks = interlocks = Interlocks(lab, channels, gate, self.trip_now)
        self.needs, recovery = Needs(lab, recorder, remembered), Recovery(lab, channels, heaters)
        again = SettingAgain(lab, instruments, gate, outputs, heaters, self.beat)
        restoring = Restoring(recorder, safe, outputs, again, recovery, self.dosing, interlocks, background)
        parts = (inventory, self.questions, safe, restoring, self.dosing, interlocks, background, self.trips)
        self.sessions = Sessions(sessions, lab, instruments, recorder, *parts, self.needs, self.trip_now)
        self._clearing = Clearing(self.trips, self.needs, inventory, self.dosing, self.sessions)
        checks = [HeatCheck(name, lab, channels, inventory) for name in lab.having("heater")]
        self.tripping = Tripping(instruments, recorder, safe, self.trips, self.sessions, checks, background)
        self.supervisor = Supervisor(
            recorder,
            self.beat,
            self.sessions,
            self.questions,
            interlocks,
            heaters,
            checks,
            readbacks,
            self.trip_now,
            self.now(),
        )
        self.running_action = partial(RunningAction, recorder, self.beat, interlocks, self.questions, gate)
        safe.on_apply = self._let_go
        for instrument in instruments.values():
            instrument.driver.guard = partial(gate.guard, instrument.name)
            instrument.on_alarm, instrument.on_connect = self._alarm, self.sessions.reconnected

    def _let_go(self, instrument: str, only: str | None) -> None:
        self._watchdogs.interrupt(instrument)
        if only in (None, HEAT):
            self.heaters.forget(instrument)

    def _alarm(self, instrument: Instrument, alarm: Alarm) -> None:
        self.dosing.alarm(instrument, alarm)
        self.sessions.alarm(instrument, alarm)

    @property
    def trip(self) -> Trip | None:
        return self.trips.current

    @property
    def closing(self) -> bool:
        return self.gate.closing

    def now(self) -> float:
        return self.recorder.now()

    async def start(self, departed: Mapping[str, InstrumentConfig] = {}) -> None:
        """Any instrument may have been left running: make all of them safe, and only then begin to watch."""
        self.sessions.driving = True
        begun = self.safe.begin(self.instruments)
        self.recorder.remember("ports", sorted(self.lines))
        if self._former:
            reason = f"these ports belonged to the lab {self._former}, where something still waits for a person"
            self.trip_now(Finding("swapped", reason, "A renamed lab loses its levels; set them with `labd refill`."))
        self.dosing.recover()
        self.background.spawn(self.recorder.keep_up())
        await asyncio.gather(
            self.safe.confirm(begun), self.tripping.stop_departed(departed, self._open_transport, self.lines)
        )
        self.inventory.publish()
        samplers = [
            Sampler([each for each in self.instruments.values() if each.line is line], self.channels, self.lab.poll)
            for line in self.lines.values()
        ]
        for sampler in samplers:
            self.background.spawn(sampler.run())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_READINGS):
                for sampler in samplers:
                    await sampler.begun.wait()
        self.supervisor.last_beat = self.now()
        self.supervisor.check()
        if self.channels.doubted and not self.trip:  # an interlock seems true, and a second reading decides
            await asyncio.sleep(self.beat.period * 1.5)
            self.supervisor.check()
        self._watchdogs.start()
        self.background.spawn(self.supervisor.run())

    def trip_now(self, finding: Finding) -> None:
        self.tripping.trip_now(finding)

    async def clear(
        self, actor: str, which: str | None = None, delivered: float | None = None, *, everything: bool = False
    ) -> list[str]:
        """`labd clear`. Returns a sentence for each thing cleared."""
        if self._broken:
            raise Tripped("labd failed internally, and may no longer be watching; restart labd, then clear the trip")
        seen = self.trip
        await self.recorder.sync()  # with a failing disk nothing is cleared, since a restart would bring it back
        if self.trip is not seen and self.trip:
            raise Refused("changed", f"the bench has just tripped: {self.trip.reason}. {self.trip.remedy}")
        notes = self._clearing.clear(actor, which, delivered, everything=everything)
        if not self.trip:
            self.tripping.departed = []
        await self.recorder.sync()
        return notes

    async def refill(self, actor: str, container: str, volume: float) -> None:
        self.inventory.refill(container, volume, actor)
        for session in self.sessions.values():
            if container in session.claims and STOCK in session.holds:
                session.release(actor, lambda hold: hold.key == STOCK)
        await self.recorder.sync()

    def _internal_error(self, error: BaseException) -> None:
        self._broken = True
        self.trip_now(Finding("internal", f"labd failed internally: {error!r}", "Restart labd, and report this."))
        asyncio.get_running_loop().call_soon(partial(log.error, "bench task failed", exc_info=error))

    def begin_closing(self) -> None:
        """From here on nothing starts, and every instrument is on its way to the safe state."""
        if self.sessions.driving and not self.closing:
            for session in self.sessions.values():
                session.change(Change.LEAVE)
                session.cancel_restoring()
            self.safe.begin(self.instruments)
        self.gate.closing = True

    async def close(self) -> list[str]:
        """Leave the bench safe, and unfinished runs as they are. Returns the instruments that have not confirmed."""
        self.begin_closing()
        unconfirmed: list[str] = []
        if self.sessions.driving:
            unconfirmed = await self.safe.confirm(list(self.safe.pending))
            await self.dosing.finish()
        if reporting := self.tripping.reporting:
            await asyncio.wait([reporting], timeout=1)
        await self.background.cancel()
        if self.sessions.driving:
            await disarm_pumps(each for name, each in self.instruments.items() if each.up and name not in unconfirmed)
        await asyncio.gather(*(line.close() for line in self.lines.values()))
        await self.recorder.close()
        return unconfirmed + self.tripping.departed
