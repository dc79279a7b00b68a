"""Whole copies of a store: a backup, and an encrypted one in place of a plain one. Each is checked before it counts."""

import os
from contextlib import closing, suppress
from pathlib import Path

from labd.core.errors import InputError, StoreError
from labd.store.database import migrations
from labd.store.file import KEY, NAME, StoreFile, drafted, store_key
from labd.store.marks import sync_folder


def sound(path: Path, key: str | None) -> StoreFile:
    """The store at `path`, fully checked. Raises Unusable unless this release can read all of it."""
    file = StoreFile(path, key)
    file.version(max(migrations()))
    file.check()
    return file


def copy(source: StoreFile, draft: StoreFile) -> None:
    """Copy a snapshot of the source, under the same key. A daemon can go on writing to it meanwhile."""
    with source.reading() as connection, draft.errors():
        connection.execute("VACUUM INTO ?", (str(draft.path.absolute()),))
    sound(draft.path, draft.key)


def require_closed(file: StoreFile) -> None:
    """Until its last connection closes, the newest changes are in the log, and not in the file."""
    if file.log.exists():
        raise InputError(f"another program has {file.path} open; close it, and try again")


def empty_the_log(file: StoreFile) -> None:
    """After a crash, part of the record is in the log. A damaged store is left as it is, for whoever may salvage it."""
    with suppress(StoreError):
        with sound(file.path, file.key).errors(), closing(file.connect()) as connection:
            connection.execute("PRAGMA wal_checkpoint")
        require_closed(file)


def put_in_place(draft: StoreFile, path: Path) -> None:
    """Move the draft to `path`, and flush it to the disk. Nothing may have the draft open."""
    with draft.path.open("r+b") as file:
        os.fsync(file.fileno())
    draft.path.replace(path)
    sync_folder(path.parent)


def back_up(folder: Path, to: Path) -> None:
    if os.path.lexists(to):
        raise InputError(f"{to} is there already, and a backup replaces nothing; choose another name")
    source = sound(folder / NAME, store_key())
    with drafted(to, source.key) as draft:
        copy(source, draft)
        put_in_place(draft, to)


def encrypt(folder: Path) -> None:
    """Replace the plain store with an encrypted copy. The caller holds the state folder's lock."""
    if not (key := store_key()):
        raise InputError(f"set {KEY} to a long passphrase first, and keep a copy of it: without it the record is lost")
    keyed = StoreFile(folder / NAME, key)
    if keyed.opens(keyed=True):
        raise InputError(f"{keyed.path} is encrypted with this key already")
    if not keyed.opens(keyed=False):
        raise InputError(f"{keyed.path} is encrypted with another key, or is damaged. It has not been changed")
    plain = sound(keyed.path, None)
    with drafted(plain.path, key) as draft:
        with closing(keyed.connect(keyed=False)) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            connection.execute("ATTACH ? AS sealed KEY ?", (str(draft.path.absolute()), draft.raw_key))
            connection.execute("PRAGMA sealed.auto_vacuum = INCREMENTAL")
            connection.execute("SELECT sqlcipher_export('sealed')")
            connection.execute(f"PRAGMA sealed.user_version = {version}")
        sound(draft.path, key)
        require_closed(plain)
        put_in_place(draft, plain.path)
