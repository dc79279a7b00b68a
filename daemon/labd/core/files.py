"""The error for a file that cannot be opened."""

import difflib
import os
from pathlib import Path

from labd.core.errors import InputError


def unreadable(path: Path, error: OSError) -> InputError:
    """The message suggests YAML files that may have been meant."""
    if isinstance(error, FileNotFoundError):
        close = difflib.get_close_matches(path.name, [each.name for each in path.parent.glob("*.y*ml")], n=1)
        return InputError(f"{path}: no such file" + (f"; did you mean {path.with_name(close[0])}?" if close else ""))
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir() would raise the error again
        inside = ", ".join(map(str, sorted(path.glob("*.y*ml"))[:5]))
        return InputError(f"{path} is a folder; name a file" + (f", such as {inside}" if inside else ""))
    return InputError(f"{path}: {error.strerror}")
