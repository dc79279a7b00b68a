"""Storing events, and queries on them. Each list is oldest first, and `latest` keeps only that many of the newest."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from labd.core.events import KINDS, Answered, Event, RunStarted
from labd.core.status import DECIDERS
from labd.store.database import Database
from labd.store.rows import FOR_EVER, Run
from labd.store.table import from_json, placeholders

E = TypeVar("E", bound=Event)
_COLUMNS = ("run", "at", "kind", "message", "actor", "data")
# A run's own events, and those of no run that happened on its bench while it was under way.
_OTHERS = ", ".join(f"'{name}'" for name, each in KINDS.items() if not each.spec.of_the_bench)
_DURING = f"(run = ? OR (run IS NULL AND bench = ? AND at BETWEEN ? AND ? AND kind NOT IN ({_OTHERS})))"


class Events:
    def __init__(self, database: Database) -> None:
        self.database = database

    def save(self, bench: str, event: Event) -> None:
        values = (bench, event.run, event.at, event.kind, event.message, event.actor, json.dumps(event.data))
        self.database.execute(f"INSERT INTO events (bench, {', '.join(_COLUMNS)}) VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def all(self) -> list[Event]:
        return list(self._each("1"))

    def of_run(self, run: str | None, latest: int) -> list[Event]:
        return list(self._each("run = ?", run, latest=latest))

    def of_kind(self, run: str | None, kind: type[E]) -> list[E]:
        return list(self._each(f"run = ? AND kind = '{kind.spec.name}'", run))  # a literal, for the partial index

    def since(self, bench: str, time: float, kinds: Iterable[type[Event]], until: float = FOR_EVER) -> list[Event]:
        names = [each.spec.name for each in kinds]
        return list(
            self._each(
                f"bench = ? AND at > ? AND at <= ? AND kind IN ({placeholders(names)})", bench, time, until, *names
            )
        )

    def during(self, run: Run, kinds: Iterable[type[Event]] = KINDS.values(), latest: int = -1) -> Iterator[Event]:
        names = [each.spec.name for each in kinds]
        return self._each(f"{_DURING} AND kind IN ({placeholders(names)})", *_during(run), *names, latest=latest)

    def by_people(self, run: Run, latest: int) -> list[Event]:
        """What people did during the run, and the questions that they left unanswered."""
        where = f"{_DURING} AND (actor NOT IN {('labd', *DECIDERS)} OR kind = ?) AND kind != ?"
        return list(self._each(where, *_during(run), Answered.spec.name, RunStarted.spec.name, latest=latest))

    def tally(self, run: Run) -> dict[str, int]:
        sql = f"SELECT kind, count(*) FROM events WHERE {_DURING} GROUP BY 1"
        return dict(self.database.execute(sql, _during(run)))

    def _each(self, where: str, *values: Any, latest: int = -1) -> Iterator[Any]:
        rows = f"SELECT number FROM events WHERE {where} ORDER BY number DESC LIMIT ?"
        sql = f"SELECT {', '.join(_COLUMNS)} FROM events WHERE number IN ({rows}) ORDER BY number"
        for row in self.database.stream(sql, (*values, latest)):
            stored = dict(zip(_COLUMNS, row, strict=True))
            yield from_json(KINDS.get(stored["kind"], Event), stored | json.loads(stored["data"]))


def _during(run: Run) -> tuple[str, str, float, float]:
    return run.id, run.bench, run.started or FOR_EVER, run.ended or FOR_EVER
