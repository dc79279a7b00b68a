"""The PC that labd runs on in a night: its virtual time and its disk."""

import asyncio
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from labd.bench.runtime.virtual import Pace
from labd.core.errors import StoreError

_callers = WeakKeyDictionary()


def calling_as(who):
    """This task is the "person", or is "outside": an action that nobody waits for. Any other is a run's."""
    _callers[asyncio.current_task()] = who


class Clock:
    """Time moves only while the person and every run are waiting for the bench, so nobody's thinking takes any."""

    def __init__(self, service):
        self._service, thread = service, service.thread
        self._waiting = dict.fromkeys(("run", "person", "outside"), 0)
        self._unheard = 0  # events that may start a run, and that the queue has yet to hear of
        self._call = thread.call
        thread.call, thread.pace = self._counted_call, self._pace
        service.bench.recorder.listeners.insert(0, lambda event: self._count(event, 1))
        service.listeners.append(lambda event: thread.loop.call_soon_threadsafe(self._count, event, -1))
        ended = service.queue._done
        service.queue._done = lambda run: (ended(run), thread.loop.call_soon_threadsafe(lambda: None))
        service.queue.wait = self._wait_for_end

    def _count(self, event, change):
        self._unheard += change * (event.kind == "released")

    async def _counted_call(self, work, caller=None):
        who = _callers.get(asyncio.current_task(), "run")

        async def counted():
            self._waiting[who] += 1
            try:
                return await work()
            finally:
                self._waiting[who] -= 1

        return await self._call(counted)

    def _pace(self, calling):
        service, waiting = self._service, self._waiting
        if service.bench.closing or not service.ready.is_set():
            return Pace.FAST if calling else Pace.STILL
        all_wait = waiting["person"] and waiting["run"] >= len(service.queue.active) and not self._unheard
        return Pace.FAST if all_wait else Pace.STILL

    async def sleep(self, seconds):
        await self._service.thread.call(lambda: asyncio.sleep(seconds))

    async def _wait_for_end(self, run):
        while not run.status.ended or run.id in self._service.queue.active:
            await self.sleep(0.5)


class Disk:
    """Full, it takes no transaction. Hung, it keeps every read and write of the bench's waiting."""

    def __init__(self, service):
        self.trouble = None
        self._loop, self._stuck = service.thread.loop, []
        database = service.store.database
        self._transaction, self._execute = database.transaction, self._loop.run_in_executor
        database.transaction, self._loop.run_in_executor = self._full_or_not, self._hung_or_not

    @contextmanager
    def _full_or_not(self):
        if self.trouble == "full":
            raise StoreError("database or disk is full")
        with self._transaction() as outermost:
            yield outermost

    def _hung_or_not(self, executor, work, *arguments):
        if self.trouble != "hung" or executor is None:  # without an executor of its own, it is only arithmetic
            return self._execute(executor, work, *arguments)
        self._stuck.append((waiting := self._loop.create_future(), executor, work, arguments))
        return waiting

    def repair(self):
        """Call on the bench's loop."""
        self.trouble, stuck, self._stuck = None, self._stuck, []
        for waiting, executor, work, arguments in stuck:
            done = self._execute(executor, work, *arguments)
            if not waiting.done():
                waiting.set_exception(done.exception()) if done.exception() else waiting.set_result(done.result())
