"""Making the instruments safe when no daemon answers. This needs no store, and no room on the disk."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from labd.bench.instrument import OpenTransport, disarm_pumps, make_instruments, make_lines
from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Background
from labd.bench.safe import SafeState
from labd.config.instrument import InstrumentConfig
from labd.core.events import Event, Unconfirmed
from labd_drivers.base import Alarm
from labd_drivers.line import Line

FORMER = "the former "  # before the name of one that the lab file now uses for another
MOVED = " (at its old port)"  # after the name of an instrument that the lab file now has elsewhere


@dataclass
class OfflineStop:
    """The result of `make_safe`."""

    unconfirmed: dict[str, str] = field(default_factory=dict)  # instrument -> why, and what to do
    alarms: list[tuple[str, Alarm]] = field(default_factory=list)


class _Unrecorded(Recorder):
    """A recorder without a store. It only collects the instruments that did not confirm."""

    def __init__(self, stop: OfflineStop) -> None:
        super().__init__(cast(Any, None), "", time.time(), 0)
        self._stop = stop

    def emit(self, event: Event) -> None:
        if isinstance(event, Unconfirmed):
            self._stop.unconfirmed[event.instrument] = f"{event.message}. {event.remedy}"


async def make_safe(
    configs: Mapping[str, InstrumentConfig],
    open_transport: OpenTransport = lambda port: None,
    shared: Mapping[str, Line] = {},
) -> OfflineStop:
    """`shared` are lines that a bench has open, by port. They are used where they fit, and left open."""
    stop = OfflineStop()
    recorder, background = _Unrecorded(stop), Background(lambda error: None)  # a task that dies stays unconfirmed
    lines = make_lines({name: each for name, each in configs.items() if each.port not in shared}, open_transport)
    instruments = make_instruments(configs, {**lines, **shared}, recorder)
    for instrument in instruments.values():
        instrument.on_alarm = lambda instrument, alarm: stop.alarms.append((instrument.name, alarm))
    await SafeState(instruments, recorder, background).apply(instruments)
    await background.cancel()
    await disarm_pumps(each for name, each in instruments.items() if name not in stop.unconfirmed)
    await asyncio.gather(*(line.close() for line in lines.values()))
    return stop
