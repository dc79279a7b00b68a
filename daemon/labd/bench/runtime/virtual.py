"""An event loop whose clock is a counter, so that a night on the simulated bench takes seconds."""

import asyncio
import itertools
import selectors
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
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


class _Call:
    """What asyncio's `Handle` does, without the checks that a simulation would spend a sixth of its time on."""

    __slots__ = ("_cancelled", "args", "callback", "context")

    def __init__(self, callback: Any, args: tuple[Any, ...], context: Context | None) -> None:
        self.callback, self.args, self.context = callback, args, copy_context() if context is None else context
        self._cancelled = False

    def cancel(self) -> None:
        self._cancelled, self.callback, self.args = True, None, ()  # a timer may stay in the heap for days


class VirtualLoop(asyncio.SelectorEventLoop):
    """`pace` is asked whenever all of an instant's callbacks have run.

    It keeps the timers itself: of two that are due together the first to be set goes first, which asyncio's own heap
    does not promise.
    """

    # asyncio's own: the callbacks of the present instant, to which other threads add, and the means to wait for those
    _ready: deque[Any]
    _stopping: bool
    _selector: selectors.BaseSelector
    _process_events: Callable[[object], None]

    def __init__(self, pace: Callable[[], Pace] = lambda: Pace.FAST) -> None:
        self.pace = pace
        self.now = 0.0
        self._timers: list[tuple[float, int, _Call]] = []
        self._turns = itertools.count()
        super().__init__()

    def time(self) -> float:
        return self.now

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        self._ready.append(call := _Call(callback, args, context))
        return call

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        heappush(self._timers, (self.now + delay, next(self._turns), call := _Call(callback, args, context)))
        return call

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        heappush(self._timers, (when, next(self._turns), call := _Call(callback, args, context)))
        return call

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """Run inline, so that a disk write takes no virtual time."""
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def _run_once(self) -> None:
        """One turn of asyncio's `run_forever`."""
        ready, timers = self._ready, self._timers
        if not (ready or self._stopping):
            while timers and timers[0][2]._cancelled:
                heappop(timers)
            if not timers or timers[0][0] > self.now:
                self._advance(timers[0][0] if timers else None)
        now = self.now + RESOLUTION
        while timers and timers[0][0] < now:
            ready.append(heappop(timers)[2])
        for _ in range(len(ready)):
            if (call := ready.popleft())._cancelled:
                continue
            if type(call) is not _Call:  # from another thread
                call._run()
                continue
            try:
                call.context.run(call.callback, *call.args)
            except (Exception, asyncio.CancelledError) as error:
                self.call_exception_handler({"message": f"Exception in {call.callback!r}", "exception": error})

    def _advance(self, due: float | None) -> None:
        pace = self.pace()
        if pace is Pace.STILL or due is None:
            self._process_events(self._selector.select(None))
            return
        due = min(due, self.now + LONGEST_JUMP)
        if due > HORIZON:
            raise OverflowError("a simulation cannot last longer than 185 days")
        if pace is Pace.REAL:
            began = time.monotonic()
            self._process_events(self._selector.select(due - self.now))
            due = min(due, self.now + time.monotonic() - began)
        self.now = due
