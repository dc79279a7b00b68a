"""Python's own pauses, kept short for as long as a real bench may need a stop."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A stop gives up the GIL at every system call, and may wait this long to get it back. Python's default is 5 ms.
SWITCH_INTERVAL = 0.0005  # s
YOUNG = 1000  # new objects between two collections, which then take under a millisecond


@contextmanager
def short_pauses() -> Iterator[None]:
    """A full collection halts every thread, for over 0.1 s once the libraries are loaded.

    What they bring lives for ever, so whatever exists after an import is set aside. Imports end, and so does that.
    """
    interval, threshold, modules = sys.getswitchinterval(), gc.get_threshold(), 0

    def set_aside(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "stop" and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    sys.setswitchinterval(SWITCH_INTERVAL)
    gc.set_threshold(YOUNG)
    gc.callbacks.append(set_aside)
    try:
        gc.collect(0)
        yield
    finally:
        gc.callbacks.remove(set_aside)
        gc.unfreeze()
        gc.set_threshold(*threshold)
        sys.setswitchinterval(interval)
