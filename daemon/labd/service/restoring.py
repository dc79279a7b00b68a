"""Putting a backup in place of the store.

The bench went on after the backup was made, so its levels are out of date and its journal lacks doses that were given.
Nothing in it may set the bench going: the runs are ended and the bench is tripped before it becomes the store.
"""

import shutil
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from labd.bench.bench import Trip
from labd.core.errors import InputError, StoreError
from labd.core.status import Status
from labd.store.copying import copy, put_in_place, sound
from labd.store.file import NAME, StoreFile, drafted, store_key
from labd.store.folder import locked
from labd.store.pruning import benches
from labd.store.rows import Event
from labd.store.store import Store, make_private

REPLACED = "replaced-"  # begins the name of the folder that keeps the store that was there
REASON = "the record was restored from a backup, so levels and doses may be out of date"
REMEDY = "Look at the bench, run `labd clear`, and give each container's level with `labd refill`."


@dataclass(frozen=True)
class Restored:
    runs: int
    ended: list[str]  # the runs that were unfinished
    replaced: Path | None


def restore(backup: Path, folder: Path, actor: str, now: float) -> Restored:
    if not backup.is_file():
        raise InputError(f"{backup}: no such file")
    current = StoreFile(folder / NAME, store_key())
    if backup.resolve() == current.path.resolve():
        raise InputError(f"{backup} is the store itself; name a file that `labd backup` wrote")
    source = sound(backup, current.key)
    with locked(make_private(folder)), drafted(current.path, current.key) as draft:
        copy(source, draft)
        last = max(_last(source), _last(current))
        with Store(folder, name=draft.path.name) as store, store.database.transaction():
            ended, runs = _disarm(store, actor, now), store.runs.count()
            # Sample ids are made from run numbers: a late result of a lost run must not find a new one.
            store.database.execute("DELETE FROM sqlite_sequence WHERE name = 'runs'")
            store.database.execute("INSERT INTO sqlite_sequence VALUES ('runs', ?)", (last,))
        replaced = _set_aside(current, now)
        put_in_place(draft, current.path)
    return Restored(runs, ended, replaced)


def _last(file: StoreFile) -> int:
    """The last run number that a store gave out, as far as it can still be read."""
    with suppress(StoreError), file.reading() as connection:
        return int(connection.execute("SELECT total(seq) FROM sqlite_sequence WHERE name = 'runs'").fetchone()[0])
    return 0


def _disarm(store: Store, actor: str, now: float) -> list[str]:
    unfinished, why = store.runs.all("ended IS NULL"), "not continued: the record was restored from a backup"
    for run in unfinished:
        run.status, run.reason = Status.ABORTED, why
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
    for bench in benches(store):
        earlier = store.recall(bench).get("trip")
        trip = Trip("restored", f"{earlier['reason']}; {REASON}" if earlier else REASON, REMEDY, now)
        store.remember(bench, "trip", asdict(trip))
        data = {"cause": trip.cause, "remedy": trip.remedy, "unconfirmed": []}
        store.events.save(Event(bench, None, now, "trip", trip.reason, actor, data))
    return [run.id for run in unfinished]


def _set_aside(file: StoreFile, now: float) -> Path | None:
    if not file.parts:
        return None
    prefix = f"{REPLACED}{datetime.fromtimestamp(now, UTC):%Y-%m-%d}-"
    aside = Path(tempfile.mkdtemp(prefix=prefix, dir=file.path.parent))
    for part in file.parts:
        shutil.move(part, aside)
    return aside
