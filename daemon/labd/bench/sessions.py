"""Who owns which instruments, and what an outage, an alarm or a long wait does to an owner."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from labd.bench.channels import LiveScope
from labd.bench.instrument import REPORTED_SILENCE, Instrument
from labd.bench.interlocks import Interlocks
from labd.bench.liquid.dosing import Dosing
from labd.bench.liquid.inventory import Inventory
from labd.bench.needs import Needs
from labd.bench.questions import Questions
from labd.bench.recorder import Recorder
from labd.bench.restoring import Restoring
from labd.bench.runtime.tasks import Background
from labd.bench.safe import SafeState
from labd.bench.session import RESUME_ADVICE, Session
from labd.bench.session_states import Change, State
from labd.bench.trips import Finding, TripNow, Trips
from labd.config.interlock import Interlock
from labd.config.lab import Lab
from labd.config.limits import Limits
from labd.core import events
from labd.core.errors import Failed, LabdError, Refused, StoreError
from labd.core.text import span
from labd_drivers.base import Alarm


@dataclass
class Sessions:
    _sessions: dict[str, Session]
    _lab: Lab
    _instruments: Mapping[str, Instrument]
    _recorder: Recorder
    _inventory: Inventory
    _questions: Questions
    _safe: SafeState
    _restoring: Restoring
    _dosing: Dosing
    _interlocks: Interlocks
    _background: Background
    _trips: Trips
    _needs: Needs
    _trip: TripNow
    driving: bool = False  # False for a bench that was only read from the store, which must not command anything

    def get(self, owner: str | None) -> Session | None:
        return self._sessions.get(owner or "")

    def values(self) -> list[Session]:
        """A copy, so that other threads can go through it."""
        return list(self._sessions.values())

    def owner(self, name: str) -> Session | None:
        """The session that has claimed this instrument or container. What several may share has none."""
        if name in self._lab.shared:
            return None
        return next((session for session in self._sessions.values() if name in session.claims), None)

    def free(self, claims: Collection[str]) -> bool:
        """Whether a run could begin on these: no session has claimed one, and none waits for a person."""
        return not (any(map(self.owner, claims)) or self._needs.blocking(claims))

    async def open(
        self,
        owner: str,
        run: str | None,
        claims: frozenset[str],
        scope: LiveScope,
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
        for name in session.outputs.keys() - self._instruments.keys():  # used by hand, and gone from the lab file
            del session.outputs[name]
        for name, output in session.outputs.items():
            for key in output.values.keys() - self._lab.instruments[name].setpoints.keys():
                output.forget(key)
        session.limits = {name: self._lab.instruments[name].tightened(each) for name, each in limits.items()}
        try:
            await self._inventory.follow(owner, [name for name in self._lab.having("pump") if name in claims])
        except StoreError:
            if not run:  # the error ends a run, but a lease would stay in use without a tally of its doses
                self._sessions.pop(owner, None)
            raise
        if session.over:
            raise session.over
        self._interlocks.watch(session, interlocks, scope)
        if session.state is State.AWAY:
            seconds = self._recorder.now() - session.since
            session.change(Change.ADOPT)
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

    def end(self, session: Session, error: LabdError) -> None:
        """End a session from outside. Its instruments go safe now, however long its run takes to unwind."""
        if session.attended:
            self._safe.begin(session.claims)
        session.end(error)

    async def close(self, session: Session) -> list[str]:
        """End a session in the safe state. Returns the instruments that have not confirmed it."""
        session.end(Failed("the run is over"))
        unconfirmed = await self._safe.apply(session.claims) if self.driving else []
        await self._dosing.finish()
        for question in [each for each in self._questions.open.values() if session.run and each.run == session.run]:
            self._questions.close(question, "withdrawn")
        self._interlocks.forget(session)
        if self._sessions.get(session.owner) is session:  # closed twice, it must leave a new lease of its name alone
            del self._sessions[session.owner]
            self._inventory.forget(session.owner)
            self._recorder.remember(f"session/{session.owner}", None)
            self.released(session)
        return unconfirmed

    def leave_holds(self, lease: Session) -> None:
        """A lease is about to give up its vessels. What it waits for a person for stays with them."""
        if holds := [each for each in lease.holds.values() if each.by_person]:
            self._needs.add(lease, "; ".join(each.reason for each in holds))
            for hold in holds:
                del lease.holds[hold.key]

    def released(self, session: Session) -> None:
        """Give up all that a session has claimed."""
        session.claims, session.outputs, session.writers, session.identities = frozenset(), {}, {}, {}
        self._recorder.emit(events.Released(session.owner, run=session.run))

    def outage(self, session: Session, seconds: float) -> None:
        """labd was not running for this long. Watchdogs may have fired, so every output is set again."""
        length = "an unknown time (the clock was set back)" if math.isinf(seconds) else span(seconds)
        reason = f"labd was not running for {length}"
        session.disturb(reason)
        session.delay += seconds if math.isfinite(seconds) else 0.0
        if seconds > self._lab.resume_within:
            session.hold("outage", f"{reason}, which is longer than `resume_within`", RESUME_ADVICE, cold=True)
        self._restoring.park(session)

    def reconnected(self, instrument: Instrument, outage: float) -> None:
        """An instrument has been identified again. It may be another one, or have lost power and its setpoints."""
        session = self.owner(instrument.name)
        if session is None or not session.attended:
            return
        self._check_identity(session, instrument)
        if instrument.name in session.outputs and session.state is not State.PARKED and not session.over:
            if outage >= REPORTED_SILENCE:
                session.disturb(f"{instrument.name} did not answer for {span(outage)}")
            session.unsure.add(instrument.name)

    def alarm(self, instrument: Instrument, alarm: Alarm) -> None:
        """An instrument says that it has shut down or lost control. Whatever relies on its outputs is held."""
        name, session = instrument.name, self.owner(instrument.name)
        output = session and session.outputs.get(name)
        if not (session and output and session.attended) or session.state is State.PARKED:
            return
        if alarm.kind == "warning" or (output.to is None and not output.in_use(instrument.config.safe_values)):
            return
        if alarm.kind != "timeout":
            session.hold(f"alarm/{name}", f"{name} reported: {alarm.text}", RESUME_ADVICE, cold=True)
        elif session.set_up:  # its watchdog fired because labd fell silent, and nothing is wrong with it
            self._restoring.park(session, f"because {name} reported: {alarm.text}")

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
            reason = f"{name} was {known!r} and is now {identity!r}"
            self._trip(Finding("swapped", reason, "Check which cable goes where.", name))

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
                self.end(session, Failed(f"held for more than {span(waits.longest)}: {hold.reason}"))
        if session.over:
            return
        cold = any(hold.cold for hold in session.holds.values())
        if not session.run and (cold or waited > waits.lease):
            if claims := ", ".join(sorted(session.claims)):
                self._recorder.emit(events.LeaseOver(f"the lease on {claims} is over, so labd makes them safe"))
            self.leave_holds(session)
            session.end(Failed("the lease is over"))
            self._background.spawn(self.close(session))
        elif session.run and (cold or waited > waits.heated):
            self._restoring.park(
                session, f"after waiting for {span(waited)}" if waited > waits.heated else "for the hold"
            )
        else:
            self._restoring.advance(session)
