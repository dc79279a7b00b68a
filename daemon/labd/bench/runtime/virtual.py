"""An event loop whose clock is a counter, so that a night on the simulated bench takes seconds."""

import asyncio
import itertools
import selectors
import time
from collections import deque
from collections.abc import Callable
from enum import Enum
from heapq import heappop, heappush
from typing import Any

# Near 1.7e7 s a float can no longer hold the loop's 1 ns resolution, and timers would never come due.
HORIZON = 1.6e7
RESOLUTION = 1e-9  # s
LONGEST_JUMP = 86400.0  # s, since a selector cannot wait for ever


class Pace(Enum):
    FAST = "fast"  # jump to the next timer
    REAL = "real"  # one second a second
    STILL = "still"  # wait for another thread


class VirtualLoop(asyncio.SelectorEventLoop):
    """`pace` is asked whenever all of an instant's callbacks have run.

    It keeps the timers itself: of two that are due together the first to be set goes first, which asyncio's own heap
    does not promise.
    """

    _ready: deque[asyncio.Handle]  # asyncio's callbacks for the present instant

    def __init__(self, pace: Callable[[], Pace] = lambda: Pace.FAST) -> None:
        self.pace = pace
        self.now = 0.0
        self._timers: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._turns = itertools.count()
        super().__init__(_Selector(self))

    def time(self) -> float:
        return self.now

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heappush(self._timers, (when, next(self._turns), timer))
        return timer

    def next_due(self) -> float | None:
        timers = self._timers
        while timers and timers[0][2].cancelled():
            heappop(timers)
        return timers[0][0] if timers else None

    def ring(self) -> None:
        """Hand the timers that are due to asyncio."""
        timers, now = self._timers, self.now + RESOLUTION
        while timers and timers[0][0] < now:
            self._ready.append(heappop(timers)[2])

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """Run inline, so that a disk write takes no virtual time."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


class _Selector(selectors.DefaultSelector):
    def __init__(self, loop: VirtualLoop) -> None:
        super().__init__()
        self.loop = loop

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        events = [] if timeout == 0 else self._wait(self.loop.next_due())
        self.loop.ring()
        return events

    def _wait(self, due: float | None) -> list[tuple[selectors.SelectorKey, int]]:
        loop = self.loop
        if due is not None and due <= loop.now:
            return []
        pace = loop.pace()
        if pace is Pace.STILL or due is None:
            return super().select(None)
        due = min(due, loop.now + LONGEST_JUMP)
        if due > HORIZON:
            raise OverflowError("a simulation cannot last longer than 185 days")
        if pace is Pace.FAST:
            loop.now = due
            return []
        began = time.monotonic()
        events = super().select(due - loop.now)
        loop.now = min(due, loop.now + time.monotonic() - began)
        return events
