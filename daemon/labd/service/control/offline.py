"""What the command line does to the record of a bench when no daemon is running. It touches no instrument."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from labd.bench.bench import Bench
from labd.bench.liquid.transfer import Delivery
from labd.bench.naming import bench_name
from labd.bench.offline_stop import OfflineStop
from labd.bench.safe import Rerouted
from labd.bench.trips import Finding
from labd.config.lab import Lab
from labd.core.errors import Tripped
from labd.core.events import Stop
from labd.core.status import Ending, Status
from labd.runs.ending import end_run
from labd.service.service import Service, open_service
from labd.service.status import bench_status
from labd.store.marks import STOPPED, TRIPS
from labd.store.store import Store

T = TypeVar("T")


def with_service(lab: Lab, folder: Path, work: Callable[[Service], Awaitable[T]]) -> T:
    async def host() -> T:
        async with open_service(lab, folder, "offline") as service:
            return await work(service)

    return asyncio.run(host())


async def record_stop(lab: Lab, folder: Path, stop: OfflineStop, actor: str | None) -> None:
    """Record the alarms that an offline stop found and, with an `actor`, that person's emergency stop."""
    async with open_service(lab, folder, "offline", start=False) as service:
        bench = service.bench
        await service.thread.do(lambda: _pass_on_alarms(stop, bench))
        if actor:
            await _trip_and_end_runs(service, actor, list(stop.unconfirmed))
        await service.thread.call(bench.recorder.sync)


async def _trip_and_end_runs(service: Service, actor: str, unconfirmed: list[str]) -> None:
    """Trip the bench and abort the runs that had begun, as a daemon does on an emergency stop."""
    bench, begun = service.bench, [run for run in service.queue.runs.values() if run.started]
    marks = {name: mark for name, mark in bench.marks.read().items() if name in TRIPS}

    async def work() -> None:
        reason = f"emergency stop by {actor}"
        own = {(STOPPED, f"stop {reason}"), (STOPPED, "")}  # this stop's mark, which may have been left blank
        bench.tripping.heed({name: mark for name, mark in marks.items() if (name, mark.text) not in own})
        ids: list[str | None] = [run.id for run in begun]
        if trip := bench.trip:
            bench.trips.add(Finding("stop", reason))
            for name in ids or [None]:
                bench.recorder.emit(Stop(reason, run=name, actor=actor, remedy=trip.remedy, unconfirmed=unconfirmed))
        else:
            bench.trips.report(bench.trips.record(Finding("stop", reason)), ids, actor, unconfirmed)
        for run in begun:
            if session := bench.sessions.get(run.id):
                session.end(Tripped(reason))
            await end_run(bench, run, Ending(Status.ABORTED, reason), unconfirmed)
        bench.recorder.marked.update(marks, [STOPPED])
        await bench.recorder.sync()

    await service.thread.call(work)
    for run in begun:
        del service.queue.runs[run.id]


def recorded_status(lab: Lab, folder: Path) -> dict[str, Any]:
    """The status as the record has it. It takes no lock, so that it never keeps a daemon from starting."""

    async def read(store: Store) -> dict[str, Any]:
        bench = Bench(lab, store, bench_name(lab))
        bench.tripping.heed(bench.marks.read())  # this bench's recorder never writes
        runs = store.runs.unfinished(bench.name)
        return bench_status(bench, runs, simulated=lab.simulated is not None).model_dump(mode="json")

    with Store(folder) as store:
        return asyncio.run(read(store))


def _pass_on_alarms(stop: OfflineStop, bench: Bench) -> None:
    """Record the alarms: a pump reports a reset only once, and a later process needs it to settle the open dose."""
    instruments, inventory, recorder = bench.instruments, bench.inventory, bench.recorder
    for name, alarm in stop.alarms:
        if name not in instruments:  # it has left the lab file
            continue
        if not isinstance(alarm, Rerouted):
            instruments[name].driver.on_alarm(alarm)
        for transfer in list(inventory.unsettled.values()):
            if transfer.pump == name and transfer.status == "open":
                Delivery(transfer, instruments[name], inventory, recorder).alarm(alarm)
