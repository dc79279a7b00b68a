"""What the command line does to the record of a bench when no daemon is running. It touches no instrument."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from labd.bench.bench import Bench
from labd.bench.offline_stop import OfflineStop
from labd.config.lab import Lab
from labd.core.events import Stop
from labd.core.status import Ending, Status
from labd.runs.lifecycle import end_run
from labd.service.control.contact import STOP_MARK
from labd.service.service import Service, bench_name, open_service
from labd.service.status import bench_status
from labd.store.store import Store

T = TypeVar("T")
UNKNOWN_ACTOR = "`labd stop`"  # the actor of a stop that left only its mark


def with_service(lab: Lab, folder: Path, work: Callable[[Service], Awaitable[T]]) -> T:
    async def host() -> T:
        async with open_service(lab, folder, "offline") as service:
            await record_marked_stop(service)
            return await work(service)

    return asyncio.run(host())


async def record_stop(lab: Lab, folder: Path, stop: OfflineStop, actor: str | None) -> None:
    """Record the alarms that an offline stop found and, with an `actor`, that person's emergency stop."""
    async with open_service(lab, folder, "offline") as service:
        bench = service.bench
        await service.thread.do(lambda: stop.pass_on_alarms(bench.instruments, bench.inventory, bench.recorder))
        if actor:
            await _trip_and_end_runs(service, actor, list(stop.unconfirmed))
        await service.thread.call(bench.recorder.sync)


async def record_marked_stop(service: Service) -> None:
    """Record a stop that left only its marker file. Call it before the service continues any run."""
    if service.world is None and (service.store.folder / STOP_MARK).exists():
        await _trip_and_end_runs(service, UNKNOWN_ACTOR, [])


async def _trip_and_end_runs(service: Service, actor: str, unconfirmed: list[str]) -> None:
    """Trip the bench and abort the runs that had begun, as a daemon does on an emergency stop."""
    bench, begun = service.bench, [run for run in service.queue.runs.values() if run.started]

    async def work() -> None:
        reason = f"emergency stop by {actor}"
        ids: list[str | None] = [run.id for run in begun]
        if trip := bench.trip:
            for name in ids or [None]:
                bench.recorder.emit(Stop(reason, run=name, actor=actor, remedy=trip.remedy, unconfirmed=unconfirmed))
        else:
            bench.trips.report(bench.trips.record("stop", reason), ids, actor, unconfirmed)
        for run in begun:
            await end_run(bench, run, Ending(Status.ABORTED, reason))
            run.details.unconfirmed = [name for name in unconfirmed if name in run.details.claims]
            bench.recorder.save(bench.store.runs, run.id, run)
        await bench.recorder.sync()

    await service.thread.call(work)
    for run in begun:
        del service.queue.runs[run.id]
    (service.store.folder / STOP_MARK).unlink(missing_ok=True)


def recorded_status(lab: Lab, folder: Path) -> dict[str, Any]:
    """The status as the record has it. It takes no lock, so that it never keeps a daemon from starting."""

    async def read(store: Store) -> dict[str, Any]:
        bench = Bench(lab, store, bench_name(lab))
        if (mark := folder / STOP_MARK).exists() and not bench.trip:  # this bench's recorder never writes
            trip = bench.trips.record("stop", f"emergency stop by {UNKNOWN_ACTOR}")
            bench.trips.current = replace(trip, at=mark.stat().st_mtime)
        runs = store.runs.unfinished(bench.name)
        return bench_status(bench, runs, simulated=lab.simulated is not None).model_dump(mode="json")

    with Store(folder) as store:
        return asyncio.run(read(store))
