"""Warns before the disk is full, and prunes if the lab file asks for it."""

import asyncio
from collections import deque
from contextlib import suppress

import structlog

from labd.core import events
from labd.core.background import detached
from labd.core.errors import StoreError
from labd.service.service import Service
from labd.store.pruning import BREATH, prune
from labd.store.space import size, space

log = structlog.get_logger()

LOOK_EVERY = 60.0  # s
DAY = 86400.0  # s


class DiskWatch:
    """Decides when to warn: once free space is below `least` bytes, then daily and whenever it has halved."""

    def __init__(self, least: int) -> None:
        self._least = least
        self._seen: deque[tuple[float, int]] = deque(maxlen=360)
        self._warned: tuple[float, int] | None = None

    def due(self, now: float, free: int) -> bool:
        self._seen.append((now, free))
        if free > 1.2 * self._least:  # hysteresis, or every file that comes and goes would warn again
            self._warned = None
        if free >= self._least or (self._warned and now - self._warned[0] < DAY and 2 * free >= self._warned[1]):
            return False
        self._warned = now, free
        return True

    @property
    def left(self) -> float | None:
        """Estimated seconds until the disk is full. None unless it has been filling over at least ten minutes."""
        (then, before), (now, free) = self._seen[0], self._seen[-1]
        return free * (now - then) / (before - free) if before > free and now - then >= 600 else None


async def warn_of_low_disk(service: Service) -> None:
    watch = DiskWatch(service.lab.storage.warn_below)
    folder, loop = service.store.folder, asyncio.get_running_loop()

    def warn(free: int) -> None:
        message = f"only {size(free)} is free on the disk of {folder}"
        remedy = "Free some space. `labd prune` thins or deletes old readings."
        service.bench.recorder.emit(events.DiskLow(message, free=free, left=watch.left, remedy=remedy))

    while True:
        with suppress(OSError):  # the recorder reports a failing disk
            free = (await detached(lambda: space(folder))).free
            if watch.due(loop.time(), free):
                service.thread.loop.call_soon_threadsafe(warn, free)
        await asyncio.sleep(LOOK_EVERY)


async def prune_daily(service: Service) -> None:
    """Prune only this bench's readings, so that a simulation never deletes a real bench's."""
    config, bench = service.lab.storage, service.bench
    while config.thin_after or config.delete_after:
        thin, delete = (age and bench.now() - age for age in (config.thin_after, config.delete_after))
        pieces, removed = prune(service.store, bench.name, thin_before=thin, delete_before=delete), 0
        try:
            while (count := await asyncio.to_thread(next, pieces, None)) is not None:
                removed += count
                await asyncio.sleep(BREATH)
        except StoreError as error:
            log.warning("pruning failed", error=str(error))
        if removed:
            message = f"{removed} old readings were removed, as `storage:` in the lab file asks"
            service.thread.loop.call_soon_threadsafe(bench.recorder.emit, events.Pruned(message))
        await asyncio.sleep(DAY)
