"""The observer's summary of a channel's latest readings, for the API and for MCP."""

import asyncio
import math

from labd.core.errors import InputError
from labd.core.observation import Observation
from labd.core.quantity import convert
from labd.observe import observe
from labd.service.service import Service

WINDOW, LONGEST_WINDOW = "5 min", 24 * 3600
MAX_READINGS = 100_000  # in one observation


class Recent(Observation):
    channel: str
    unit: str


async def recent(service: Service, channel: str, over: str) -> Recent:
    """What the observer makes of a channel's latest readings."""
    bench, info, seconds = service.bench, service.lab.channel(channel), convert(over, "s")
    longest = min(LONGEST_WINDOW, MAX_READINGS * service.lab.poll)
    if not 0 < seconds <= longest:
        raise InputError(f"an observation looks back over more than 0 s and at most {longest:g} s")
    await service.thread.call(bench.recorder.try_sync)
    now, latest = await service.thread.do(lambda: (bench.now(), bench.channels.reading(channel)))

    def look() -> Observation:
        series = service.store.readings.register(bench.name, channel, info.unit.text)
        readings = list(service.store.readings.between(series, now - seconds, now))
        if info.counted and not readings:  # a count is stored only when it changes
            readings = [latest]
        values = [math.nan if each.value is None else each.value for each in readings]
        return observe([each.at for each in readings], values, unit=info.unit.text)

    return Recent(**dict(await asyncio.to_thread(look)), channel=channel, unit=info.unit.text)
