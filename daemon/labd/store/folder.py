"""The state folder and its lock. Light enough for `labd stop` to import."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from labd.core.errors import InputError

STATE = platformdirs.user_state_path("labd", appauthor=False)  # unless the user names another
LAB_COPY = "last-lab.json"  # the lab file that a real bench was last driven by


class FolderInUse(InputError):
    code = "in_use"


@contextmanager
def locked(folder: Path, patience: float = 1.0) -> Iterator[None]:
    """Only one process at a time drives a bench. The system lets go of the lock when that process dies."""
    lock = filelock.FileLock(folder / "lock", mode=0o600, thread_local=False)
    try:
        lock.acquire(timeout=patience)  # a command that looks for the daemon takes the lock for an instant
    except filelock.Timeout:
        raise FolderInUse(
            f"another labd is using {folder}; give it the work with `labd submit`, or use another --state folder"
        ) from None
    except OSError as error:
        raise InputError(f"cannot lock {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()
