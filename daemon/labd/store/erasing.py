"""Deleting one run so that nothing of it can be read back from the file. The caller has the state folder's lock."""

from collections.abc import Iterator

from labd.core.errors import InputError, StoreError
from labd.store.rows import Run
from labd.store.store import Store

HOUR = 3600.0  # for which a dose counts against its pump's `per_hour` limit
NOBODY = "deleted"


def erase(store: Store, run: Run, now: float) -> None:
    if not run.status.ended and not run.simulated:
        raise InputError(f"{run.id} has not ended; end it with `labd abort {run.id}` first")
    if store.transfers.uncertain(run) and not run.simulated:
        raise InputError(f"a dose of {run.id} is uncertain; look at the bench and settle it with `labd clear` first")
    database = store.database
    database.execute("PRAGMA secure_delete = ON")
    with database.transaction():
        for series, first, last in list(_own_readings(store, run)):
            database.execute("DELETE FROM readings WHERE series = ? AND at BETWEEN ? AND ?", (series, first, last))
            database.execute("DELETE FROM blocks WHERE series = ? AND last >= ? AND first <= ?", (series, first, last))
        _disown_transfers(store, run, now)
        for table in ("actions", "questions", "events"):
            database.execute(f"DELETE FROM {table} WHERE run = ?", (run.id,))
        alerts = "DELETE FROM events WHERE bench = ? AND kind = 'alerted' AND data GLOB ?"
        database.execute(alerts, (run.bench, f'*/{run.id}[/"]*'))
        store.remember(run.bench, f"session/{run.id}", None)
        database.execute("DELETE FROM runs WHERE id = ?", (run.id,))  # all other tables follow by their foreign keys
    try:
        _wipe(store)
    except StoreError as error:
        raise StoreError(f"{run.id} is deleted, but fragments of it may be left in the file: {error}") from None


def _wipe(store: Store) -> None:
    """Zeroing freed pages is not enough: rows that were once moved leave copies in the gaps of pages still in use."""
    store.database.execute("PRAGMA temp_store = FILE")  # SQLCipher's default would put the whole store into memory
    store.database.execute("VACUUM")
    if store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
        raise StoreError("another program is reading it")


def _disown_transfers(store: Store, run: Run, now: float) -> None:
    """Delete the run's transfers. One that still counts against a limit is anonymized instead."""
    store.database.execute(
        "UPDATE transfers SET id = hex(randomblob(8)), owner = ?1, action = ?1, dose = ?1, reason = '', rate = NULL"
        " WHERE bench = ?2 AND owner = ?3",
        (NOBODY, run.bench, run.id),
    )
    store.database.execute(
        "DELETE FROM transfers WHERE bench = ? AND owner = ? AND status IN ('done', 'settled') AND ended < ?",
        (run.bench, NOBODY, now - HOUR),
    )


def _own_readings(store: Store, run: Run) -> Iterator[tuple[int, int, int]]:
    """(series id, first ms, last ms) for each stretch of readings that no other run shares."""
    if not run.started:
        return
    start, end = _period(run)
    beside = [(_period(other), other.details.uses) for other in store.runs.begun(run.bench) if other.id != run.id]
    for series in store.readings.series(run.bench):
        name, first = series.channel.split(".")[0], start
        shared = (period for period, uses in beside if name in uses or name not in run.details.uses)
        for since, until in sorted(shared):
            if first < since and first <= end:
                yield series.id, first, min(since - 1, end)
            first = max(first, until + 1)
        if first <= end:
            yield series.id, first, end


def _period(run: Run) -> tuple[int, int]:
    return round((run.started or 0) * 1000), round(run.ended * 1000) if run.ended else 2**62
