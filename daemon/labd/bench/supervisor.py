"""Checks the whole bench once every poll. It does no I/O itself, so nothing can make it wait."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass

from labd.bench.heat.heat_check import HeatCheck
from labd.bench.heat.heaters import Heaters
from labd.bench.interlocks import Interlocks
from labd.bench.questions import Questions
from labd.bench.readbacks import Readbacks
from labd.bench.recorder import Recorder
from labd.bench.runtime.beat import STALL, Beat
from labd.bench.sessions import Sessions
from labd.bench.trips import TripNow


@dataclass
class Supervisor:
    _recorder: Recorder
    _beat: Beat
    _sessions: Sessions
    _questions: Questions
    _interlocks: Interlocks
    _heaters: Heaters
    _heat_checks: Sequence[HeatCheck]
    _readbacks: Readbacks
    _trip: TripNow
    last_beat: float
    lag: float = 0.0  # s by which the last beat was late

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._beat.period)
            self.check()

    def check(self) -> None:
        now = self._recorder.now()
        self.lag, self.last_beat = max(now - self.last_beat - self._beat.period, 0.0), now
        sessions = [session for session in self._sessions.values() if session.attended]
        if self.lag > STALL:
            for session in sessions:
                self._sessions.outage(session, self.lag)
        self._questions.expire()
        self._interlocks.check(None, now)
        for check in self._heat_checks:
            heating = self._heaters.heating.get(check.name)
            if finding := check.finding(heating, now):
                self._trip(finding)
            elif heating and (change := check.changed_setpoint(heating, now)):
                remedy = "Look at the bench; `labd resume` sets it again."
                heating.session.hold(f"dial/{check.name}", change, remedy, cold=True)
        for session in sessions:
            if session.attended:  # unless a trip has just ended it
                self._interlocks.check(session, now)
                self._readbacks.check(session, now)
                self._sessions.tend(session, now)
                session.delay += self._beat.period if math.isinf(session.unbroken_since()) else 0.0
        self._readbacks.end_beat()
        self._beat.sound()
