"""/metrics. Every label takes its values from the lab file or from a fixed list, so series do not pile up."""

import asyncio
import contextlib

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics, generate_latest

from labd.core.errors import LabdError
from labd.service.metrics.gauges import Snapshot, bench_gauges
from labd.service.metrics.runs import RunMetrics
from labd.service.metrics.tallies import Tallies
from labd.service.service import Service
from labd.store.space import space

DISK_TIMEOUT = 2.0  # s


class Metrics:
    def __init__(self, service: Service) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._service = service
        self._registry = CollectorRegistry()
        self._runs = RunMetrics(service)
        ProcessCollector(registry=self._registry)
        service.listeners += [Tallies(service, self._registry).notice, self._runs.notice]

    async def render(self) -> bytes:
        """Prometheus's text format, version 0.0.4."""
        now = Snapshot()
        await self._service.thread.do(lambda: bench_gauges(self._service, now))
        with contextlib.suppress(LabdError, OSError):  # a failing disk is when the other metrics matter most
            async with asyncio.timeout(DISK_TIMEOUT):
                disk = await asyncio.to_thread(space, self._service.store.folder)
                now.add("labd_store_size_bytes", disk.used)
                now.add("labd_disk_free_bytes", disk.free)
                now.add("labd_disk_low", disk.free < self._service.lab.storage.warn_below)
                await self._runs.refresh()
        self._runs.add_to(now)
        return generate_latest(now) + generate_latest(self._registry)
