"""The service with its HTTP server, alerts, inbox and watchdog. `labd serve` and `labd run` differ only in `mode`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from labd.bench.commissioning import tracing
from labd.config.lab import Lab
from labd.core.background import beside, detached
from labd.core.events import Event
from labd.core.pauses import short_pauses
from labd.runs.inbox import Inbox
from labd.service.alerts import alerting
from labd.service.api.server import serving
from labd.service.control.contact import save_lab_copy
from labd.service.control.left_on import departed_from, note_left_on
from labd.service.control.patience import PATIENCE, within
from labd.service.disk import prune_daily, warn_of_low_disk
from labd.service.metrics import Metrics
from labd.service.service import Mode, Service, open_service
from labd.service.systemd.notify import notifying
from labd.service.windows import awake

if TYPE_CHECKING:
    from labd.service.simulation import SimulatedBench


def watching_inbox(service: Service) -> AbstractAsyncContextManager[None]:
    if not service.lab.inbox:
        return nullcontext()
    inbox = Inbox(service.thread, service.bench, service.results, service.lab.inbox)
    service.listeners.append(inbox.notice)
    return beside(inbox.watch())


@asynccontextmanager
async def hosted(
    lab: Lab,
    folder: Path,
    mode: Mode,
    listen: str,
    world: "SimulatedBench | None" = None,
    listeners: Sequence[Callable[[Event], None]] = (),
    trace: Path | None = None,
) -> AsyncIterator[Service]:
    """`listen` is HOST:PORT; port 0 takes any that is free. Leaving the block makes the bench safe before all else."""
    async with AsyncExitStack() as stack:
        service = await stack.enter_async_context(open_service(lab, folder, mode, world, listeners, start=False))
        if world is None:
            stack.enter_context(awake())
            stack.enter_context(short_pauses())
        stack.enter_context(tracing(lab, service.bench.lines, trace))
        metrics, departed = Metrics(service), departed_from(lab, folder) if world is None else {}
        # These two start first and end last. A trip during the start, or a heater that does not confirm at the end,
        # needs an alert, and a port that is taken must fail the start before any instrument is touched.
        await stack.enter_async_context(alerting(service))
        await stack.enter_async_context(serving(service, listen, metrics))
        try:
            if world is None:
                note_left_on(folder, lab, [*lab.instruments, *departed])
                save_lab_copy(folder, lab)
            await service.start(departed)
            await stack.enter_async_context(watching_inbox(service))
            await stack.enter_async_context(beside(warn_of_low_disk(service)))
            await stack.enter_async_context(beside(prune_daily(service)))
            await stack.enter_async_context(notifying(service))
            yield service
        finally:
            await asyncio.shield(service.close())
            if world is None and service.bench.sessions.driving:
                await detached(lambda: within(PATIENCE, lambda: note_left_on(folder, lab, service.unconfirmed), None))
