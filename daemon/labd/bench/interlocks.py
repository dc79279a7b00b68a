"""Which interlocks are watched for whom: the lab's, an experiment's, and those of one action."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

from labd.bench.channels import Channels, LiveScope, no_variables
from labd.bench.gate import Gate
from labd.bench.runtime.tasks import Interruptible
from labd.bench.session import Session
from labd.bench.trips import Finding, TripNow
from labd.bench.watches import Sight, Watch
from labd.config.interlock import Interlock
from labd.config.lab import Lab
from labd.core.errors import Failed
from labd.core.expression import Expression

Fire = Callable[[str], None]


class Interlocks:
    def __init__(self, lab: Lab, channels: Channels, gate: Gate, trip: TripNow) -> None:
        self._lab, self._channels, self._gate, self._trip = lab, channels, gate, trip
        # The key None has the lab's trips, which apply to an idle bench too. All others belong to a session.
        self._watches: dict[Session | None, list[Watch | Sight]] = {}
        self._watches[None] = self._make(lab.interlocks, ["trip"], LiveScope(channels, no_variables), None, "")

    def _make(
        self,
        interlocks: Mapping[str, Interlock],
        wanted: Sequence[str],
        scope: LiveScope,
        owner: Session | None,
        place: str,
        fail: Fire | None = None,
    ) -> list[Watch | Sight]:
        """A watch for each interlock whose `then` is among those wanted."""
        unbroken = LiveScope(self._channels, scope.variable)

        def watch(name: str, each: Interlock) -> Watch:
            def trip(reason: str) -> None:
                self._trip(Finding("interlock", reason, about=name))

            # A runaway does not wait for a pause to end, so the trends of a trip go on through a hold.
            fire, sees = (trip, unbroken) if each.then == "trip" else (fail if each.then == "fail" else None, scope)
            return Watch(name, each, sees, unbroken, self._lab.grace, fire, owner, f"interlock/{place}/{name}")

        return [watch(name, each) for name, each in interlocks.items() if each.then in wanted]

    def watch(self, session: Session, interlocks: Mapping[str, Interlock], scope: LiveScope) -> None:
        """Watch an experiment's interlocks, and the lab's holds, until `forget`. For `fail`, see `guarding`."""
        self._watches[session] = self._make(self._lab.interlocks, ["hold"], scope, session, "lab")
        self._watches[session] += self._make(interlocks, ["trip", "hold"], scope, session, "experiment")

    def forget(self, session: Session) -> None:
        self._watches.pop(session, None)

    def check(self, session: Session | None, now: float) -> None:
        for watch in self._watches.get(session, ()):
            watch.check(now)

    def blind(self, session: Session, action: str | None = None) -> bool:
        """Whether labd cannot tell, for now, what an interlock of this session or a condition of this action says."""
        return any(watch.stops(action) for owner in (None, session) for watch in self._watches.get(owner, ()))

    @asynccontextmanager
    async def guarding(
        self,
        session: Session,
        interlocks: Mapping[str, Interlock],
        scope: LiveScope,
        place: str,
        conditions: Sequence[Expression] = (),
        *,
        manual: bool = False,
    ) -> AsyncIterator[None]:
        """Watch these interlocks for the length of the block. One that says `fail` ends the block with Failed.

        `conditions` are those that the action at this `place` relies on.
        """
        if not (interlocks or conditions):
            yield
            return
        with Interruptible() as block:

            def fail(reason: str) -> None:
                block.interrupt(Failed(reason))

            watches = self._make(interlocks, ["trip", "hold", "fail"], scope, session, place, fail)
            watches += [Sight(each, scope, self._lab, session, place, fail if manual else None) for each in conditions]
            watched = self._watches.get(session, [])
            watched += watches
            try:
                for watch in watches:
                    watch.check(self._channels.now())
                await asyncio.sleep(0)  # lets one that is already true take effect before anything is done
                yield
            finally:
                for watch in watches:
                    watched.remove(watch)
                    if not self._gate.closing:
                        watch.forget()
