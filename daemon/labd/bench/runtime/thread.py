"""The bench's own thread and event loop, so that safety waits for no model, graph or web request."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any, Literal, TypeVar

from labd.bench.runtime.tasks import new_loop
from labd.bench.runtime.virtual import Pace, VirtualLoop
from labd.store.rows import Run

T = TypeVar("T")
# On whose behalf a call is made. With None it only ever waits for the bench itself.
Caller = Run | Literal["by hand"] | None


class BenchThread:
    """In virtual time the clock moves only during a call, so a run is the same however long its decider thinks."""

    def __init__(self, *, virtual: bool) -> None:
        self.pace: Callable[[Collection[Caller]], Pace] = lambda callers: Pace.FAST if callers else Pace.STILL
        self.loop = VirtualLoop(self._when_drained) if virtual else new_loop()
        self._virtual = virtual
        self._calls: dict[asyncio.Task[Any], Caller] = {}
        self._finished: list[Callable[[], object]] = []
        self._thread = threading.Thread(target=self.loop.run_forever, name="bench", daemon=True)
        self._thread.start()

    async def call(self, work: Callable[[], Awaitable[T]], caller: Caller = None) -> T:
        """Run `work()` on the bench's loop. Cancelling the caller cancels the work, and waits for it to end."""
        main = asyncio.get_running_loop()
        ended = asyncio.Event()
        tasks: list[asyncio.Task[T]] = []

        async def run() -> T:
            return await work()

        def begin() -> None:
            tasks.append(self.loop.create_task(run()))
            self._calls[tasks[0]] = caller
            tasks[0].add_done_callback(partial(self._end, partial(main.call_soon_threadsafe, ended.set)))

        def cancel() -> None:
            if tasks[0].cancel():
                self._calls[tasks[0]] = None  # all that is left is to unwind

        self.loop.call_soon_threadsafe(begin)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            self.loop.call_soon_threadsafe(cancel)
            await ended.wait()
            raise
        return tasks[0].result()

    async def do(self, work: Callable[[], T]) -> T:
        """`call`, for a plain function."""

        async def run() -> T:
            return work()

        return await self.call(run)

    def _end(self, tell_caller: Callable[[], object], task: asyncio.Task[Any]) -> None:
        del self._calls[task]
        if not task.cancelled():
            task.exception()  # marks it as seen: a caller that was cancelled never looks
        if self._virtual:
            self._finished.append(tell_caller)
        else:
            tell_caller()

    def _when_drained(self) -> Pace:
        pace = self.pace(self._calls.values())
        while self._finished:
            self._finished.pop(0)()
        return pace

    def close(self) -> None:
        async def stop() -> None:
            for task in asyncio.all_tasks() - {asyncio.current_task()}:  # such as a write to a disk that hangs
                task.cancel()
            await asyncio.sleep(0)
            self.loop.stop()

        asyncio.run_coroutine_threadsafe(stop(), self.loop)
        self._thread.join()
        self.loop.close()
