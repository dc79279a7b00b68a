"""The safe state with no bench round it, for when no daemon answers. It needs no store, and no room on the disk."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from labd.bench.bench import Bench
from labd.bench.instrument import make_instruments, make_lines
from labd.bench.liquid.transfer import Delivery
from labd.bench.recorder import Recorder
from labd.bench.runtime.tasks import Background
from labd.bench.safe import SafeState
from labd.config.lab import Lab
from labd.store.store import Store
from labd_drivers.base import Alarm
from labd_drivers.errors import DriverError


@dataclass
class OfflineStop:
    """What came of making the instruments safe."""

    unconfirmed: dict[str, str] = field(default_factory=dict)  # instrument -> why, and what to do
    alarms: list[tuple[str, Alarm]] = field(default_factory=list)

    def pass_on_alarms(self, bench: Bench) -> None:
        """A pump tells only once that it was reset, and its open dose is settled by a later process."""
        for name, alarm in self.alarms:
            bench.instruments[name].driver.on_alarm(alarm)
            for transfer in list(bench.inventory.unsettled.values()):
                if transfer.pump == name and transfer.status == "open":
                    Delivery(transfer, bench.instruments[name], bench.inventory, bench.recorder).alarm(alarm)


class _Unrecorded(Recorder):
    def __init__(self, halt: OfflineStop) -> None:
        super().__init__(cast(Store, None), "", time.time(), 0)
        self._halt = halt

    def emit(self, kind: str, message: str, **data: Any) -> None:
        if kind == "unconfirmed":
            self._halt.unconfirmed[data["instrument"]] = f"{message}. {data['remedy']}"


async def make_safe(lab: Lab) -> OfflineStop:
    halt = OfflineStop()
    recorder, background = _Unrecorded(halt), Background(lambda error: None)  # its instrument stays unconfirmed
    lines = make_lines(lab, lambda port: None)
    instruments = make_instruments(lab, lines, recorder)
    for instrument in instruments.values():
        instrument.on_alarm = lambda instrument, alarm: halt.alarms.append((instrument.name, alarm))
    await SafeState(instruments, recorder, background).apply(instruments)
    await background.cancel()
    for name in (instruments.keys() & set(lab.having("pump"))) - halt.unconfirmed.keys():
        with suppress(DriverError):
            await instruments[name].driver.release()  # unpolled, its watchdog would sound its alarm
    await asyncio.gather(*(line.close() for line in lines.values()))
    return halt
