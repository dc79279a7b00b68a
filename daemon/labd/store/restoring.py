"""Editing a copy of a backup, so that nothing that was under way when it was made can go on."""

from collections.abc import Iterable
from contextlib import suppress

from labd.core.errors import StoreError
from labd.core.status import Status
from labd.store.file import StoreFile
from labd.store.store import Store


def number_runs_after(store: Store, files: Iterable[StoreFile]) -> None:
    """Never reuse these stores' run numbers: a late result of a lost run would match a new run's sample id."""
    last = 0
    for file in files:
        with suppress(StoreError), file.reading() as connection:
            [(highest,)] = connection.execute("SELECT total(seq) FROM sqlite_sequence WHERE name = 'runs'")
            last = max(last, highest)
    store.database.execute("DELETE FROM sqlite_sequence WHERE name = 'runs'")
    store.database.execute("INSERT INTO sqlite_sequence VALUES ('runs', ?)", (int(last),))


def end_all_runs(store: Store, now: float) -> list[str]:
    unfinished = [run for run in store.runs.all() if run.ended is None]
    why = "not continued: the record was restored from a backup"
    for run in unfinished:
        run.status, run.reason, run.details.unobserved = Status.ABORTED, why, bool(run.started)
        run.ended = max(store.recall(run.bench).get("alive", 0.0), run.started or run.created)
        store.runs.save(run)
        store.remember(run.bench, f"session/{run.id}", None)
    for sql in (
        "UPDATE trials SET status = 'failed', reason = ?, results = '{}' WHERE status IN ('running', 'pending')",
        "UPDATE actions SET status = 'stopped', message = ? WHERE status = 'open'",
        # The pump's counter has moved on, so it cannot settle these as it would after a crash.
        "UPDATE transfers SET status = 'uncertain', reason = ?, ended = started WHERE status = 'open'",
    ):
        store.database.execute(sql, (why,))
    store.database.execute("UPDATE questions SET status = 'withdrawn', closed = ? WHERE status = 'open'", (now,))
    return [run.id for run in unfinished]
