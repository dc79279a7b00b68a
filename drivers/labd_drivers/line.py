"""One port, shared by the instruments on it and by every task that talks to them.

The line owns the order of requests, the gaps between them, time-outs and reconnection. It keeps time only by its
event loop, so it runs unchanged in virtual time.
"""

import asyncio
import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Self, TypeVar

from labd_drivers.errors import DriverError, LinkError, NoReply, PortError
from labd_drivers.exchange import MAX_BUFFER, AnsweredTwice, Dialect, Exchange, LateReplies, Preempted, ending, spell
from labd_drivers.network import SCHEMES, SocketTransport
from labd_drivers.priority_lock import EARLY, PriorityLock
from labd_drivers.transport import SerialSettings, SerialTransport, Transport

__all__ = ["Dialect", "Guard", "Line", "SerialSettings", "Transport", "ending", "urgent"]

T = TypeVar("T")
Guard = Callable[[], None] | None

STOP, URGENT, ORDINARY = range(3)
STOP_WAIT = 0.08  # s that an urgent stop waits before it preempts the exchange ahead of it
MAX_FAILURES, MAX_ATTEMPTS = 2, 5
FIRST_BACK_OFF, LONGEST_BACK_OFF = 0.25, 5.0
DEAD_AFTER = 6  # unanswered requests in a row, after which a network connection is reopened
LONGEST_NOTICE = 32  # bytes in a message that `watch` can find

_urgent = ContextVar("urgent", default=False)


@contextlib.contextmanager
def urgent() -> Iterator[None]:
    """Put this task's requests ahead of all ordinary ones, and try a closed port at once despite back-off."""
    token = _urgent.set(True)
    try:
        yield
    finally:
        _urgent.reset(token)


class Line:
    """A port that opens on first use and reopens after a failure. `generation` counts how often it was opened."""

    def __init__(self, port: str, serial: SerialSettings | None = None, *, transport: Transport | None = None) -> None:
        self.port = port
        self.serial = serial or SerialSettings()
        self.generation = 0
        self.on_exchange: Callable[[float, DriverError | None], None] = lambda latency, error: None
        self.trace: Callable[[str, bytes], None] | None = None  # is told what is sent (">") and received ("<")
        self.sequence = itertools.count()  # for protocols that number their requests
        self._transport = transport or (
            SocketTransport(port) if port.startswith(SCHEMES) else SerialTransport(port, self.serial)
        )
        self._lock = PriorityLock()
        self._exchange: Exchange | None = None
        self._late_replies = LateReplies()
        self._buffer = b""
        self._watchers: list[tuple[re.Pattern[bytes], Callable[[re.Match[bytes]], None]]] = []
        self._watched = b""
        self._silences = 0
        self._is_open = False
        self._needs_closing = False
        self._opening: asyncio.Task[PortError | None] | None = None
        self._failure: PortError | None = None
        self._back_off = FIRST_BACK_OFF
        self._retry_at = 0.0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def ask(
        self,
        dialect: Dialect,
        request: bytes,
        accept: Callable[[bytes], T | None],
        *,
        repeatable: bool = True,
        guard: Guard = None,
        stopping: bool = False,
    ) -> T:
        """Send a request and wait for the frame that `accept` turns into something other than None.

        `accept` raises for a refusal. A `repeatable` request is sent a second time if it gets no answer. `guard` is
        called just before each sending. A `stopping` request, if urgent, cuts short a slow exchange ahead of it.
        """
        attempts = failures = 0
        while True:
            loop = asyncio.get_running_loop()
            if not (self._is_open and self._lock.take_if_free(loop.time())):
                await self._wait_for_turn(stopping)
            self._run_guard(guard)
            linger = self._late_replies.linger(dialect, loop.time(), partial_frame=self._discard_strays(dialect))
            self._exchange = exchange = Exchange(loop, dialect, request, accept, linger, self._end)
            try:
                self._write(request)
                answer: T = await exchange.answer
            except LinkError as error:
                attempts += 1
                failures += not isinstance(error, Preempted | AnsweredTwice)  # these are not the instrument's fault
                hopeless = isinstance(error, PortError) and not stopping
                if not repeatable or hopeless or failures == MAX_FAILURES or attempts == MAX_ATTEMPTS:
                    raise
            else:
                return answer
            finally:
                exchange.answer.cancel()  # nobody is waiting any more, even if it was the write that failed
            stopping = False  # or two stops could cut each other short for ever

    async def send(self, request: bytes, *, gap: float, guard: Guard = None, stopping: bool = False) -> None:
        """Send, once, a command that has no reply, and keep the line silent for `gap` seconds."""
        await self._wait_for_turn(stopping)
        self._run_guard(guard)
        try:
            self._write(request)
        finally:
            self.rest(gap + self.serial.time_for(len(request)))
            self._lock.release()

    def rest(self, seconds: float) -> None:
        """Send nothing for this long. Whatever arrives meanwhile is not taken as a reply."""
        self._lock.rest_until(asyncio.get_running_loop().time() + seconds)

    def watch(self, pattern: bytes, callback: Callable[[re.Match[bytes]], None]) -> None:
        """Call `callback` for each match in the received bytes, whether they were requested, late or unsolicited."""
        self._watchers.append((re.compile(pattern, re.DOTALL), callback))

    async def close(self) -> None:
        if self._opening:
            await asyncio.wait([self._opening])
        self._drop(PortError(f"{self.port} was closed"))
        await self._close_transport()

    # Taking turns

    async def _wait_for_turn(self, stopping: bool) -> None:
        rank = (STOP if stopping else URGENT) if _urgent.get() else ORDINARY
        loop = asyncio.get_running_loop()
        if not self._is_open:
            await self._open_now(rank)
        if not self._lock.take_if_free(loop.time()):
            if rank == STOP:
                loop.call_soon(self._preempt_for_stop)
            await self._lock.take(rank)
        if not self._is_open:  # lost during the wait
            try:
                await self._open_now(rank)
            except BaseException:
                self._lock.release()
                raise

    def _preempt_for_stop(self) -> None:
        if not self._lock.is_awaited(STOP):
            return
        loop, exchange = asyncio.get_running_loop(), self._exchange
        left = exchange.sent + STOP_WAIT - loop.time() if exchange else STOP_WAIT
        if exchange and left < EARLY:
            exchange.end(Preempted(f"the wait for a reply to {spell(exchange.request)} gave way to a stop"))
            left = STOP_WAIT
        loop.call_later(left, self._preempt_for_stop)

    def _run_guard(self, guard: Guard) -> None:
        if guard:
            try:
                guard()
            except BaseException:
                self._lock.release()
                raise

    # Bytes

    def _discard_strays(self, dialect: Dialect) -> bool:
        """Discard unsolicited bytes, and return whether they ended in the middle of a frame."""
        stray, self._buffer = self._buffer, b""
        while stray and (length := dialect.cut(stray)):
            stray = stray[length:]
        return bool(stray.strip())

    def _write(self, data: bytes) -> None:
        if self.trace:
            self.trace(">", data)
        self._transport.write(data)

    def _receive(self, data: bytes) -> None:
        if self.trace:
            self.trace("<", data)
        self._silences = 0
        if self._watchers:
            self._notify_watchers(data)
        buffer = self._buffer[-MAX_BUFFER:] + data
        self._buffer = self._exchange.hear(buffer, data) if self._exchange else buffer

    def _notify_watchers(self, data: bytes) -> None:
        seen, window = len(self._watched), self._watched + data
        self._watched = window[-LONGEST_NOTICE:]
        for pattern, callback in self._watchers:
            for match in pattern.finditer(window):
                if match.end() > seen:
                    callback(match)

    def _end(self, exchange: Exchange, error: Exception | None) -> None:
        dialect, now = exchange.dialect, exchange.answer.get_loop().time()
        self._exchange = None
        if isinstance(error, LinkError):
            self._late_replies.unanswered(dialect, now)
        elif exchange.linger:
            self._late_replies.answered(dialect)
        if dialect.gap:
            self._lock.rest_until(now + dialect.gap)
        self._lock.release()
        if isinstance(error, Preempted):
            return
        if isinstance(error, NoReply):
            self._note_silence()
        self.on_exchange(now - exchange.sent, error if isinstance(error, DriverError) else None)

    def _note_silence(self) -> None:
        # A serial server that lost power leaves a connection that looks open for many minutes.
        self._silences += 1
        if self._silences >= DEAD_AFTER and self.port.startswith((*SCHEMES, "rfc2217://")):
            self._drop(PortError(f"{self.port} has gone silent"))

    # Opening and closing

    async def _open_now(self, rank: int) -> None:
        loop = asyncio.get_running_loop()
        failure = self._failure
        if self._opening or not failure or rank != ORDINARY or loop.time() >= self._retry_at:
            self._opening = self._opening or loop.create_task(self._open())
            failure = await asyncio.shield(self._opening)
        if failure or not self._is_open:
            error = PortError(str(failure or f"{self.port} closed as soon as it was opened"))
            self.on_exchange(0.0, error)
            raise error from (failure.__cause__ if failure else None)

    async def _open(self) -> PortError | None:
        try:
            await self._close_transport()
            self._buffer, self._watched, self._silences = b"", b"", 0
            self._needs_closing = True
            lost: list[Exception] = []

            def on_lost(cause: Exception) -> None:
                lost.append(cause)
                self._drop(PortError(f"lost {self.port}: {cause}"))

            await self._transport.open(self._receive, on_lost)
        except PortError as error:
            self._failure = error
            self._retry_at = asyncio.get_running_loop().time() + self._back_off
            self._back_off = min(2 * self._back_off, LONGEST_BACK_OFF)
        else:
            self._failure, self._back_off = None, FIRST_BACK_OFF
            self._is_open = not lost
            self.generation += 1
        finally:
            self._opening = None
        return self._failure

    def _drop(self, error: PortError) -> None:
        self._is_open = False
        if self._exchange:
            self._exchange.end(error)

    async def _close_transport(self) -> None:
        if self._needs_closing:
            self._needs_closing = False
            await self._transport.close()
