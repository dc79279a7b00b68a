"""A trip keeps the bench from starting anything until a person clears it. Every trip is recorded here."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

from labd.bench.recorder import Recorder
from labd.core import events
from labd.core.errors import Tripped

TripNow = Callable[[str, str, str], None]  # `Bench.trip_now`: it takes the cause, the reason and advice


@dataclass(frozen=True)
class Trip:
    cause: str  # one of a few fixed words: interlock, heater, swapped, stop, internal, restored
    reason: str
    remedy: str
    at: float


class Trips:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, stored = recorder, recorder.store.recall(recorder.bench).get("trip")
        self.current: Trip | None = stored and Trip(**stored)

    def record(self, cause: str, reason: str, advice: str = "") -> Trip:
        remedy = f"Look at the bench, then run `labd clear`. {advice}".strip()
        self.current = Trip(cause, reason, remedy, self._recorder.now())
        self._recorder.remember("trip", asdict(self.current))
        return self.current

    def report(self, trip: Trip, runs: Iterable[str | None], actor: str, unconfirmed: list[str]) -> None:
        """Emit the event, once for each run that the trip ended."""
        facts: dict[str, Any] = {"cause": trip.cause, "remedy": trip.remedy, "unconfirmed": unconfirmed}
        for run in list(runs) or [None]:
            self._recorder.emit(events.Trip(trip.reason, run=run, actor=actor, **facts))

    def refuse_if_tripped(self) -> None:
        if self.current:
            raise Tripped(f"the bench is tripped ({self.current.reason}). {self.current.remedy}")

    def clear(self, actor: str) -> list[str]:
        """Returns a sentence on what was cleared, if anything was."""
        if self.current is None:
            return []
        note, self.current = f"cleared the trip: {self.current.reason}", None
        self._recorder.remember("trip", None)
        self._recorder.emit(events.Cleared(note, actor=actor))
        return [note]
