"""Prints the public surface. At a release: `python -m tests.surface.listing > tests/surface/VERSION.txt`."""

import tempfile
from pathlib import Path

from tests.surface import declared, observed


def surface(folder):
    parts = (declared.commands, declared.file_keys, declared.python_names, declared.event_kinds, declared.gauges)
    return {item for part in parts for item in part()} | observed.in_use(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("\n".join(sorted(surface(Path(scratch)))))
