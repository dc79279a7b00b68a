"""The SQLite file: one connection for each thread, transactions, and numbered migrations."""

import sqlite3
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from labd.core.errors import StoreError
from labd.store.file import StoreFile, drafted, store_key

# Opening a store checks its integrity: all of it up to this size, and above that only the tables that safety needs.
CHECKED_WHOLE = 32 * 2**20  # bytes
VITAL = ("bench_state", "transfers", "runs", "trials", "questions", "series", "checkpoints")
MAX_LOG_SIZE = 16 * 2**20  # bytes that the write-ahead log shrinks back to


def migrations() -> dict[int, str]:
    folder = resources.files("labd.store") / "migrations"
    scripts = (file for file in folder.iterdir() if file.name.endswith(".sql"))
    return dict(sorted((int(file.name[:4]), file.read_text("utf-8")) for file in scripts))


class _OwnedConnection:
    """Closes its connection when nobody holds it any more. Closing one that another thread is using would crash."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def __del__(self) -> None:
        self.connection.close()


class Database:
    """With `durable`, a commit is on the disk when it returns. A simulated world needs no such care."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path, self.file = path, StoreFile(path, store_key())
        self._durable = durable
        self._local: threading.local | None = threading.local()
        if not path.exists():
            self._create()
        version = self.file.version(max(migrations()))
        self.file.check(VITAL if path.stat().st_size > CHECKED_WHOLE else ())
        with self.file.errors(), closing(self.connect()) as connection:
            _migrate(connection, version)

    def _create(self) -> None:
        """Create the store atomically, so that an empty file always means damage and never a first start."""
        with drafted(self.path, self.file.key) as draft:
            with closing(draft.connect()) as connection:
                connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
                connection.execute(f"PRAGMA fullfsync = {self._durable}")
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # lets `labd prune` give room back
                _migrate(connection, 0)
            for stray in self.file.parts:  # the log of a store that was removed would be taken for this one's
                stray.unlink()
            draft.path.replace(self.path)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """This thread's connection, so that a long read never delays the journal. It closes with the thread."""
        if (local := self._local) is None:
            raise StoreError(f"{self.path} has been closed")
        with self.file.errors():
            if not hasattr(local, "owned"):
                local.owned = _OwnedConnection(self.connect())
            owned = local.owned
            del local  # so that `close` frees the other threads' connections while this block runs
            yield owned.connection

    def connect(self) -> sqlite3.Connection:
        """A new connection, which the caller has to close. Use it under `file.errors()`."""
        connection = self.file.connect()
        connection.executescript(
            f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}; PRAGMA foreign_keys = ON;"
            f"PRAGMA journal_size_limit = {MAX_LOG_SIZE};"
            f"PRAGMA fullfsync = {self._durable};"  # on macOS a plain fsync leaves the data in the drive's cache
        )
        return connection

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(sql, values).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        """Returns how many rows were changed."""
        with self._connection() as connection:
            return connection.executemany(sql, rows).rowcount

    def stream(self, sql: str, values: Sequence[Any] = ()) -> Generator[Any, None, None]:
        """Rows one at a time, in constant memory."""
        with self._connection() as connection:
            yield from connection.execute(sql, values)

    @contextmanager
    def transaction(self) -> Iterator[bool]:
        """Transactions can nest. Yields True in the outermost one."""
        with self._connection() as connection:
            if connection.in_transaction:
                yield False
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield True

    def give_back_room(self, pages: int) -> bool:
        """Return up to so many free pages to the disk. Returns whether there may be more."""
        with self._connection() as connection:
            before = connection.execute("PRAGMA freelist_count").fetchone()
            connection.executescript(f"PRAGMA incremental_vacuum({pages})")
            return bool(before > connection.execute("PRAGMA freelist_count").fetchone() > (0,))

    def close(self) -> None:
        self._local = None


def _migrate(connection: sqlite3.Connection, version: int) -> None:
    if due := [script for number, script in migrations().items() if number > version]:
        connection.executescript(f"BEGIN IMMEDIATE; {''.join(due)} PRAGMA user_version = {max(migrations())}; COMMIT;")
    connection.execute("PRAGMA journal_mode = WAL")
