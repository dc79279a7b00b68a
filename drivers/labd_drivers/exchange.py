"""One request's wait for its answer.

An instrument answers in order, but seldom says which request it is answering. So after a request has gone
unanswered, the next exchange with that instrument is *doubtful*: it keeps listening after the first answer that
fits, and believes only the last one.
"""

import asyncio
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from labd_drivers.errors import BadReply, DriverError, NoReply

MAX_BUFFER = 4096  # bytes; far more than any reply
MAX_TIMEOUTS = 4  # how long a doubtful exchange listens to an instrument that never falls silent

Cut = Callable[[bytes], int]
"""The length of the first whole frame in these bytes, with any rubbish before it; 0 if there is none yet."""


def ending(pattern: bytes) -> Cut:
    """Frames that end with this regular expression."""
    search = re.compile(pattern).search
    return lambda buffer: found.end() if (found := search(buffer)) else 0


@dataclass(frozen=True)
class Dialect:
    """How one instrument talks."""

    cut: Cut
    timeout: float = 1.0
    gap: float = 0.0  # s of silence that it needs after a reply
    peer: Hashable = None  # its address, where several share a line and replies carry it
    numbered: bool = False  # a reply names its request, so a late one cannot mislead


class GaveWay(NoReply):
    """The wait was cut short to let a stop through."""


class Exchange:
    """Runs on callbacks, so it sees its reply out even if the task that asked has been cancelled."""

    __slots__ = (
        "_accept",
        "_heard",
        "_on_end",
        "_outcome",
        "_timer",
        "answer",
        "dialect",
        "doubtful",
        "request",
        "sent",
    )

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        dialect: Dialect,
        request: bytes,
        accept: Callable[[bytes], Any],
        doubtful: bool,
        on_end: Callable[["Exchange", Exception | None], None],
    ) -> None:
        self.dialect = dialect
        self.request = request
        self.doubtful = doubtful
        self.sent = loop.time()
        self.answer: asyncio.Future[Any] = loop.create_future()
        self._accept = accept
        self._on_end = on_end
        self._heard = b""
        self._outcome: Any = None
        self._timer = loop.call_at(self.sent + dialect.timeout, self._expire)

    def hear(self, buffer: bytes, data: bytes) -> bytes:
        """Look for the answer in `buffer`, which ends with the new `data`. Returns what is left of it."""
        if len(self._heard) < MAX_BUFFER:
            self._heard += data
        while buffer and (length := self.dialect.cut(buffer)):
            frame, buffer = buffer[:length], buffer[length:]
            try:
                outcome = self._accept(frame)
            except Exception as error:
                outcome = error
            if outcome is None:
                continue
            if not self.doubtful:
                self.end(outcome)
                break
            self._keep_listening(outcome)
        return buffer

    def end(self, outcome: Any) -> None:
        self._timer.cancel()
        error = outcome if isinstance(outcome, Exception) else None
        if not self.answer.done():
            if error is None:
                self.answer.set_result(outcome)
            else:
                self.answer.set_exception(error)
        self._on_end(self, error)

    def _keep_listening(self, outcome: Any) -> None:
        loop, timeout = self.answer.get_loop(), self.dialect.timeout
        self._outcome = outcome
        self._timer.cancel()
        self._timer = loop.call_at(min(loop.time() + timeout, self.sent + MAX_TIMEOUTS * timeout), self._expire)

    def _expire(self) -> None:
        self.end(self._silence() if self._outcome is None else self._outcome)

    def _silence(self) -> DriverError:
        if not self._heard:
            return NoReply(f"no reply to {spell(self.request)} within {self.dialect.timeout:g} s")
        error = BadReply(f"{spell(self.request)} was answered with {spell(self._heard[:60])}")
        error.request, error.received = self.request, self._heard
        return error


def spell(data: bytes) -> str:
    """Bytes for people: quoted if they are text, in hexadecimal if not."""
    text = sum(32 <= byte < 127 or byte in b"\r\n" for byte in data)
    if 2 * text <= len(data):
        return data.hex(" ").upper()
    return '"' + data.decode("latin-1").encode("unicode_escape").decode() + '"'
