"""Who owns which instruments, and when an owner's outputs are replaced by the safe state and restored again."""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import dataclass

from labd.bench.instrument import REPORTED_SILENCE, Instrument
from labd.bench.interlocks import Interlocks
from labd.bench.liquid.dosing import Dosing
from labd.bench.liquid.inventory import Inventory
from labd.bench.outputs import Outputs
from labd.bench.questions import Questions
from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Background
from labd.bench.safe import SafeState
from labd.bench.session import Session
from labd.bench.trips import TripNow, Trips
from labd.config.interlock import Interlock
from labd.config.lab import Lab
from labd.config.limits import Limits
from labd.core import events
from labd.core.errors import Failed, LabdError, Refused, StoreError
from labd.core.expression import Scope
from labd.core.text import span

RESUME_ADVICE = "Look at the bench, then run `labd resume` (or `labd clear`, if no daemon is running)."


@dataclass
class Sessions:
    _sessions: dict[str, Session]
    _lab: Lab
    _instruments: Mapping[str, Instrument]
    _recorder: Recorder
    _inventory: Inventory
    _questions: Questions
    _safe: SafeState
    _outputs: Outputs
    _dosing: Dosing
    _interlocks: Interlocks
    _background: Background
    _trips: Trips
    _trip: TripNow
    driving: bool = False  # False for a bench that was only read from the store, which must not command anything

    def get(self, owner: str | None) -> Session | None:
        return self._sessions.get(owner or "")

    def values(self) -> list[Session]:
        """A copy, so that other threads can go through it."""
        return list(self._sessions.values())

    def owner(self, name: str) -> Session | None:
        """The session that has claimed this instrument or container."""
        return next((session for session in self._sessions.values() if name in session.claims), None)

    async def open(
        self,
        owner: str,
        run: str | None,
        claims: frozenset[str],
        scope: Scope,
        limits: Mapping[str, Limits],
        interlocks: Mapping[str, Interlock],
    ) -> Session:
        """Begin a session, or continue the one that an earlier process left."""
        if run and owner not in self._sessions:
            self._trips.refuse_if_tripped()
        if (session := self._sessions.get(owner)) is None:
            self.extend(session := Session(owner, run, frozenset(), self._recorder), claims)
            self._sessions[owner] = session
            session.save()
        session.limits = {name: self._lab.instruments[name].limits.tightened(each) for name, each in limits.items()}
        try:
            await self._inventory.follow(owner, [name for name in self._lab.having("pump") if name in claims])
        except StoreError:
            if not run:  # the error ends a run, but a lease would stay in use without a tally of its doses
                self._sessions.pop(owner, None)
            raise
        if session.over:
            raise session.over
        self._interlocks.watch(session, interlocks, scope)
        if session.left is not None:
            seconds, session.left = self._recorder.now() - session.left, None
            self.outage(session, seconds if seconds > -REPORTED_SILENCE else math.inf)
        for instrument in self._instruments.values():
            self._check_identity(session, instrument)
        self._dosing.hold_for_uncertain()
        self._interlocks.check(session, self._recorder.now())
        session.save()
        await self._recorder.try_sync()
        return session

    def extend(self, session: Session, claims: frozenset[str]) -> None:
        for name in sorted(claims - session.claims):
            if other := self.owner(name):
                raise Refused("owner", f"{name} belongs to {'run ' if other.run else ''}{other.owner} at present")
        session.claims |= claims

    async def close(self, session: Session) -> list[str]:
        """End a session in the safe state. Returns the instruments that have not confirmed it."""
        session.end(Failed("the run is over"))
        session.cancel_restoring()
        unconfirmed = await self._safe.apply(session.claims) if self.driving else []
        await self._dosing.finish()
        for question in [each for each in self._questions.open.values() if session.run and each.run == session.run]:
            self._questions.close(question, "withdrawn")
        self._sessions.pop(session.owner, None)
        self._inventory.forget(session.owner)
        self._interlocks.forget(session)
        self._recorder.remember(f"session/{session.owner}", None)
        self.released(session)
        return unconfirmed

    def released(self, session: Session) -> None:
        """Give up all that a session has claimed."""
        session.claims, session.outputs, session.identities = frozenset(), {}, {}
        self._recorder.emit(events.Released(session.owner, run=session.run))

    def outage(self, session: Session, seconds: float) -> None:
        """labd was not running for this long. Watchdogs may have fired, so every output is set again."""
        length = "an unknown time (the clock was set back)" if math.isinf(seconds) else span(seconds)
        reason = f"labd was not running for {length}"
        session.disturb(reason)
        if seconds > self._lab.resume_within:
            session.hold("outage", f"{reason}, which is longer than `resume_within`", RESUME_ADVICE, cold=True)
        if not session.parked:
            self._park(session)

    def reconnected(self, instrument: Instrument, outage: float) -> None:
        """An instrument has been identified again. It may be another one, or have lost power and its setpoints."""
        session = self.owner(instrument.name)
        if session is None or not session.attended:
            return
        self._check_identity(session, instrument)
        if instrument.name in session.outputs and not session.parked and not session.over:
            if outage >= REPORTED_SILENCE:
                session.disturb(f"{instrument.name} did not answer for {span(outage)}")
            session.unsure.add(instrument.name)

    def _check_identity(self, session: Session, instrument: Instrument) -> None:
        name, identity = instrument.name, instrument.identity
        if identity is None or name not in session.claims:
            return
        if (known := session.identities.get(name)) is None:
            session.identities[name] = identity
            session.save()
        elif known != identity:
            if delivery := self._dosing.delivery(name):
                delivery.doubt("the pump was swapped")
            self._trip("swapped", f"{name} was {known!r} and is now {identity!r}", "Check which cable goes where.")

    def tend(self, session: Session, now: float) -> None:
        """Called at every beat: enforce the limits on waiting, and restore outputs when that is due."""
        waits = self._lab.waits
        waiting = session.needs_person or session.working <= 0 or not session.run
        if waiting != (session.waiting_since is not None):
            session.waiting_since = now if waiting else None
            session.save()
        waited = now - (session.waiting_since or now)
        for hold in session.holds.values():
            if now - hold.since > waits.longest:
                session.end(Failed(f"held for more than {span(waits.longest)}: {hold.reason}"))
        if session.over:
            return
        cold = any(hold.cold for hold in session.holds.values())
        if not session.run and (cold or waited > waits.lease):
            if claims := ", ".join(sorted(session.claims)):
                self._recorder.emit(events.LeaseOver(f"the lease on {claims} is over, so labd makes them safe"))
            session.end(Failed("the lease is over"))
            self._background.spawn(self.close(session))
        elif session.run and (cold or waited > waits.heated):
            if not session.parked or session.half_restored:
                self._park(session, f"after waiting for {span(waited)}" if waited > waits.heated else "for the hold")
        else:
            self._restore_when_ready(session)

    def _restore_when_ready(self, session: Session) -> None:
        silent = sorted(session.claims & self._safe.unconfirmed) if session.parked else []
        if not silent:
            session.lift("unconfirmed")
        elif not session.needs_person:
            reason = f"{', '.join(silent)} has not confirmed that it is safe, so the bench cannot be set up again"
            session.hold("unconfirmed", reason, "The run continues once the instrument answers.", by_person=False)
        if session.restoring or not (session.parked or session.unsure) or session.claims & self._safe.pending.keys():
            return
        pumping = any(map(self._dosing.delivery, session.claims))
        if not (session.parked and (pumping or session.needs_person or self._interlocks.blind(session))):
            session.half_restored = True
            session.restoring = self._background.spawn(self._restore(session))

    def _park(self, session: Session, why: str = "") -> None:
        """Put the session's instruments into the safe state, and keep its outputs for `_restore`."""
        session.cancel_restoring()
        session.parked, session.half_restored = True, False
        self._background.spawn(self._safe.confirm(self._safe.begin(session.claims)))
        if why and any(output.to is not None for output in session.outputs.values()):
            session.disturb(f"the bench was made safe {why}")
            message = f"the bench was made safe {why}; it is set up again when the run goes on"
            self._recorder.emit(events.Parked(message, run=session.run))

    async def _restore(self, session: Session) -> None:
        due = session.outputs if session.parked else session.unsure
        names = sorted(due, key=lambda name: (session.outputs[name].to is not None, name))  # heaters last
        session.unsure.clear()
        try:
            for name in names:
                await self._outputs.restore(session, name)
        except asyncio.CancelledError:
            session.unsure.update(names)
            raise
        except LabdError as error:
            if not session.over:
                session.hold("restore", f"could not set the bench up again: {error}", RESUME_ADVICE, cold=True)
        else:
            if session.parked and names:
                message = f"setpoints restored and confirmed: {', '.join(names)}"
                self._recorder.emit(events.Restored(message, run=session.run))
            session.parked = session.half_restored = False
        finally:
            if session.restoring is asyncio.current_task():
                session.restoring = None
