"""Keeps Python's own pauses short: its garbage collector halts every thread."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A stop gives up the GIL at every system call, and may wait this long to get it back. Python's default is 5 ms.
SWITCH_INTERVAL = 0.0005  # s
OFTEN = (1000, 3, 3)  # the collector's thresholds, at which it finds little garbage and is soon done
SELDOM = 20_000  # at Python's 700, collecting takes a quarter of the time of the imports


def spare_the_libraries() -> None:
    """For a process that is labd's alone. A look through all that it has imported takes 0.1 s, and its exit a second.

    So whatever exists after an import is never looked at again. Imports come to an end, and so does what that may leak.
    """
    modules = 0

    def set_aside(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "stop" and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.set_threshold(SELDOM)
    gc.callbacks.append(set_aside)
    atexit.register(gc.freeze)


@contextmanager
def short_pauses() -> Iterator[None]:
    """For as long as a real bench may need a stop."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(SWITCH_INTERVAL)
    gc.set_threshold(*OFTEN)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
