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
    """For a process that is labd's alone. At its exit, a look through all that it has imported would take a second."""
    gc.set_threshold(SELDOM)
    atexit.register(gc.freeze)


@contextmanager
def short_pauses() -> Iterator[None]:
    """For as long as a real bench may need a stop.

    A look through the libraries takes 0.1 s, so whatever exists after an import is never looked at again. Imports come
    to an end, and so does what that may leak. Ctrl-C needs a handler first: raised in the collector, it would be lost.
    """
    interval, thresholds, modules = sys.getswitchinterval(), gc.get_threshold(), 0

    def set_aside(phase: str, _: object) -> None:
        nonlocal modules
        if phase == "stop" and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    sys.setswitchinterval(SWITCH_INTERVAL)
    gc.set_threshold(*OFTEN)
    gc.callbacks.append(set_aside)
    try:
        yield
    finally:
        gc.callbacks.remove(set_aside)
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
