"""An event loop whose clock is a counter, so that a night on the simulated bench takes seconds."""

import asyncio
import itertools
import selectors
import time
from collections.abc import Callable
from enum import Enum
from typing import Any

# Near 1.7e7 s a float can no longer hold the loop's 1 ns resolution, and timers would never come due.
HORIZON = 1.6e7


class Pace(Enum):
    FAST = "fast"  # jump to the next timer
    REAL = "real"  # one second a second
    STILL = "still"  # wait for another thread


class _Due(float):
    """A timer's time. Of two that are equal the first to be set goes first, which asyncio's heap does not promise."""

    __slots__ = ("turn",)
    turn: int

    def __lt__(self, other: Any) -> bool:
        return self.turn < other.turn if self == other and isinstance(other, _Due) else float.__lt__(self, other)


class VirtualLoop(asyncio.SelectorEventLoop):
    """`pace` is asked whenever all of an instant's callbacks have run."""

    def __init__(self, pace: Callable[[], Pace] = lambda: Pace.FAST) -> None:
        self.pace = pace
        self.now = 0.0
        self._turns = itertools.count()
        super().__init__(_Selector(self))

    def time(self) -> float:
        return self.now

    def call_at(self, when: float, *arguments: Any, **options: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        due = _Due(when)
        due.turn = next(self._turns)
        return super().call_at(due, *arguments, **options)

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
        if timeout == 0:
            return []
        pace = self.loop.pace()
        if pace is Pace.STILL or timeout is None:
            return super().select(None)
        if self.loop.now + timeout > HORIZON:
            raise OverflowError("a simulation cannot last longer than 185 days")
        if pace is Pace.FAST:
            self.loop.now += timeout
            return []
        began = time.monotonic()
        events = super().select(timeout)
        self.loop.now += min(timeout, time.monotonic() - began)
        return events
