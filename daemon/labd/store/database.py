"""The SQLite file: one connection for each thread, transactions, and numbered migrations."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from labd.core.errors import StoreError


def migrations() -> dict[int, str]:
    folder = resources.files("labd.store") / "migrations"
    return dict(
        sorted((int(file.name[:4]), file.read_text("utf-8")) for file in folder.iterdir() if file.name.endswith(".sql"))
    )


class Database:
    """With `durable`, a commit is on the disk when it returns. A simulated world dies with its process, and needs no such care."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path = path
        self._durable = durable
        self._local = threading.local()
        self._all: list[sqlite3.Connection] = []
        try:
            with self._errors():
                self._migrate()
        except StoreError:
            self.close()
            raise

    @property
    def connection(self) -> sqlite3.Connection:
        """This thread's own, so that a long read never holds up the journal."""
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self.path, timeout=10, isolation_level=None, check_same_thread=False)
            self._all.append(connection)
            connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}")
            connection.execute("PRAGMA foreign_keys = ON")
            self._local.connection = connection
        return self._local.connection  # type: ignore[no-any-return]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from error

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._errors():
            return self.connection.execute(sql, values).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._errors():
            self.connection.executemany(sql, rows)

    def stream(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        """Rows one at a time, in flat memory."""
        with self._errors():
            yield from self.connection.execute(sql, values)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._errors():
            if self.connection.in_transaction:
                yield
                return
            with self.connection:
                self.connection.execute("BEGIN IMMEDIATE")
                yield

    def _migrate(self) -> None:
        scripts = migrations()
        version = self.connection.execute("PRAGMA user_version").fetchone()[0]
        if version > max(scripts):
            raise StoreError(
                f"{self.path} was written by a newer release of labd; upgrade labd, or use another --state folder"
            )
        self.connection.execute("PRAGMA journal_mode = WAL")
        if due := [script for number, script in scripts.items() if number > version]:
            self.connection.executescript(
                f"BEGIN IMMEDIATE; {''.join(due)} PRAGMA user_version = {max(scripts)}; COMMIT;"
            )

    def close(self) -> None:
        while self._all:
            self._all.pop().close()
