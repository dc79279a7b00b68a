"""A simulated bench whose labd can be killed at any instant, in virtual time.

At a kill the state folder is copied as the disk has it, the wires go dead and the world's clock stops. What the dead
process does while it unwinds reaches neither, so the next one finds what it would after SIGKILL.
"""

import asyncio
import shutil
import sqlite3
from contextlib import closing, contextmanager

from labd.service.simulation import SimulatedBench
from labd.store.store import Store
from labd_drivers.errors import PortError
from tests.support.simulated import Simulated


def never(count, moment):
    return False


class Life:
    """One process. Its `moments` are each write to the store and each request on a wire, before and after."""

    def __init__(self, bench, dies):
        self.bench, self.dies = bench, dies
        self.moments = []
        self.dead = False
        self.after_death = {}  # the events that the dead process emitted, by `id`
        self.died = asyncio.Event()
        self._main = asyncio.get_running_loop()

    def moment(self, what):
        if not self.dead:
            self.moments.append(what)
            if self.dies(len(self.moments), what):
                self.kill()

    def kill(self):
        if not self.dead:
            self.dead = True
            self.bench.bury()
            self._main.call_soon_threadsafe(self.died.set)


class _Wire:
    def __init__(self, wire, life, port):
        self._wire, self._life, self._port = wire, life, port
        self.close = wire.close

    async def open(self, on_data, on_lost):
        if self._life.dead:
            raise PortError("the process is dead")
        await self._wire.open(on_data, on_lost)

    def write(self, data):
        self._life.moment(("to send", self._port, data))
        if not self._life.dead:
            self._wire.write(data)
        self._life.moment(("sent", self._port, data))


class _World(SimulatedBench):
    life = None

    def transport(self, port):
        return _Wire(super().transport(port), self.life, port)

    def attend(self, bench):
        super().attend(bench)
        life, database = self.life, bench.store.database
        transaction, listeners = database.transaction, bench.recorder.listeners

        @contextmanager
        def watched():
            with transaction() as outermost:
                yield outermost
            if outermost:
                life.moment(("written", None, b""))

        def emitted(event):
            if life.dead:
                life.after_death[id(event)] = event
            else:
                attending(event)

        database.transaction = watched
        attending = listeners.pop()
        listeners.append(emitted)


class Mortal(Simulated):
    world_class = _World

    def __init__(self, lab, folder, seed=0):
        super().__init__(lab, folder / "0", seed)
        self.lives = []

    def bury(self):
        self.bench.follow(None)
        before, self.folder = self.folder, self.folder.with_name(str(int(self.folder.name) + 1))
        self.folder.mkdir(mode=0o700)
        for mark in (*before.glob("*stopped"), *before.glob("*aborted-*"), *before.glob("*.json")):
            shutil.copy(mark, self.folder)
        for file in before.glob("*.db"):
            with closing(sqlite3.connect(file)) as old, closing(sqlite3.connect(self.folder / file.name)) as new:
                new.execute("PRAGMA synchronous = OFF")
                old.backup(new)

    def notice(self, event):
        # Events come from the bench's thread, so one that was emitted before the kill may arrive after it.
        if id(event) not in self.bench.life.after_death:
            super().notice(event)

    def live(self, work, dies=never, mode="one_run"):
        """Start labd, and do `await work(service)` unless it `dies` first. Returns the result, or None."""

        async def main():
            self.bench.life = life = Life(self, dies)
            self.lives.append(life)
            async with self.service(mode) as service:
                tasks = [asyncio.create_task(work(service)), asyncio.create_task(life.died.wait())]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                result = None if life.dead else tasks[0].result()
            return None if life.dead else result

        return asyncio.run(main())

    def run(self, source, *, until_held=True, dies=never, at=None):
        """As `labd run` does with no terminal. Returns the run, or None if labd was killed.

        `at` maps seconds of the world's time to functions of labd's Bench, which are called then, on its loop.
        """

        def schedule(bench):
            def call(function):
                if asyncio.iscoroutine(work := function(bench)):
                    bench.background.spawn(work)

            for seconds, function in (at or {}).items():
                asyncio.get_running_loop().call_later(seconds - self.bench.now(), call, function)

        async def work(service):
            await service.thread.do(lambda: schedule(service.bench))
            return await self.carry_out(service, source, until_held=until_held)

        return self.live(work, dies)

    def after(self, seconds):
        """For `dies`: at this time of the world's."""
        return lambda count, moment: self.bench.now() >= seconds

    def rows(self, table):
        with Store(self.folder, durable=False) as store:
            return getattr(store, table).all()

    def times(self, kind):
        """Of the events of this kind, by the world's clock."""
        return [event.at - self.bench.epoch for event in self.events if event.kind == kind]

    def offline(self, work):
        """As `labd clear` and `labd refill` do with no daemon."""
        return self.live(work, mode="offline")
