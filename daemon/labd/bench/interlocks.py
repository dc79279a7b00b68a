"""Watching interlocks: the lab's, an experiment's, and those of one action."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from labd.bench.channels import Channels, LiveScope, no_variables
from labd.bench.gate import Gate
from labd.bench.runtime.tasks import Interruptible
from labd.bench.session import Session
from labd.bench.trips import TripNow
from labd.config.interlock import Interlock
from labd.config.lab import Lab
from labd.core.errors import Failed, InputError
from labd.core.expression import Expression, NoValue, Scope, Unreadable
from labd.core.text import span
from labd.core.units import Quantity

Responses = dict[str, Callable[[str], None] | None]  # an interlock's `then` -> what to call with the reason
_HOLDS: Responses = {"hold": None}


@dataclass(eq=False)
class Watch:
    """One interlock. While it is true, each check calls `_fire` with the reason; without `_fire` it holds the run."""

    name: str
    interlock: Interlock
    _scope: Scope
    _grace: float
    _fire: Callable[[str], None] | None
    _session: Session | None
    key: str  # of its hold
    blind: str | None = None  # why the condition cannot be evaluated at present
    _true_since: float | None = None
    _blind_since: float = 0.0

    def check(self, now: float) -> None:
        reason, session, until = self._reason(now), self._session, self.interlock.until
        if self._fire:
            if reason:
                self._fire(reason)
        elif session and reason:
            remedy = f"It goes on by itself when {until}." if until else "Look at the bench, then run `labd resume`."
            session.hold(self.key, reason, remedy, by_person=until is None)
        elif session and until and self.key in session.holds and not self.blind and self._holds(until):
            session.lift(self.key)

    def _reason(self, now: float) -> str | None:
        try:
            true = self.interlock.when.truth(self._scope).holds
        except (Unreadable, InputError) as error:  # InputError: a variable has a value that the file check missed
            # A gap in the readings neither counts as true nor restarts the `for` time; a long one fires.
            if not self.blind:
                self._blind_since = now
            self.blind = str(error)
            late = now - self._blind_since >= self._grace
            return f"interlock {self.name} has been blind for {span(self._grace)}: {error}" if late else None
        except NoValue:
            true = False
        self.blind = None
        if not true:
            self._true_since = None
            return None
        self._true_since = now if self._true_since is None else self._true_since
        if now - self._true_since < (self.interlock.lasting or 0):
            return None
        return f"interlock {self.name}: {self.interlock.when}{present_values(self.interlock.when, self._scope)}"

    def _holds(self, condition: Expression) -> bool:
        try:
            return condition.truth(self._scope).holds
        except (NoValue, InputError):
            return False


class Interlocks:
    def __init__(self, lab: Lab, channels: Channels, gate: Gate, trip: TripNow) -> None:
        self._lab, self._now, self._gate = lab, channels.now, gate
        self._trips: Responses = {"trip": lambda reason: trip("interlock", reason, "")}
        # The key None has the lab's trips, which apply to an idle bench too. All others belong to a session.
        self._watches: dict[Session | None, list[Watch]] = {}
        self._watches[None] = self._make(lab.interlocks, self._trips, LiveScope(channels, no_variables), None, "")

    def _make(
        self, interlocks: Mapping[str, Interlock], responses: Responses, scope: Scope, owner: Session | None, place: str
    ) -> list[Watch]:
        """A watch for each interlock whose `then` is among the responses."""
        return [
            Watch(name, each, scope, self._lab.grace, responses[each.then], owner, f"interlock/{place}/{name}")
            for name, each in interlocks.items()
            if each.then in responses
        ]

    def watch(self, session: Session, interlocks: Mapping[str, Interlock], scope: Scope) -> None:
        """Watch an experiment's interlocks, and the lab's holds, until `forget`. For `fail`, see `guarding`."""
        self._watches[session] = self._make(self._lab.interlocks, _HOLDS, scope, session, "lab")
        self._watches[session] += self._make(interlocks, self._trips | _HOLDS, scope, session, "experiment")

    def forget(self, session: Session) -> None:
        self._watches.pop(session, None)

    def check(self, session: Session | None, now: float) -> None:
        for watch in self._watches.get(session, ()):
            watch.check(now)

    def blind(self, session: Session) -> bool:
        """Whether an interlock that protects this session has no reading, and has not yet fired because of that."""
        return any(watch.blind for owner in (None, session) for watch in self._watches.get(owner, ()))

    @asynccontextmanager
    async def guarding(
        self, session: Session, interlocks: Mapping[str, Interlock], scope: Scope, place: str
    ) -> AsyncIterator[None]:
        """Watch these interlocks for the length of the block. One that says `fail` ends the block with Failed."""
        if not interlocks:
            yield
            return
        with Interruptible() as block:
            fails: Responses = {"fail": lambda reason: block.interrupt(Failed(reason))}
            watches = self._make(interlocks, self._trips | _HOLDS | fails, scope, session, place)
            watched = self._watches.get(session, [])
            watched += watches
            try:
                for watch in watches:
                    watch.check(self._now())
                await asyncio.sleep(0)  # lets one that is already true take effect before anything is done
                yield
            finally:
                for watch in watches:
                    watched.remove(watch)
                    if not self._gate.closing:
                        session.lift(watch.key)


def present_values(condition: Expression, scope: Scope) -> str:
    """What a condition's channels read, in brackets, for a message."""

    def read(name: str) -> Quantity | str:
        try:
            return scope.channel(name)
        except NoValue:
            return "unreadable"

    values = ", ".join(f"{name} is {read(name)}" for name in sorted(condition.channels))
    return f" ({values})" if values else ""
