"""Reads every instrument at the lab's poll, one task for each line, so that a stuck port delays no other."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from labd.bench.channels import Channels
from labd.bench.instrument import Instrument
from labd_drivers.base import Compensated

# On a shared line each try at a dead instrument costs its neighbours a time-out.
DEAD_RETRY = 5.0  # s
BAD_READING_RETRY = 5.0  # s, so that at a slow poll one bad reading does not use up `grace`
COMPENSATION_STEP = 0.2  # K


class Sampler:
    def __init__(self, instruments: Sequence[Instrument], channels: Channels, poll: float) -> None:
        self.begun = asyncio.Event()  # every instrument has been tried once
        self._instruments, self._channels, self._poll = instruments, channels, poll
        self._next_try = dict.fromkeys(instruments, -math.inf)
        self._compensated: dict[Instrument, tuple[int, float]] = {}

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time()
        while True:
            gap = self._poll
            for instrument in self._instruments:
                values = await self._read(instrument) if loop.time() >= self._next_try[instrument] else None
                self._put(instrument, values or {})
                if values is None or any(isinstance(value, str) for value in values.values()):
                    gap = min(gap, BAD_READING_RETRY)
            self.begun.set()
            due = max(due + gap, loop.time())
            if due - (began := loop.time()) > BAD_READING_RETRY + 1 and not self._doubted():
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(due):
                        await self._channels.doubt_of([each.name for each in self._instruments])
                        await asyncio.sleep((began - loop.time()) % BAD_READING_RETRY)  # not at once: a glitch may last
            due = min(due, loop.time() + (1 if self._doubted() else math.inf))
            await asyncio.sleep(due - loop.time())
            self._channels.doubted.difference_update(each.name for each in self._instruments)

    def _doubted(self) -> bool:
        """At a slow poll, a condition that waits for a second reading gets it sooner."""
        return self._poll > BAD_READING_RETRY and any(each.name in self._channels.doubted for each in self._instruments)

    async def _read(self, instrument: Instrument) -> Mapping[str, float | str]:
        was_down = instrument.down_since is not None
        try:
            driver = await instrument.connect()
            if instrument.config.sensor and isinstance(driver, Compensated):
                await self._compensate(instrument, instrument.config.sensor)
            return await driver.read()
        except Exception as raised:  # a plug-in's bug makes one instrument unreadable, and no more
            error = instrument.failed(raised)
            if was_down and len(self._instruments) > 1:
                self._next_try[instrument] = asyncio.get_running_loop().time() + DEAD_RETRY
            return dict.fromkeys(instrument.config.channels, error.code.replace("_", " "))

    def _put(self, instrument: Instrument, values: Mapping[str, float | str]) -> None:
        for key, value in values.items():
            if not isinstance(value, str):
                slope, offset = instrument.corrections.get(key, (1.0, 0.0))
                value = value * slope + offset if math.isfinite(value) else "not a number"
            self._channels.put(f"{instrument.name}.{key}", value)

    async def _compensate(self, instrument: Instrument, channel: str) -> None:
        """Tell a pH circuit the liquid's temperature when that has moved, and after anything that may have reset it."""
        if (celsius := self._channels.celsius(channel)) is None:
            return
        interruptions, sent = self._compensated.get(instrument, (-1, celsius))
        if interruptions != instrument.interruptions or abs(celsius - sent) >= COMPENSATION_STEP:
            await instrument.driver.compensate(celsius)
            self._compensated[instrument] = (instrument.interruptions, celsius)
