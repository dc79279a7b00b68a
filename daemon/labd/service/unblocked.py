"""Standard error that never makes labd wait: a full pipe, or Ctrl-S in a terminal, must not delay a stop."""

import io
import queue
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

BACKLOG = 10_000  # writes; what comes beyond them is dropped, and counted
LAST_WORDS = 1.0  # s for which an exit waits for the reader


class _Unblocked(io.RawIOBase):
    def __init__(self, raw: io.RawIOBase) -> None:
        self._raw, self._dropped = raw, 0
        self._waiting: queue.Queue[bytes] = queue.Queue(BACKLOG)
        threading.Thread(target=self._pass_on, name="stderr", daemon=True).start()

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._raw.isatty()

    def fileno(self) -> int:
        return self._raw.fileno()

    def write(self, data: Any) -> int:
        lost = f'{{"level": "warning", "event": "log_dropped", "lines": {self._dropped}}}\n' if self._dropped else ""
        try:
            self._waiting.put_nowait(lost.encode() + bytes(data))
            self._dropped = 0
        except queue.Full:
            self._dropped += 1
        return len(data)

    def _pass_on(self) -> None:
        while True:
            data = self._waiting.get()
            with suppress(OSError, ValueError):  # it has been closed, or its disk is full
                while data:
                    data = data[self._raw.write(data) or len(data) :]
            self._waiting.task_done()

    def drain(self) -> bool:
        """Returns whether the reader has taken everything."""
        deadline = time.monotonic() + LAST_WORDS
        while self._waiting.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.005)
        return not self._waiting.unfinished_tasks


@contextmanager
def unblocked_stderr() -> Iterator[None]:
    stream = sys.stderr
    raw = getattr(buffer := getattr(stream, "buffer", None), "raw", buffer)
    if not isinstance(raw, io.RawIOBase):  # it is in memory, and cannot block
        yield
        return
    unblocked = _Unblocked(raw)
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(unblocked), stream.encoding, "replace", line_buffering=True)
    try:
        yield
    finally:
        sys.stderr.flush()
        if unblocked.drain():  # or else the last messages would hang in its place
            sys.stderr = stream
