"""Signals that ask labd to end. They only set a future, so that making the bench safe is never interrupted."""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from labd.service.windows import on_console_closing


@contextmanager
def ending_signals() -> Iterator["asyncio.Future[signal.Signals]"]:
    """A future for the first of SIGINT, SIGTERM and SIGHUP to arrive. Later ones change nothing.

    On Windows, closing the console counts as SIGTERM.
    """
    loop = asyncio.get_running_loop()
    first: asyncio.Future[signal.Signals] = loop.create_future()

    def arrived(number: signal.Signals) -> None:
        if not first.done():
            first.set_result(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, labd should outlive its terminal
        numbers.append(signal.SIGHUP)
    before = {number: signal.getsignal(number) for number in numbers}
    for number in numbers:
        if sys.platform == "win32":
            signal.signal(number, lambda number, _: loop.call_soon_threadsafe(arrived, signal.Signals(number)))
        else:
            loop.add_signal_handler(number, arrived, number)
    try:
        with on_console_closing(lambda: loop.call_soon_threadsafe(arrived, signal.SIGTERM)):
            yield first
    finally:
        for number, handler in before.items():
            if sys.platform != "win32":
                loop.remove_signal_handler(number)
            signal.signal(number, handler)
