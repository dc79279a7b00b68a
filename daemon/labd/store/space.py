"""How large the record is, and how much room it has."""

import shutil
from pathlib import Path
from typing import NamedTuple

from labd.core.text import figure
from labd.store.file import NAME


class Space(NamedTuple):
    """In bytes."""

    used: int
    free: int


def space(folder: Path) -> Space:
    """Blocks if the disk hangs. Raises OSError."""
    return Space(sum(file.stat().st_size for file in folder.glob(f"{NAME}*")), shutil.disk_usage(folder).free)


def size(count: int) -> str:
    """Bytes, for a person."""
    return f"{figure(round(count / 1e9, 1))} GB" if count >= 1e9 else f"{figure(round(count / 1e6, 1))} MB"
