"""One lab's instruments with everything that watches over them. All of it runs on the bench's event loop."""

import asyncio
import contextlib
import time
from dataclasses import asdict, dataclass
from functools import partial

import structlog

from labd.bench.calibration import Calibrations
from labd.bench.channels import Channels
from labd.bench.gate import Gate
from labd.bench.instrument import OpenTransport, make_instruments, make_lines
from labd.bench.liquid.dosing import Dosing
from labd.bench.liquid.inventory import Inventory
from labd.bench.naming import unsettled_former_name
from labd.bench.outputs import Outputs
from labd.bench.questions import Questions
from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Background
from labd.bench.safe import SafeState
from labd.bench.sampler import Sampler
from labd.bench.session import PAUSE, STOCK, Session
from labd.bench.sessions import Custody
from labd.bench.supervisor import Supervisor
from labd.config.lab import Lab
from labd.core.errors import Tripped
from labd.store.store import Store
from labd_drivers.errors import DriverError

log = structlog.get_logger()

FIRST_READINGS = 15.0  # s for which a start waits to have tried every instrument


@dataclass(frozen=True)
class Trip:
    cause: str  # one of a few fixed words: interlock, heater, swapped, stop, internal
    reason: str
    remedy: str
    at: float


class Bench:
    """Making one only reads the store, which is all that `clear` and `refill` need. `start` reaches the instruments."""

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
        self.started = self.closing = False
        self._broken = False  # a task has died, and it may be the supervisor
        self._reporting: asyncio.Task[None] | None = None
        self.recorder = Recorder(store, name, time.time() if utc is None else utc, write_every)
        self.background = Background(self._internal_error)
        remembered = store.recall(name)
        self.trip = Trip(**remembered["trip"]) if "trip" in remembered else None
        self._former = None if "ports" in remembered else unsettled_former_name(lab, store, name)
        self.sessions = {
            run: Session.recall(run, state, remembered.get("alive", 0.0), self.recorder)
            for key, state in remembered.items()
            if (run := key.removeprefix("session/")) != key
        }
        self.lines = make_lines(lab, open_transport)
        self.instruments = make_instruments(lab, self.lines, self.recorder)
        self.calibrations = Calibrations(lab, self.instruments, self.recorder, remembered)
        self.channels = Channels(lab, self.recorder)
        self.inventory = Inventory(lab, self.recorder, self.channels, remembered.get("levels", {}))
        self.questions = Questions(self.recorder)
        self.safe = SafeState(self.instruments, self.recorder, self.background)
        self.gate = Gate(self)
        self.outputs = Outputs(self)
        self.dosing = Dosing(self)
        self.custody = Custody(self)
        self.supervisor = Supervisor(self)
        self.safe.on_apply = self.outputs.forget
        for instrument in self.instruments.values():
            instrument.driver.guard = partial(self.gate.guard, instrument.name)
            instrument.on_alarm, instrument.on_connect = self.dosing.alarm, self.custody.reconnected

    def now(self) -> float:
        return self.recorder.now()

    async def start(self) -> None:
        """Any instrument may have been left running: make all of them safe, and only then begin to watch."""
        self.started = True
        begun = self.safe.begin(self.instruments)
        self.recorder.remember("ports", sorted(self.lines))
        if self._former:
            reason = f"these ports were the lab {self._former}'s, which was left with a trip or an unsettled dose"
            self.trip_now("swapped", reason, "Levels start afresh under a new name: correct them with `labd refill`.")
        self.dosing.recover()
        self.background.spawn(self.recorder.keep_up())
        await self.safe.confirm(begun)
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
        self.background.spawn(self.supervisor.run())

    def trip_now(self, cause: str, reason: str, advice: str = "", actor: str = "labd") -> None:
        """Make the bench safe and keep it so. Returns at once; a bench that is tripped keeps its first reason."""
        if self.trip:
            return
        self.trip = trip = Trip(
            cause, reason, f"Look at the bench, then run `labd clear`. {advice}".strip(), self.now()
        )
        begun = self.safe.begin(self.instruments)
        self.recorder.remember("trip", asdict(trip))
        runs: list[str | None] = [session.run for session in self.sessions.values() if session.run]
        for session in list(self.sessions.values()):
            session.end(Tripped(reason))
            if not session.run:
                self.background.spawn(self.custody.close(session))

        async def report() -> None:
            written = self.background.spawn(self.recorder.try_sync())
            unconfirmed = await self.safe.confirm(begun)
            for run in runs or [None]:
                self.recorder.emit(
                    "trip", reason, run=run, actor=actor, cause=cause, remedy=trip.remedy, unconfirmed=unconfirmed
                )
            await written

        self._reporting = self.background.spawn(report())

    def refuse_if_tripped(self) -> None:
        if self.trip:
            raise Tripped(f"the bench is tripped ({self.trip.reason}). {self.trip.remedy}")

    async def stop(self, actor: str) -> list[str]:
        """The emergency stop. Returns the instruments that have not confirmed that they are safe."""
        if self.trip:
            self.safe.begin(self.instruments)
            self.recorder.emit("stop", f"emergency stop by {actor}, on a bench that was already tripped", actor=actor)
        self.trip_now("stop", f"emergency stop by {actor}", actor=actor)
        return await self.safe.confirm(list(self.safe.pending))

    async def clear(self, actor: str, pump: str | None = None, delivered: float | None = None) -> list[str]:
        """A person has looked: settle uncertain doses, and lift the trip and the holds. Actuates nothing."""
        if self._broken:
            raise Tripped("labd failed internally, and may no longer be watching; restart labd, then clear the trip")
        notes = self.dosing.settle(actor, pump, delivered)
        if self.trip:
            notes.append(f"cleared the trip: {self.trip.reason}")
            self.trip = None
            self.recorder.remember("trip", None)
            self.recorder.emit("cleared", notes[-1], actor=actor)
        for session in self.sessions.values():
            notes += self.release(session, actor, but=PAUSE)
        await self.recorder.sync()
        return notes

    async def refill(self, actor: str, container: str, volume: float) -> None:
        self.inventory.refill(container, volume, actor)
        for session in self.sessions.values():
            if container in session.claims and STOCK in session.holds:
                self.release(session, actor, only=STOCK)
        await self.recorder.sync()

    def release(self, session: Session, actor: str, *, but: str = "", only: str = "") -> list[str]:
        """Lift the holds that a person's word is enough for."""
        holds = {
            key: hold
            for key, hold in session.holds.items()
            if hold.by_person and key != but and only in ("", key) and not key.startswith("uncertain/")
        }
        for key in holds:
            session.lift(key, actor)
        if session.left is not None:  # the person has seen the outage so far
            session.left, session.waiting_since = self.now(), None
            session.save()
        return [f"lifted the hold on {session.owner}: {hold.reason}" for hold in holds.values()]

    def _internal_error(self, error: BaseException) -> None:
        log.error("bench task failed", exc_info=error)
        self._broken = True
        self.trip_now("internal", f"labd failed internally: {error!r}", "Restart labd, and report this.")

    def begin_closing(self) -> None:
        """From here on nothing starts, and every instrument is on its way to the safe state."""
        if self.started and not self.closing:
            for session in self.sessions.values():
                session.left, session.parked = session.left or self.now(), True
                session.save()
                if session.tending:
                    session.tending.cancel()
            self.safe.begin(self.instruments)
        self.closing = True

    async def close(self) -> list[str]:
        """Leave the bench safe, and unfinished runs as they are. Returns the instruments that have not confirmed."""
        self.begin_closing()
        unconfirmed: list[str] = []
        if self.started:
            unconfirmed = await self.safe.confirm(list(self.safe.pending))
            await self.dosing.finish()
        if self._reporting:
            await asyncio.wait([self._reporting], timeout=1)
        await self.background.cancel()
        await asyncio.gather(
            *(self._let_go(name) for name in self.lab.having("pump") if self.started and name not in unconfirmed)
        )
        await asyncio.gather(*(line.close() for line in self.lines.values()))
        await self.recorder.close()
        return unconfirmed

    async def _let_go(self, pump: str) -> None:
        """Unpolled, a pump's watchdog would sound its alarm."""
        if (instrument := self.instruments.get(pump)) and instrument.up:
            with contextlib.suppress(DriverError):
                await instrument.driver.release()
