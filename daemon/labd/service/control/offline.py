"""What the command line does to the record of a bench when no daemon is running. It touches no instrument."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labd.bench.bench import Bench, Trip
from labd.bench.offline_stop import OfflineStop
from labd.config.lab import Lab, load_lab, parse_lab
from labd.core.status import Status
from labd.service.control.contact import STOP_MARK, LabCopy
from labd.store.store import Store

if TYPE_CHECKING:
    from labd.service.service import Service

UNKNOWN = "`labd stop`"  # the actor of a stop that left only its mark


def lab_from(source: Path | LabCopy) -> Lab:
    return load_lab(source) if isinstance(source, Path) else parse_lab(source.text, source.file)


@asynccontextmanager
async def offline_service(lab: Lab, folder: Path) -> AsyncIterator["Service"]:
    from labd.service.service import open_service

    async with open_service(lab, folder, "offline") as service:
        await heed_stop_mark(service)
        yield service


async def record_halt(lab: Lab, folder: Path, halt: OfflineStop, actor: str | None) -> None:
    """With an `actor`, it was that person's emergency stop."""
    from labd.service.service import open_service

    async with open_service(lab, folder, "offline") as service:
        await service.thread.do(lambda: halt.pass_on_alarms(service.bench))
        if actor:
            await _record_stop(service, actor, list(halt.unconfirmed))
        await service.thread.call(service.bench.recorder.sync)


async def heed_stop_mark(service: "Service") -> None:
    """Put on record a stop that could not be recorded at the time. Call it before the service takes up any run."""
    if service.world is None and (service.store.folder / STOP_MARK).exists():
        await _record_stop(service, UNKNOWN, [])


def _trip(actor: str, at: float) -> Trip:
    return Trip("stop", f"emergency stop by {actor}", "Look at the bench, then run `labd clear`.", at)


async def _record_stop(service: "Service", actor: str, unconfirmed: Sequence[str]) -> None:
    """As a daemon would have: the bench is tripped, and the runs that had begun are over."""
    from labd.experiment.execution import Ending
    from labd.runs.lifecycle import end_run

    bench, begun = service.bench, [run for run in service.queue.runs.values() if run.started]

    async def work() -> None:
        trip, kind = _trip(actor, bench.now()), "stop" if bench.trip else "trip"
        bench.trip = bench.trip or trip
        bench.recorder.remember("trip", asdict(bench.trip))
        for name in [run.id for run in begun] or [None]:  # type: ignore[list-item]
            details = {"cause": trip.cause, "remedy": trip.remedy, "unconfirmed": list(unconfirmed)}
            bench.recorder.emit(kind, trip.reason, run=name, actor=actor, **details)
        for run in begun:
            await end_run(bench, run, Ending(Status.ABORTED, trip.reason))
            run.details["unconfirmed"] = [name for name in unconfirmed if name in run.details["claims"]]
            bench.recorder.save(bench.store.runs, run.id, run)
        await bench.recorder.sync()

    await service.thread.call(work)
    for run in begun:
        del service.queue.runs[run.id]
    (service.store.folder / STOP_MARK).unlink(missing_ok=True)


def recorded_status(lab: Lab, folder: Path) -> dict[str, Any]:
    """The status as the record has it. It takes no lock, so that it never keeps a daemon from starting."""
    from labd.service.service import bench_name
    from labd.service.status import bench_status

    async def read(store: Store) -> dict[str, Any]:
        bench = Bench(lab, store, bench_name(lab))
        if (mark := folder / STOP_MARK).exists():
            bench.trip = bench.trip or _trip(UNKNOWN, mark.stat().st_mtime)
        runs = store.runs.all("bench = ? AND ended IS NULL", bench.name)
        return bench_status(bench, runs, simulated=lab.simulated is not None).model_dump(mode="json")

    with Store(folder) as store:
        return asyncio.run(read(store))
