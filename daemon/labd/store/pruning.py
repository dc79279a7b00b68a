"""Thinning and deleting old readings, in pieces small enough that the journal of a live bench hardly waits."""

from collections.abc import Iterator

from labd.store.readings import Series
from labd.store.store import Store

PIECE = 20_000  # readings in one transaction
BLOCKS = 300  # the same, in blocks
PAGES = 1000  # free pages returned to the disk in one piece
BREATH = 0.1  # s to leave between two pieces, in which a daemon's journal gets its turn
# These get a reading only when they change, so each one matters and there are few.
_COUNTED = (".volume", ".delivered")


def prune(store: Store, bench: str, *, thin_before: float | None, delete_before: float | None) -> Iterator[int]:
    """Works in pieces, and yields the number of readings that each removed. Times are UTC, in seconds.

    Whatever was read since an unfinished run began is left alone.
    """
    database = store.database
    begun = database.execute("SELECT min(started) FROM runs WHERE bench = ? AND ended IS NULL", (bench,))[0][0]
    thin, delete = (min(before or 0.0, begun or float("inf")) for before in (thin_before, delete_before))
    thinned = store.recall(bench).get("thinned", 0.0)
    database.execute(
        "UPDATE runs SET details = json_set(details, '$.pruned', ?2)"
        " WHERE bench = ?1 AND started < ?2 AND coalesce(json_extract(details, '$.pruned'), 0) < ?2",
        (bench, max(thin, delete)),
    )
    for series in store.readings.series(bench):
        yield from _delete(store, series, round(delete * 1000))
        if not series.channel.endswith(_COUNTED):
            yield from _thin(store, series, round(thinned * 1000), round(thin * 1000))
    if thin > thinned:
        store.remember(bench, "thinned", thin)
    while database.give_back_room(PAGES):
        yield 0
    database.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _delete(store: Store, series: Series, before: int) -> Iterator[int]:
    for table, time in (("blocks", "last"), ("readings", "at")):
        oldest = f"SELECT {time} FROM {table} WHERE series = ?1 AND {time} < ?2 ORDER BY {time} LIMIT {PIECE}"
        sql = f"DELETE FROM {table} WHERE series = ?1 AND {time} <= (SELECT max({time}) FROM ({oldest}))"
        while count := store.database.execute_many(sql, [(series.id, before)]):
            yield count if table == "readings" else 0


def _thin(store: Store, series: Series, done: int, before: int) -> Iterator[int]:
    """Of each block its lowest and highest reading stay, and its first and last bad one: no spike or gap is lost."""
    while blocks := store.database.execute(
        "SELECT series, first, last, low_at, high_at, first_bad, last_bad FROM blocks"
        f" WHERE series = ? AND last >= ? AND last < ? ORDER BY last LIMIT {BLOCKS}",
        (series.id, done, before),
    ):
        done = blocks[-1][2] + 1
        with store.database.transaction():
            count = store.database.execute_many(
                "DELETE FROM readings WHERE series = ? AND at BETWEEN ? AND ?"
                " AND at IS NOT ? AND at IS NOT ? AND at IS NOT ? AND at IS NOT ?",
                blocks,
            )
        yield count
