"""A trip keeps the bench from starting anything until a person clears it. Every trip is recorded here."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from labd.bench.recorder import Recorder
from labd.core import events
from labd.core.errors import Tripped

REFILL = "Then give each container's level with `labd refill`."  # the advice once a record is restored or lost
WORSE = 25.0  # K by which a heater has to be hotter than at its last report to be reported again


class Finding(NamedTuple):
    """A reason to trip the bench."""

    cause: str  # one of a few fixed words: interlock, heater, swapped, stop, internal, restored, departed
    reason: str
    advice: str = ""
    about: str = ""  # the instrument or interlock. The same cause about the same thing is the same finding
    celsius: float | None = None  # of a heater that is stuck on, for which a finding can get worse


TripNow = Callable[[Finding], None]


@dataclass(frozen=True)
class Trip:
    cause: str
    reason: str
    remedy: str
    at: float
    id: str = "trip"  # changes with each later stop or finding, which a person who saw only the first must not clear
    later: dict[str, str] = field(default_factory=dict)  # what was found since: the latest of each kind
    found: dict[str, float | None] = field(default_factory=dict)  # each kind of finding, with its `celsius`


class Trips:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, stored = recorder, recorder.store.recall(recorder.bench).get("trip")
        self.current: Trip | None = stored and Trip(**stored)

    def record(self, finding: Finding, at: float | None = None) -> Trip:
        remedy, found = f"Look at the bench, then run `labd clear`. {finding.advice}".strip(), _key(finding)
        trip = Trip(finding.cause, finding.reason, remedy, at or self._recorder.now(), found={found: finding.celsius})
        return self._keep(trip)

    def is_news(self, finding: Finding) -> bool:
        """Whether a bench that is tripped has yet to report this."""
        assert self.current
        if _key(finding) not in self.current.found:
            return finding.reason != self.current.reason
        before = self.current.found[_key(finding)]
        return finding.celsius is not None and (before is None or finding.celsius >= before + WORSE)

    def add(self, finding: Finding) -> Trip:
        """Add to the present trip, which keeps its first reason."""
        assert self.current
        trip, key = self.current, _key(finding)
        later, found = trip.later | {key: finding.reason}, trip.found | {key: finding.celsius}
        return self._keep(replace(trip, later=later, found=found))

    def _keep(self, trip: Trip) -> Trip:
        self.current = replace(trip, id=self._recorder.new_id("trip"))
        self._recorder.remember("trip", asdict(self.current))
        return self.current

    def report(
        self, trip: Trip, runs: Iterable[str | None], actor: str, unconfirmed: list[str], stuck: str = ""
    ) -> None:
        """Emit the event, once for each run that the trip ended."""
        facts: dict[str, Any] = {"cause": trip.cause, "remedy": trip.remedy, "unconfirmed": unconfirmed}
        for run in list(runs) or [None]:
            self._recorder.emit(events.Trip(trip.reason, run=run, actor=actor, stuck=stuck, **facts))

    def refuse_if_tripped(self) -> None:
        if self.current:
            raise Tripped(f"the bench is tripped ({self.current.reason}). {self.current.remedy}")

    def clear(self, actor: str) -> list[str]:
        """Returns a sentence on what was cleared, if anything was."""
        if self.current is None:
            return []
        note, self.current = f"cleared the trip: {'; '.join([self.current.reason, *self.current.later.values()])}", None
        self._recorder.remember("trip", None)
        self._recorder.emit(events.Cleared(note, actor=actor))
        return [note]


def _key(finding: Finding) -> str:
    return f"{finding.cause}/{finding.about}"
