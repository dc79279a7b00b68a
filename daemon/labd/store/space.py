"""How large the record is, and how much room it has."""

import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Space:
    """In bytes."""

    used: int
    free: int


def space(folder: Path) -> Space:
    """It blocks for as long as the disk does, and raises OSError."""
    return Space(sum(file.stat().st_size for file in folder.glob("*.db*")), shutil.disk_usage(folder).free)
