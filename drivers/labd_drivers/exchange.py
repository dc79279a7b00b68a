"""One request and the wait for its reply.

A reply seldom says which request it belongs to. So after a request has gone unanswered, exchanges with that instrument
*linger*: they keep listening after the first reply that fits, and if a second one comes they reject both.
"""

import asyncio
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from labd_drivers.errors import BadReply, DriverError, NoReply

MAX_BUFFER = 4096  # bytes; far more than any reply

Cut = Callable[[bytes], int]
"""Gives the length of the first whole frame in some bytes, including any noise before it; 0 if there is none yet."""


def ending(pattern: bytes) -> Cut:
    """A `Dialect.cut` function for frames that end with this regular expression."""
    search = re.compile(pattern).search
    return lambda buffer: found.end() if (found := search(buffer)) else 0


@dataclass(frozen=True)
class Dialect:
    """The framing and timing of one instrument's protocol."""

    cut: Cut
    timeout: float = 1.0
    gap: float = 0.0  # s of silence that it needs after a reply
    peer: Hashable = None  # its address, where several share a line and replies carry it
    unmistakable: bool = False  # a late reply cannot be taken for another, as when each names its request


class Preempted(NoReply):
    """The wait was cut short to let a stop through."""


class AnsweredTwice(BadReply):
    """Two answers came, and one of them belongs to an earlier request."""


class Exchange:
    """Waits for one reply. It runs on callbacks, so it consumes the reply even if the asking task was cancelled."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        dialect: Dialect,
        request: bytes,
        accept: Callable[[bytes], Any],
        linger: float,
        on_end: Callable[["Exchange", Exception | None], None],
    ) -> None:
        self.dialect = dialect
        self.request = request
        self.linger = linger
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
            if not self.linger:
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
        if self._outcome is None:
            self._outcome = outcome
            self._timer.cancel()
            self._timer = self.answer.get_loop().call_later(self.linger, self._expire)
        else:
            self._outcome = AnsweredTwice(f"{spell(self.request)} was answered more than once")

    def _expire(self) -> None:
        self.end(self._timeout_error() if self._outcome is None else self._outcome)

    def _timeout_error(self) -> DriverError:
        if not self._heard:
            return NoReply(f"no reply to {spell(self.request)} within {self.dialect.timeout:g} s")
        error = BadReply(f"{spell(self.request)} was answered with {spell(self._heard[:60])}")
        error.request, error.received = self.request, self._heard
        return error


class LateReplies:
    """Tracks which instruments may still send a late reply, and so how long an exchange has to linger."""

    MEMORY = 10.0  # s for which a missing reply is still expected
    SHORT_LINGER = 0.15  # as a fraction of the timeout

    def __init__(self) -> None:
        self._unanswered: set[Hashable] = set()
        self._until: dict[Hashable, float] = {}

    def linger(self, dialect: Dialect, now: float, partial_frame: bool) -> float:
        """Seconds to linger. `partial_frame` means that part of an unrequested frame came, and the rest may follow."""
        if dialect.unmistakable:
            return 0.0
        if partial_frame or dialect.peer in self._unanswered:
            return dialect.timeout  # a slow instrument answers in order, and may take this long over the second
        # It has answered since, so only a reply delayed in transit can come, with the true one close behind.
        return self.SHORT_LINGER * dialect.timeout if now < self._until.get(dialect.peer, now) else 0.0

    def unanswered(self, dialect: Dialect, now: float) -> None:
        self._unanswered.add(dialect.peer)
        self._until[dialect.peer] = now + self.MEMORY

    def answered(self, dialect: Dialect) -> None:
        self._unanswered.discard(dialect.peer)


def spell(data: bytes) -> str:
    """Format bytes for a message or a trace: quoted if they are text, in hexadecimal if not."""
    text = sum(32 <= byte < 127 or byte in b"\r\n" for byte in data)
    if 2 * text < len(data) or b"\0" in data:
        return data.hex(" ").upper()
    return '"' + data.decode("latin-1").encode("unicode_escape").decode() + '"'
