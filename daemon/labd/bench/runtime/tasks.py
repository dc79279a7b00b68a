"""Background tasks, and blocks that another task can interrupt."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Background:
    """Tasks that nobody has to wait for. One that dies of an exception is reported, never lost."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._on_error = on_error

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        # A fresh context, or a task started by an emergency stop would stay urgent for ever.
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)

    async def cancel(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)


class Interruptible:
    """A block that another task can end with an error of its choosing, as a time-out ends one with TimeoutError."""

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task is not None
        self._task, self._cancelling = task, task.cancelling()
        self._error: Exception | None = None
        self._inside = True
        return self

    def interrupt(self, error: Exception) -> None:
        if self._inside and self._error is None:
            self._error = error
            self._task.cancel(str(error))

    def __exit__(self, *_: object) -> None:
        self._inside = False
        if self._error and self._task.uncancel() <= self._cancelling:
            raise self._error from None


def new_loop() -> asyncio.AbstractEventLoop:
    """For drivers. It is not Windows' default loop, with which the MQTT library cannot watch its socket."""
    return asyncio.SelectorEventLoop()


def run_drivers(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, for work that talks to instruments with no bench."""
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)
