"""Tripping the bench: the stop commands first, then its runs, and only then the record."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from labd.bench.heat.heat_check import HeatCheck
from labd.bench.instrument import Instrument, OpenTransport
from labd.bench.offline_stop import FORMER, MOVED, make_safe
from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Background
from labd.bench.safe import SafeState
from labd.bench.sessions import Sessions
from labd.bench.trips import REFILL, Finding, Trips
from labd.config.instrument import InstrumentConfig
from labd.core import events
from labd.core.errors import Aborted, LabdError, Tripped
from labd.store.marks import ABORTED, RESTORED, STOPPED, TRIPS, Mark
from labd_drivers.line import Line

# For a mark whose text could not be written.
UNRECORDED = {
    STOPPED: "stop an emergency stop or a trip that could not be recorded",
    RESTORED: "restored the record was lost or restored, so levels and doses may be out of date",
}


class Stopped(NamedTuple):
    """What an emergency stop has seen."""

    unconfirmed: list[str]  # the instruments that have not confirmed the safe state
    dangers: list[str]  # about heaters that go on heating
    lasting: bool  # a restart will find the bench tripped


@dataclass
class Tripping:
    _instruments: Mapping[str, Instrument]
    _recorder: Recorder
    _safe: SafeState
    _trips: Trips
    _sessions: Sessions
    _heat_checks: Sequence[HeatCheck]
    _background: Background
    departed: list[str] = field(default_factory=list)  # gone from the lab file, and not confirmed to be safe
    silent: set[str] = field(default_factory=set)  # those and the pumps among such, by their names in earlier runs
    reporting: asyncio.Task[None] | None = None
    _lasted: bool = True

    async def stop_departed(
        self, departed: Mapping[str, InstrumentConfig], open_transport: OpenTransport, lines: Mapping[str, Line]
    ) -> None:
        """Instruments that an earlier labd drove, and that the lab file no longer has at that place."""
        stop = await make_safe(departed, open_transport, lines)
        for name in departed.keys() - stop.unconfirmed.keys():
            message = f"{name}, which is no longer in the lab file, has confirmed the safe state"
            self._recorder.emit(events.Confirmed(message, instrument=name))
        for name, why in stop.unconfirmed.items():
            message = f"{name} is no longer in the lab file, and may have been left on: {why.removesuffix('.')}"
            if not name.endswith(MOVED):
                self.silent.add(name.removeprefix(FORMER))
            # Most pumps end a dose by themselves, and a port changes whenever USB devices are renumbered.
            if ((pump := departed[name].pump_range) and pump.bounded) or name.endswith(MOVED):
                self._recorder.emit(events.Alarm(message, instrument=name.removesuffix(MOVED), alarm="warning"))
            else:
                self.departed.append(name)
                self.trip_now(Finding("departed", message, about=name))

    def heed(self, marks: Mapping[str, Mark]) -> dict[str, LabdError]:
        """Take up each "do not continue" that never reached the store. Returns the runs that they end, and why."""
        ended: dict[str, LabdError] = {}
        for name, each in marks.items():
            if name not in TRIPS:
                ended[name.removeprefix(ABORTED)] = Aborted(each.text or "aborted while the disk was failing")
        for name in (name for name in TRIPS if name in marks):
            cause, _, reason = (marks[name].text or UNRECORDED[name]).partition(" ")
            finding = Finding(cause, reason, REFILL if cause == "restored" else "")
            runs = [session.run for session in self._sessions.values() if session.run]
            if self._trips.current is None:
                self._trips.report(self._trips.record(finding, marks[name].at), runs, "labd", [])
            elif cause == "stop" or reason not in self._trips.current.reason:  # a stop counts each time
                self._trips.add(finding)
            ended = dict.fromkeys(runs, Tripped(reason)) | ended
        for run, error in ended.items():
            if session := self._sessions.get(run):
                session.end(error)
        return ended

    def trip_now(self, finding: Finding, actor: str = "labd") -> None:
        """Make the bench safe and keep it so. Returns at once. On a bench that is tripped, it reports what is new."""
        stuck = "" if finding.celsius is None else finding.about
        if self._trips.current:
            if self._trips.is_news(finding):
                self._safe.begin(self._instruments)
                trip = self._trips.add(finding)
                found = events.Found(finding.reason, id=trip.id, cause=finding.cause, remedy=trip.remedy, stuck=stuck)
                self._recorder.emit(found)
            return
        begun = self._safe.begin(self._instruments)
        trip, self._lasted = self._trips.record(finding), False
        runs = [session.run for session in self._sessions.values() if session.run]
        for session in self._sessions.values():
            session.end(Tripped(finding.reason))
            if not session.run:
                self._background.spawn(self._sessions.close(session))

        async def report() -> None:
            written = self._background.spawn(self._make_trip_last())
            self._trips.report(trip, runs, actor, await self._safe.confirm(begun), stuck)
            await written

        self.reporting = self._background.spawn(report())

    async def _make_trip_last(self) -> bool:
        if trip := self._trips.current:
            self._lasted = await self._recorder.make_lasting(STOPPED, f"{trip.cause} {trip.reason}")
        return self.lasts

    @property
    def lasts(self) -> bool:
        """False if the bench is tripped, and a restart might not find it so."""
        return not self._trips.current or self._lasted or self._recorder.is_written("trip")

    async def stop(self, actor: str) -> Stopped:
        """The emergency stop."""
        reason = f"emergency stop by {actor}"
        if self._trips.current:
            self._safe.begin(self._instruments)
            self._trips.add(Finding("stop", reason))
            self._lasted = False
            self._recorder.emit(events.Stop(f"{reason}, on a bench that was already tripped", actor=actor))
        else:
            self.trip_now(Finding("stop", reason), actor)
        unconfirmed, lasting = await asyncio.gather(
            self._safe.confirm(list(self._safe.pending)), self._make_trip_last()
        )
        return Stopped(unconfirmed + self.departed, list(self.dangers(self._instruments).values()), lasting)

    def dangers(self, names: Collection[str]) -> dict[str, str]:
        """Of these instruments, the heaters that are seen to go on heating whatever they confirm."""
        return {check.name: danger for check in self._heat_checks if check.name in names and (danger := check.danger)}
