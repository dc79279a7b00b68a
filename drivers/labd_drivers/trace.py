r"""Transcripts of lines: recording one, and playing it back in place of an instrument.

A transcript has a row for each piece of traffic: the time in seconds and the line's name (both optional), `>` for sent
or `<` for received, and the bytes, quoted or in hexadecimal. Blank rows and rows that start with `#` are skipped.

    0.000 plate > "IN_PV_2\r\n"
    0.021 plate < 38 30 2E 31 20 32 0D 0A
"""

import asyncio
import contextlib
import queue
import re
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TextIO

from labd_drivers.exchange import spell
from labd_drivers.line import Line

HEADING = "# labd wire trace\n"
LIMIT = 10_000_000  # bytes in one file
BACKLOG = 20_000  # rows that may wait for the disk

_ENTRY = re.compile(r'(\d+(?:\.\d+)?)?\s*([A-Za-z_][\w+]*)?\s*([<>])\s*(?:"(.*)"|((?:[0-9A-Fa-f]{2} *)+))')


class Trace(contextlib.AbstractContextManager["Trace"]):
    """A file of traffic. An earlier trace of that name, and this one whenever it is full, moves to NAME.1.

    A thread does the writing, so that a slow or full disk neither delays nor fails a stop. It loses rows instead.
    """

    def __init__(self, path: str | Path, limit: int = LIMIT) -> None:
        self._path, self._limit = Path(path), limit
        self._older = self._path.with_name(f"{self._path.name}.1")
        for each in (self._path, self._older):
            if each.exists() and not _is_a_trace(each):
                raise FileExistsError(f"{each} is not a trace, so it is not overwritten")
        self._heading = HEADING
        self._began: float | None = None
        self._lost = 0
        self._rows: queue.Queue[str | None] = queue.Queue(BACKLOG)
        self._writer = threading.Thread(target=self._write, args=(self._new_file(),), name="trace", daemon=True)
        self._writer.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def follow(self, line: Line, name: str = "line") -> None:
        """Record this line from now on."""
        line.trace = partial(self._record, name)

    def note(self, text: str) -> None:
        """Add a comment, which is repeated at the top of each later file."""
        comment = f"# {text.encode('unicode_escape').decode()}\n"
        self._heading += comment
        self._put(comment)

    def close(self) -> None:
        with contextlib.suppress(queue.Full):
            self._rows.put(None, timeout=5)
            self._writer.join(5)

    def _record(self, name: str, direction: str, data: bytes) -> None:
        now = asyncio.get_running_loop().time()
        if self._began is None:
            self._began = now
        self._put(f"{now - self._began:.3f} {name} {direction} {spell(data)}\n")

    def _put(self, row: str) -> None:
        try:
            self._rows.put_nowait(f"# {self._lost} rows were lost here\n{row}" if self._lost else row)
            self._lost = 0
        except queue.Full:
            self._lost += 1

    def _new_file(self) -> TextIO:
        if self._path.exists():
            self._path.replace(self._older)
        file = self._path.open("w", encoding="ascii", errors="replace", newline="\n", buffering=1)
        self._size = file.write(self._heading)
        return file

    def _write(self, file: TextIO) -> None:
        while (row := self._rows.get()) is not None:
            with contextlib.suppress(OSError):
                if file.closed or self._size + len(row) > self._limit:
                    file.close()
                    file = self._new_file()
                self._size += file.write(row)
        with contextlib.suppress(OSError):
            file.close()


def _is_a_trace(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(HEADING)) in (HEADING.encode(), b"")


class Mismatch(AssertionError):
    """The driver did not send what the transcript holds."""


class _Entry(NamedTuple):
    line: int
    time: float
    name: str
    sent: bool
    data: bytes


class Replay(contextlib.AbstractContextManager["Replay"]):
    """A transport that answers from a transcript. Leaving its `with` block checks that all of it was played.

    `name` picks one line of several, by its name or that of any instrument on it.
    """

    def __init__(self, transcript: str, name: str = "") -> None:
        rows = enumerate(map(str.strip, transcript.splitlines()), 1)
        entries = [_parse(number, row) for number, row in rows if row and not row.startswith("#")]
        self._entries = deque(each for each in entries if name in ("", each.name, *each.name.split("+")))
        if len({each.name for each in self._entries}) > 1 or (entries and not self._entries):
            names = sorted({each.name for each in entries})
            raise ValueError(f"name one of the transcript's lines: {', '.join(names)}")
        self._on_data: Callable[[bytes], None] = lambda data: None
        self._due: deque[bytes] = deque()
        self._mismatch: Mismatch | None = None

    @classmethod
    def load(cls, path: str | Path, name: str = "") -> Self:
        return cls(Path(path).read_text(encoding="utf-8-sig"), name)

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
        time, name, direction, text, digits = match.groups()
        with contextlib.suppress(UnicodeError):
            data = bytes.fromhex(digits) if digits else text.encode("ascii").decode("unicode_escape").encode("latin-1")
            return _Entry(number, float(time or 0), name or "", direction == ">", data)
    raise ValueError(f'line {number}: write > or <, then "ASCII text" or bytes in hexadecimal')
