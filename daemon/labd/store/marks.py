"""Says "do not continue" to the next labd when the store cannot. Light enough for `labd stop` to import.

A mark is a small file in the state folder. Spare files are made ahead, so that a mark needs no room on the disk: its
text is written over a spare's, and the spare is renamed. Where not even that can be written, the name alone counts.
"""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

STOPPED = "stopped"  # the bench is tripped
RESTORED = "restored"  # it is tripped, since its record was lost or replaced
TRIPS = (STOPPED, RESTORED)  # the text of these is a trip's cause, a space and its reason
ABORTED = "aborted-"  # in front of a run's id
SIMULATED = "simulated:"  # in front of the name of a bench that is not real
SPARES, SPARE_SIZE = 8, 1024  # files, and bytes in each


class Mark(NamedTuple):
    text: str  # blank if it could not be written
    at: float


class Marks:
    """A simulated bench has marks of its own, so that it never takes up the real one's. Any call may hang."""

    def __init__(self, folder: Path, bench: str = "") -> None:
        self._folder = folder
        self._prefix = re.sub(r"\W", "-", f"{bench[:60]}-") if bench.startswith(SIMULATED) else ""

    def reserve(self) -> None:
        with suppress(OSError):
            (self._folder / "spare").mkdir(mode=0o700, exist_ok=True)
            for spare in (self._folder / "spare" / str(number) for number in range(SPARES)):
                if not spare.exists():
                    spare.touch(0o600)
                    spare.write_bytes(b" " * SPARE_SIZE)

    def put(self, name: str, text: str = "", *, replace: bool = False) -> bool:
        """Returns whether the mark is there. One that is there already keeps its text, unless `replace`."""
        path = self._folder / f"{self._prefix}{name}"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path.exists():
                if not replace:
                    return True
            elif spare := next((self._folder / "spare").glob("*"), None):
                spare.rename(path)
            else:
                path.touch(0o600)
        except OSError:
            return False
        with suppress(OSError), path.open("r+b", buffering=0) as file:
            file.write(text.encode(errors="replace")[:SPARE_SIZE].ljust(SPARE_SIZE if text else 0))
            os.utime(path)
            os.fsync(file.fileno())
        with suppress(OSError):
            sync_folder(self._folder)
        return True

    def read(self) -> dict[str, Mark]:
        paths = [path for name in (*TRIPS, f"{ABORTED}*") for path in self._folder.glob(f"{self._prefix}{name}")]
        return {path.name.removeprefix(self._prefix): _read(path) for path in paths}

    def drop(self, name: str) -> None:
        """The store has it now."""
        with suppress(OSError):
            (self._folder / f"{self._prefix}{name}").unlink()
        self.reserve()


def mark_restored(folder: Path, benches: Iterable[str], reason: str) -> bool:
    """Trip these benches, and the real one whatever its name. Returns whether every mark is there."""
    marked = [Marks(folder, bench).put(RESTORED, f"restored {reason}", replace=True) for bench in ("", *benches)]
    return all(marked)


def _read(path: Path) -> Mark:
    try:
        return Mark(path.read_text("utf-8", "replace").strip() if path.is_file() else "", path.stat().st_mtime)
    except OSError:
        return Mark("", 0.0)


def sync_folder(folder: Path) -> None:
    """Put a file's new name on the disk. Windows has no such call, and needs none."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
