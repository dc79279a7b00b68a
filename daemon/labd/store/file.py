"""A store's file: opening it, with or without a key, and checking its version and integrity."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from labd.core.errors import StoreError
from labd.core.secrets import SHORTEST, secret

NAME = "labd.db"
KEY = "LABD_STORE_KEY"
_ROUNDS = 256_000  # as SQLCipher 4 derives its key, so that the same passphrase opens the file in its own shell
_OPTIONS = {"uri": True, "timeout": 10, "isolation_level": None, "check_same_thread": False}
_RESTORE = "It has not been changed. To replace a damaged store with a sound backup, run `labd restore FILE`"


class Unusable(StoreError):
    """A store that is refused as it stands. Trying again will not help."""

    code = "unusable_store"
    exit_code = 2


def store_key() -> str | None:
    key = secret(KEY)
    if key and len(key) < SHORTEST:
        raise Unusable(f"{KEY} is too short; give it at least {SHORTEST} characters")
    return key


@lru_cache(maxsize=4)
def _derived(key: str, salt: str) -> str:
    """Key derivation is slow by design, so it is cached; SQLCipher would repeat it for every connection."""
    return hashlib.pbkdf2_hmac("sha512", key.encode(errors="surrogateescape"), bytes.fromhex(salt), _ROUNDS, 32).hex()


class StoreFile:
    """Only SQLite ever opens it: closing any other descriptor of the file would drop this process's locks on it."""

    def __init__(self, path: Path, key: str | None) -> None:
        self.path, self.key = path, key
        self.library: Any = sqlite3
        if key:
            try:
                import sqlcipher3
            except ImportError:
                raise Unusable(f"{KEY} is set, and encryption needs an extra: pip install 'labd[encrypt]'") from None
            self.library = sqlcipher3

    @cached_property
    def raw_key(self) -> str:
        """The derived key and its salt, in SQLCipher's raw form. The salt is the file's, or new if it is empty."""
        with closing(self._open("ro")) as connection:
            connection.execute("PRAGMA key = 'only to read the salt'")
            salt = connection.execute("PRAGMA cipher_salt").fetchone()[0]
        return f"x'{_derived(self.key, salt)}{salt}'"

    def _open(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.absolute().as_uri()}?mode={mode}"
        connection: sqlite3.Connection = self.library.connect(uri, **_OPTIONS)
        if self.key:
            connection.execute("PRAGMA cipher_log_level = NONE")
        return connection

    def connect(self, mode: str = "rw", *, keyed: bool = True) -> sqlite3.Connection:
        raw_key = self.raw_key if self.key and keyed else None
        connection = self._open(mode)
        if raw_key:
            connection.execute(f'PRAGMA key = "{raw_key}"')
        return connection

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turns the library's errors into labd's."""
        try:
            yield
        except self.library.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise self._damaged(str(error)) from error
            raise StoreError(f"{self.path}: {error}") from error

    @contextmanager
    def reading(self, *, keyed: bool = True) -> Iterator[sqlite3.Connection]:
        """A connection that changes no file: "rw" would checkpoint an existing log, and "ro" would create one."""
        with self.errors(), closing(self.connect("ro" if self.log.exists() else "rw", keyed=keyed)) as connection:
            yield connection

    @property
    def log(self) -> Path:
        """The write-ahead log. It is there while a program has the store open, and after a crash."""
        return self.path.with_name(f"{self.path.name}-wal")

    @property
    def parts(self) -> list[Path]:
        return [part for end in ("", "-wal", "-shm", "-journal") if (part := Path(f"{self.path}{end}")).exists()]

    def version(self, newest: int) -> int:
        """The number of its last migration. Raises Unusable if that cannot be read or is past `newest`."""
        version = self._version(keyed=True)
        if version is None and self.key and self.opens(keyed=False):
            raise Unusable(f"{self.path} is not encrypted, but {KEY} is set; unset that, or run `labd encrypt`")
        if version is None and self.key:
            raise Unusable(f"{KEY} is not the key of {self.path}, or the file is damaged. It has not been changed")
        if version is None:
            raise Unusable(
                f"{self.path} is encrypted or damaged, or is not labd's. If encrypted, set {KEY}. {_RESTORE}"
            )
        if version < 1:
            raise self._damaged("it is empty, or is not labd's")
        if version > newest:
            raise Unusable(f"{self.path} was written by a newer release of labd and has not been changed; upgrade labd")
        return version

    def opens(self, *, keyed: bool) -> bool:
        return self._version(keyed=keyed) is not None

    def _version(self, *, keyed: bool) -> int | None:
        with self.reading(keyed=keyed) as connection:
            try:
                return int(connection.execute("PRAGMA user_version").fetchone()[0])
            except self.library.DatabaseError as error:
                if error.sqlite_errorname != "SQLITE_NOTADB":
                    raise
        return None

    def check(self, tables: Sequence[str] = ()) -> None:
        """Read every page of these tables, or of the whole file. Raises Unusable for damage."""
        with self.reading() as connection:
            there = {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}
            if "bench_state" not in there:
                raise self._damaged("it is not labd's")
            for what in [table for table in tables if table in there] or ["1"]:
                if (finding := connection.execute(f"PRAGMA quick_check({what})").fetchone()[0]) != "ok":
                    raise self._damaged(finding.splitlines()[-1])

    def _damaged(self, how: str) -> Unusable:
        return Unusable(f"{self.path} is damaged ({how}). {_RESTORE}")


@contextmanager
def drafted(path: Path, key: str | None) -> Iterator[StoreFile]:
    """An empty, private file beside `path`, for the block to fill and move into place. What is left is removed."""
    draft = StoreFile(path.with_name(f"{path.name}.part"), key)
    try:
        for part in draft.parts:
            part.unlink()
        draft.path.touch(0o600)
        with draft.errors():
            yield draft
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):  # Windows keeps a file that another program has open; the next draft removes it
            for part in draft.parts:
                part.unlink()
