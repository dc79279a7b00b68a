"""Writes output files atomically, and never overwrites a user's file without --force."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labd.core.errors import InputError

_HEAD = 1024  # bytes at the start of a file that are searched for labd's mark


def refuse_to_replace(*paths: Path) -> None:
    if there := [str(path) for path in paths if os.path.lexists(path)]:
        more = f" (and {len(there) - 1} more of the files)" if there[1:] else ""
        raise InputError(f"{there[0]} exists already{more}; choose another --out, or replace it with --force")


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder inside `folder`, from which finished files can be moved into place in one step."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".labd-", dir=folder) as stage:
            yield Path(stage)
    except OSError as error:
        why = "it is a file, and not a folder" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(f"cannot write in {folder}: {why}") from None


def write(path: Path, content: bytes, *, force: bool = False, mark: str = "") -> None:
    """Write a file. An existing one is replaced only with `force`, or if it is identical or has `mark` at its start."""
    with staging(path.parent) as stage:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file; give a file's name with --out")
        if not (force or (path.exists() and _is_ours(path, content, mark))):
            refuse_to_replace(path)
        (stage / path.name).write_bytes(content)
        (stage / path.name).replace(path)


def _is_ours(path: Path, content: bytes, mark: str) -> bool:
    with path.open("rb") as file:
        return mark.encode() in file.read(_HEAD) if mark else file.read(len(content) + 1) == content
