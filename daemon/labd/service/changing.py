"""Changes to a run, from the API."""

import asyncio

from labd.core import events
from labd.core.errors import InputError
from labd.core.quantity import convert
from labd.experiment.forecast import expected_duration
from labd.experiment.loading import parse_experiment
from labd.experiment.options import Options
from labd.runs import changes
from labd.service.service import Service
from labd.store.rows import Run


async def skip(service: Service, run: Run, actor: str, action: str | None = None) -> str:
    return await service.thread.call(lambda: changes.skip(service.bench, run, actor, action))


async def extend(service: Service, run: Run, actor: str, by: str, action: str | None = None) -> str:
    seconds = convert(by, "s")
    return await service.thread.call(lambda: changes.extend(service.bench, run, actor, seconds, action))


async def amend(service: Service, run: Run, actor: str, text: str, file: str, *, apply: bool) -> str:
    """The run keeps its station and its fixed parameters. Returns the difference."""
    if run.details.unapproved:  # someone may be about to approve what they have read
        raise InputError(f"{run.id} waits for approval as it was submitted; reject it, and submit the file yourself")
    old = service.queue.experiment_of(run)
    new = await asyncio.to_thread(parse_experiment, Options.of(old.text).added_to(text), service.lab, file)
    forecast = await asyncio.to_thread(expected_duration, new)
    if run.status.ended:
        raise InputError(f"{run.id} has ended")
    return await service.thread.call(lambda: changes.amend(service.bench, run, actor, old, new, forecast, apply=apply))


async def note(service: Service, run: Run, actor: str, text: str) -> None:
    remark = events.remark(run.id, actor, text)
    await service.thread.do(lambda: service.bench.recorder.emit(remark))
    await service.thread.call(service.bench.recorder.sync)
