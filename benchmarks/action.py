"""Times one gated, journalled set-and-read beside Bluesky's RunEngine with an ophyd-async soft signal.

    python -m benchmarks.action [--actions 1000] [--rounds 5]

labd's side is a recipe of `switch` actions on the real event loops and a real, synced store. Each passes the gate,
syncs its intent, and writes a coil and reads it back through the real Modbus driver. Its outcome is synced with the
next intent. The simulated relay answers at once. Bluesky's plan sets the signal and reads it into an event, and stores
nothing.
"""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.options import parse
from labd.bench.bench import Bench
from labd.bench.runtime.thread import BenchThread
from labd.config.lab import parse_lab
from labd.experiment.loading import parse_experiment
from labd.service.service import Service
from labd.service.simulation import simulate
from labd.store.store import Store

LAB = "instruments: {valve: {driver: modbus-switch, port: 'tcp://127.0.0.1:1'}}"


class InstantWire:
    def __init__(self, port):
        self._port = port

    async def open(self, on_data, on_lost):
        self._on_data = on_data

    def write(self, data):
        for _, reply in self._port.receive(data, 0):
            asyncio.get_running_loop().call_soon(self._on_data, reply)

    async def close(self):
        pass


async def labd(folder, count):
    lab, done = parse_lab(LAB), []
    world = simulate(lab)
    steps = [f"switch: {{switch: valve, to: '{'on' if number % 2 else 'off'}'}}" for number in range(count)]
    experiment = parse_experiment(f"procedure: [{', '.join(steps)}]", lab)

    def notice(event):
        if event.kind == "action" and (event.data["action"], event.data["status"]) == ("switch", "done"):
            done.append(time.perf_counter())

    with Store(folder) as store, closing(BenchThread(virtual=False)) as thread:
        bench = await thread.do(
            lambda: Bench(lab, store, "bench", open_transport=lambda p: InstantWire(world.ports[p]))
        )
        bench.recorder.listeners.append(notice)
        service = Service(thread, bench, None, "one_run")
        await service.start()
        await service.queue.wait(await service.queue.submit(experiment, "benchmark"))
        await service.close()
    assert len(done) == count
    return (done[-1] - done[0]) / (len(done) - 1)


def bluesky():
    from bluesky import RunEngine
    from bluesky import plan_stubs as stubs
    from ophyd_async.core import soft_signal_rw
    from ophyd_async.plan_stubs import ensure_connected

    engine, signal = RunEngine(), soft_signal_rw(float, 0.0, name="valve")
    engine(ensure_connected(signal))

    def plan(count, times):
        yield from stubs.open_run()
        for number in range(count):
            yield from stubs.mv(signal, float(number % 2))
            yield from stubs.trigger_and_read([signal])
            times.append(time.perf_counter())
        yield from stubs.close_run()

    def measure(count):
        engine(plan(count, times := []))
        return (times[-1] - times[0]) / (count - 1)

    return measure


def two_commits(folder, count):
    with closing(sqlite3.connect(folder / "floor.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (n)")
        began = time.perf_counter()
        for number in range(2 * count):
            database.execute("INSERT INTO t VALUES (?)", (number,))
        return (time.perf_counter() - began) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--actions", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    options, peer, rounds = parse(parser, actions=20, rounds=1), bluesky(), []
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as name:
            folder, count = Path(name), options.actions
            rounds.append((asyncio.run(labd(folder, count)), peer(count), two_commits(folder, count)))
    ours, theirs, floor = (1000 * statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"labd {ours:.2f} ms, Bluesky {theirs:.2f} ms, two synced commits alone {floor:.2f} ms")
    print(f"ratio {ours / theirs:.2f} (target: 0.5 or less)")


if __name__ == "__main__":
    main()
