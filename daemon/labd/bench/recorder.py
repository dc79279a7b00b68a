"""The bench's only way to the disk. Only `sync` waits for it, and nothing that makes the bench safe calls that."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable, Container, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from labd.core.errors import StoreError
from labd.core.events import DiskBack, DiskFailing, Event
from labd.core.secrets import scrub
from labd.store.marks import Marks

if TYPE_CHECKING:  # a stop with no daemon comes through this module, and has no store
    from labd.store.readings import Row
    from labd.store.store import Store
    from labd.store.table import Table

T = TypeVar("T")

DISK_TIMEOUT = 15.0  # s
PROMPT = 0.5  # s for which a stop waits for the store, and then for a mark
BACKLOG = 500_000  # readings kept in memory while the disk fails; the oldest go first


class Recorder:
    """Whatever is noted between two awaits reaches the disk together or not at all."""

    def __init__(self, store: "Store", bench: str, utc: float, interval: float, marks: Marks | None = None) -> None:
        self.store, self.bench = store, bench
        self.listeners: list[Callable[[Event], None]] = []
        self.failure: str | None = None
        self.readings: list[Row] = []
        self._loop = asyncio.get_running_loop()
        self._epoch = utc - self._loop.time()
        self._interval = interval
        self._pending: dict[Hashable, Callable[[], object]] = {}
        self._being_written: Container[Hashable] = ()
        self._thread = ThreadPoolExecutor(1, "disk")
        self._marks, self._marking = marks, ThreadPoolExecutor(1, "marks")
        self.marked: set[str] = set()  # marks that are dropped once what has been noted so far is on the disk
        self._writing = asyncio.Lock()
        self._due = asyncio.Event()

    def now(self) -> float:
        """UTC in seconds. The wall clock is read once, at the start, so that a jump in it changes nothing."""
        return self._epoch + self._loop.time()

    @staticmethod
    def new_id(kind: str) -> str:
        """For something that a person may have to name, such as a trip."""
        return f"{kind}-{secrets.token_hex(4)}"

    def save(self, table: "Table[T]", key: Hashable, row: T) -> None:
        self._pending[table.name, key] = table.saver(row)

    def note_reading(self, series: int, value: float | str) -> float:
        """Queue a reading for writing. Returns its timestamp."""
        now = self.now()
        self.readings.append((series, round(now * 1000), value))
        return now

    def remember(self, key: str, value: Any) -> None:
        """Keep `value`, which must not change afterwards, over restarts; None forgets it."""
        self._pending[key] = lambda: self.store.remember(self.bench, key, value)

    def emit(self, event: Event) -> None:
        """Put an event on the record, soon, and tell the listeners."""
        event.at = self.now()
        event.message = scrub(event.message).encode(errors="replace").decode()  # a lone surrogate would fail the write
        if event.spec.stored:
            self._pending[object()] = lambda: self.store.events.save(self.bench, event)
            self._due.set()
        self.announce(event)

    def announce(self, event: Event) -> None:
        """Tell the listeners, without recording it."""
        for listener in self.listeners:
            try:
                listener(event)
            except Exception:  # a listener's bug must not keep a trip from making the bench safe
                import structlog  # slow to load, and a stop with no daemon comes through this module

                structlog.get_logger().exception("listener failed")

    async def read(self, query: Callable[[], T]) -> T:
        """Run a query off the loop, or raise StoreError. It sees what has been synced."""
        return await self._with_timeout(self._loop.run_in_executor(self._thread, query))

    async def _with_timeout(self, work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(DISK_TIMEOUT):
                return await work
        except TimeoutError:
            self._set_failure(f"the disk has not answered for {DISK_TIMEOUT:g} s")
            raise StoreError(self.failure) from None

    def is_written(self, key: str) -> bool:
        """Whether what was last remembered under this key is on the disk."""
        return key not in self._pending and key not in self._being_written

    async def current(self, table: "Table[T]", key: str) -> T | None:
        """One row, as it was last noted. Raises StoreError if that cannot be known."""
        if (table.name, key) in self._pending or self._writing.locked():
            await self.sync()
        return await self.read(lambda: table.get(key))

    async def sync(self) -> None:
        """Return once all that has been noted is on the disk, or raise StoreError."""
        await self._with_timeout(asyncio.shield(self._write()))
        if self.failure:
            raise StoreError(self.failure)

    async def try_sync(self) -> None:
        """`sync` for callers that must go on without a disk. The data is written once the disk works again."""
        with contextlib.suppress(StoreError):
            await self.sync()

    async def make_lasting(self, mark: str, text: str) -> bool:
        """Put what has been noted on the disk or, failing that, leave a mark. Returns whether a restart will know."""
        writing = asyncio.ensure_future(self.try_sync())

        def written() -> bool:
            return writing.done() and not (self.failure or writing.exception())

        await asyncio.wait([writing], timeout=PROMPT)
        if written():
            return True
        if self._marks is None:
            return False
        marking = asyncio.ensure_future(self._loop.run_in_executor(self._marking, self._marks.put, mark, text))
        if not (writing.done() and writing.exception()):  # or a bug has lost what was noted, and the mark has to stay
            marking.add_done_callback(lambda _: self.marked.add(mark))
        await asyncio.wait([marking], timeout=PROMPT)
        return (marking.done() and marking.result()) or written()

    def write_here(self) -> None:
        """In place of `sync` and `close`, where there is no bench. No other thread then has the store open."""
        self._commit(self._pending, self.readings, self.marked)
        self._pending, self.readings = {}, []

    async def _write(self) -> None:
        async with self._writing:
            pending, readings, marked = self._pending, self.readings, set(self.marked)
            self._pending, self.readings, self._being_written = {}, [], pending
            try:
                await self._loop.run_in_executor(self._thread, self._commit, pending, readings, marked)
            except StoreError as error:
                self._pending = pending | self._pending
                self.readings = (readings + self.readings)[-BACKLOG:]
                self._set_failure(str(error))
            else:
                self.marked -= marked
                self._being_written = ()
                self._set_failure(None)

    def _commit(self, pending: dict[Hashable, Callable[[], object]], readings: "list[Row]", marked: set[str]) -> None:
        with self.store.database.transaction():
            for write in pending.values():
                write()
            self.store.readings.append(readings)
        if self._marks:
            for mark in marked:
                self._marks.drop(mark)

    def _set_failure(self, failure: str | None) -> None:
        before, self.failure = self.failure, failure
        if failure and not before:
            message = f"cannot write the record, so nothing new will start: {failure}"
            self.emit(DiskFailing(message, remedy="Free some space or repair the disk."))
        elif before and not failure:
            self.emit(DiskBack("the record is being written again"))

    async def keep_up(self) -> None:
        """Write readings and events as they come, with the time at which labd was last known to be running."""
        while True:
            timer = self._loop.call_later(self._interval, self._due.set)
            await self._due.wait()
            timer.cancel()
            self._due.clear()
            self.remember("alive", self.now())
            await self.try_sync()

    async def close(self) -> None:
        await self.try_sync()
        self._thread.shutdown(wait=False)
        self._marking.shutdown(wait=False)
