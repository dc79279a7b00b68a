"""Putting a backup in place of the store.

The bench went on after the backup was made, so its levels are out of date and its journal lacks doses that were given.
So that nothing restarts from it, its runs are ended and the bench is tripped before it becomes the store.
"""

import asyncio
import os
import shutil
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from labd.bench.recorder import Recorder
from labd.bench.trips import REFILL, Finding, Trips
from labd.core.errors import InputError, StoreError
from labd.service.control.contact import last_lab_copy
from labd.store.copying import copy, empty_the_log, put_in_place, require_closed, sound
from labd.store.file import NAME, StoreFile, drafted, store_key
from labd.store.folder import locked
from labd.store.marks import mark_restored
from labd.store.restoring import end_all_runs, number_runs_after
from labd.store.store import Store, make_private

REPLACED = "replaced-"  # prefix of the folder to which the old store is moved
REASON = "the record was restored from a backup, so levels and doses may be out of date"
INTERRUPTED = "`labd restore` was interrupted, so the record may be incomplete; run it again"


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
        with Store(folder, name=draft.path.name) as store:
            ended, runs = end_all_runs(store, now), len(store.runs.all())
            number_runs_after(store, (source, current))
            for bench in store.benches():
                last = max((run.ended or 0.0 for run in store.runs.begun(bench)), default=0.0)
                asyncio.run(_trip(store, bench, actor, max(now, last + 1)))  # a simulated run can end in the future
        require_closed(draft)
        empty_the_log(current)
        driven = last_lab_copy(folder)
        simulated = [name] if driven and (name := driven.simulated_bench) else []
        # Killed from here on, it leaves a store, old or new, and the mark keeps either from being trusted.
        if not mark_restored(folder, simulated, INTERRUPTED):
            raise StoreError(f"cannot write in {folder}, so nothing was restored")
        replaced = _copy_aside(current, now)
        for part in current.parts:
            if part != current.path:  # a damaged store's log would be taken for the new one's
                part.unlink()
        put_in_place(draft, current.path)
        mark_restored(folder, simulated, REASON)  # for a bench that is newer than the backup
    return Restored(runs, ended, replaced)


async def _trip(store: Store, bench: str, actor: str, now: float) -> None:
    trips = Trips(recorder := Recorder(store, bench, now, 0))
    earlier = [trips.current.reason, *trips.current.later.values()] if trips.current else []
    reason = "; ".join([*earlier, REASON])
    trips.report(trips.record(Finding("restored", reason, REFILL)), [], actor, [])
    recorder.write_here()


def _copy_aside(file: StoreFile, now: float) -> Path | None:
    if not file.parts:
        return None
    prefix = f"{REPLACED}{datetime.fromtimestamp(now, UTC):%Y-%m-%d}-"
    aside = Path(tempfile.mkdtemp(prefix=prefix, dir=file.path.parent))
    for part in file.parts:
        try:
            os.link(part, aside / part.name)  # which takes no room
        except OSError:
            shutil.copy2(part, aside)
    return aside
