"""Looks at the whole bench once a poll. It does no I/O itself, so nothing can make it wait."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from labd.bench.channels import LiveScope, no_variables
from labd.bench.heat.heat_check import HeatCheck
from labd.bench.interlocks import Watch
from labd.bench.outputs import Heating
from labd.bench.runtime.tasks import Interruptible
from labd.bench.session import Session
from labd.config.interlock import Interlock
from labd.core.errors import Failed
from labd.core.expression import Scope
from labd.core.text import figure

if TYPE_CHECKING:
    from labd.bench.bench import Bench

LONGEST_PERIOD = 5.0  # s
STALL = 5.0  # s: a beat that is later than this means that labd itself was not running
DIAL_TOLERANCE = 1.0  # K


class Supervisor:
    def __init__(self, bench: "Bench") -> None:
        self._bench, lab = bench, bench.lab
        self.period = min(lab.poll, LONGEST_PERIOD)
        self.lag = 0.0  # s by which the last beat was late
        self.last_beat = bench.now()
        self._beat = asyncio.Event()
        self._heat_checks = [HeatCheck(name, lab, bench.channels, bench.inventory) for name in lab.having("heater")]
        self._dials: dict[str, tuple[float, float, float]] = {}
        scope = LiveScope(bench.channels, no_variables)
        # Only trips matter on an idle bench. Each session watches the lab's other interlocks for itself.
        self._watches = [
            self.watch(name, each, scope, None) for name, each in lab.interlocks.items() if each.then == "trip"
        ]

    async def beat(self) -> None:
        """Wait until the supervisor has been round once more."""
        await self._beat.wait()

    def blind(self, session: Session) -> bool:
        """Whether an interlock that protects this session cannot see, and has not yet fired for it."""
        return any(watch.blind for watch in self._watches) or any(watch.blind for watch in session.watches)

    def watch(self, name: str, interlock: Interlock, scope: Scope, session: Session | None, place: str = "") -> Watch:
        """A watch for an interlock that trips or holds."""
        trip = partial(self._bench.trip_now, "interlock") if interlock.then == "trip" else None
        return Watch(name, interlock, scope, self._bench.lab.grace, trip, session, place)

    @asynccontextmanager
    async def guarding(
        self, session: Session, interlocks: Mapping[str, Interlock], scope: Scope, place: str
    ) -> AsyncIterator[None]:
        """Watch these interlocks for the length of the block, which one that says `fail` ends with Failed."""
        if not interlocks:
            yield
            return
        with Interruptible() as block:
            watches = [
                Watch(name, each, scope, self._bench.lab.grace, lambda reason: block.interrupt(Failed(reason)))
                if each.then == "fail"
                else self.watch(name, each, scope, session, place)
                for name, each in interlocks.items()
            ]
            session.watches += watches
            try:
                for watch in watches:
                    watch.check(self._bench.now())
                await asyncio.sleep(0)  # lets one that already stands take effect before anything is done
                yield
            finally:
                for watch in watches:
                    session.watches.remove(watch)
                    if not self._bench.closing:
                        session.lift(watch.key)

    async def run(self) -> None:
        self.last_beat = self._bench.now()
        while True:
            await asyncio.sleep(self.period)
            self.check()

    def check(self) -> None:
        bench, now = self._bench, self._bench.now()
        self.lag, self.last_beat = max(now - self.last_beat - self.period, 0.0), now
        sessions = [session for session in bench.sessions.values() if session.left is None and not session.over]
        if self.lag > STALL:
            for session in sessions:
                bench.custody.outage(session, self.lag)
        bench.questions.expire()
        for watch in self._watches:
            watch.check(now)
        for check in self._heat_checks:
            heating = bench.outputs.heating.get(check.name)
            if fault := check.fault(heating, now):
                bench.trip_now(
                    "heater",
                    fault,
                    f"If that is normal for this vessel, change `checks:` under {check.name} in the lab file.",
                )
            elif heating:
                self._check_dial(check.name, heating, now)
        for session in sessions:
            for watch in session.watches:
                watch.check(now)
            bench.custody.tend(session, now)
        self._beat.set()
        self._beat.clear()

    def _check_dial(self, name: str, heating: Heating, now: float) -> None:
        """A setpoint that is not labd's comes from a person with a reason, or the watchdog. Neither is overridden."""
        shown = self._bench.channels.reading(f"{name}.setpoint").value
        if shown is None or not abs(shown - heating.setpoint) > DIAL_TOLERANCE:
            self._dials.pop(name, None)
            return
        if self._dials.get(name, ())[:2] != (shown, heating.setpoint):
            self._dials[name] = (shown, heating.setpoint, now)
        elif now - self._dials[name][2] > 2 * self._bench.lab.stale_after:
            reason = f"{name} shows a setpoint of {figure(shown)} °C, where labd had set {figure(heating.setpoint)} °C"
            heating.session.hold(f"dial/{name}", reason, "Look at the bench; `labd resume` sets it again.", cold=True)
