"""What Windows needs to be told: not to sleep, and to let labd make the bench safe before it is ended."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTINUOUS, _SYSTEM_REQUIRED = 0x80000000, 0x1
_CLOSE, _SHUTDOWN = 2, 6  # console events


@contextmanager
def awake() -> Iterator[None]:
    """Keep an idle PC from going to sleep. A person can still send it to sleep, as by closing its lid."""
    if sys.platform != "win32":
        yield
        return
    set_state = ctypes.windll.kernel32.SetThreadExecutionState
    set_state(ctypes.c_uint32(_CONTINUOUS | _SYSTEM_REQUIRED))
    try:
        yield
    finally:
        set_state(ctypes.c_uint32(_CONTINUOUS))


@contextmanager
def on_console_closing(begin_ending: Callable[[], object]) -> Iterator[None]:
    """Windows ends the process when the handler returns, or after about 5 s. So that waits for this block's end."""
    if sys.platform != "win32":
        yield
        return
    ended = threading.Event()

    @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint32)
    def handler(event: int) -> bool:
        if event not in (_CLOSE, _SHUTDOWN):
            return False
        begin_ending()
        return ended.wait()

    ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    _HANDLERS.append(handler)  # Windows may still be inside it after the block
    try:
        yield
    finally:
        ended.set()
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)


_HANDLERS: list[object] = []
