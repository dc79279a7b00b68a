r"""Transcripts of a line: recording one, and playing it back in place of the instrument.

A transcript has a line for each piece of traffic: the time in seconds (optional), `>` for sent or `<` for received,
and the bytes, quoted or in hexadecimal. Blank lines and lines that start with `#` are skipped.

    0.000 > "IN_PV_2\r\n"
    0.021 < 38 30 2E 31 20 32 0D 0A
"""

import asyncio
import contextlib
import re
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

from labd_drivers.exchange import spell

_ENTRY = re.compile(r'(\d+(?:\.\d+)?)?\s*([<>])\s*(?:"(.*)"|((?:[0-9A-Fa-f]{2} *)+))')


class Trace:
    """Records a line's traffic in a new file: `line.trace = Trace(path)`."""

    def __init__(self, path: str | Path) -> None:
        self._file = Path(path).open("w", encoding="ascii", buffering=1)  # noqa: SIM115
        self._writer = ThreadPoolExecutor(1)  # a slow or full disk must neither delay nor fail a stop
        self._began: float | None = None
        self._closed = False

    def record(self, direction: str, data: bytes) -> None:
        now = asyncio.get_running_loop().time()
        if self._began is None:
            self._began = now
        if not self._closed:
            self._writer.submit(self._file.write, f"{now - self._began:.3f} {direction} {spell(data)}\n")

    def close(self) -> None:
        self._closed = True
        self._writer.shutdown()
        self._file.close()


class Mismatch(AssertionError):
    """The driver did not send what the transcript holds."""


class _Entry(NamedTuple):
    line: int
    time: float
    sent: bool
    data: bytes


class Replay:
    """A transport that answers from a transcript. Leaving its `with` block checks that all of it was played."""

    def __init__(self, transcript: str) -> None:
        lines = enumerate(map(str.strip, transcript.splitlines()), 1)
        self._entries = deque(_parse(number, line) for number, line in lines if line and not line.startswith("#"))
        self._on_data: Callable[[bytes], None] = lambda data: None
        self._due: deque[bytes] = deque()
        self._mismatch: Mismatch | None = None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(Path(path).read_text(encoding="utf-8-sig"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.finish()

    def finish(self) -> None:
        if self._mismatch:
            raise self._mismatch
        if self._entries:
            raise Mismatch(f"line {self._entries[0].line}: {spell(self._entries[0].data)} was never reached")

    async def open(self, on_data: Callable[[bytes], None], on_lost: Callable[[Exception], None]) -> None:
        self._on_data = on_data
        self._answer(since=self._entries[0].time if self._entries else 0.0)

    def write(self, data: bytes) -> None:
        entry = self._entries.popleft() if self._entries else None
        if entry is None or entry.data != data:
            expected = f"line {entry.line}: expected {spell(entry.data)}" if entry else "the transcript is over"
            self._mismatch = self._mismatch or Mismatch(f"{expected}, but {spell(data)} was sent")
            raise self._mismatch
        self._answer(since=entry.time)

    async def close(self) -> None:
        pass

    def _answer(self, since: float) -> None:
        while self._entries and not self._entries[0].sent:
            entry = self._entries.popleft()
            self._due.append(entry.data)  # timers for one instant fire in no set order
            asyncio.get_running_loop().call_later(entry.time - since, lambda: self._on_data(self._due.popleft()))


def _parse(number: int, line: str) -> _Entry:
    if match := _ENTRY.fullmatch(line):
        time, direction, text, digits = match.groups()
        with contextlib.suppress(UnicodeError):
            data = bytes.fromhex(digits) if digits else text.encode("ascii").decode("unicode_escape").encode("latin-1")
            return _Entry(number, float(time or 0), direction == ">", data)
    raise ValueError(f'line {number}: write > or <, then "ASCII text" or bytes in hexadecimal')
