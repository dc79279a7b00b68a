"""One start of one pump, followed until it is known what it delivered, or known that nobody can tell."""

import asyncio
import math
from collections.abc import Callable

from labd.bench.instrument import RETRY_GAP, Instrument
from labd.bench.liquid.inventory import Inventory
from labd.bench.liquid.valves import ValveWatch
from labd.bench.recorder import Recorder
from labd.bench.safe import Rerouted
from labd.core.errors import LabdError
from labd.store.rows import Transfer
from labd_drivers.base import Alarm, PumpState
from labd_drivers.errors import InstrumentError
from labd_drivers.line import urgent

POLL = 0.5  # s
SILENCE = 3.0  # s without an answer, after which the pump is stopped as soon as it can be reached
VALVE_PATIENCE = 30.0  # s for which a silent valve is tried once its pump has stopped
COUNTER_STEP = 0.01  # mL, the coarsest that any pump counts in
SHARP, SHARP_SHARE = 0.25, 0.02  # s, or a share of the dose: a timed one that is known this well counts as exact
ELSEWHERE = "some may have come from, or gone to, another container on the valve, so check their levels too"


class Delivery:
    """The transfer's `reason` is set by whatever makes the pump's counter worthless."""

    def __init__(self, transfer: Transfer, pump: Instrument, inventory: Inventory, recorder: Recorder) -> None:
        self.transfer = transfer
        self.stalled = False
        self.refusal: Exception | None = None  # why the pump is known not to have started
        self.stopped_by_hand = False
        self._pump, self._inventory, self._recorder = pump, inventory, recorder
        self._acknowledged = False
        self.valves: ValveWatch | None = None
        self.on_silence: Callable[[], object] = lambda: None  # the pump may be running, and does not answer
        self._counted_at: float | None = (
            None  # when, in this process, `confirmed` was last known to be all that had moved
        )

    def alarm(self, alarm: Alarm) -> None:
        if alarm.kind in ("stall", "fault"):
            self.stalled = True
        elif alarm.kind == "reset":
            self.doubt("the pump lost power or was reset")
        elif isinstance(alarm, Rerouted) and alarm.container not in (self.transfer.source, self.transfer.target):
            self.doubt(f"{alarm.text}; {ELSEWHERE}")

    def doubt(self, reason: str) -> None:
        if not self.transfer.reason:
            self.transfer.reason = reason
            self._inventory.update(self.transfer, self.transfer.confirmed, self.transfer.uncertain)

    async def run(self, must_stop: Callable[[], bool], patience: float) -> None:
        """Start the pump, once, and see it through. The intent must be on the disk."""
        interruptions, self._counted_at = self._pump.interruptions, self._recorder.now()
        if must_stop() or (self.valves and not await self.valves.look()) or must_stop():
            return self._close(0.0, 0.0)
        try:
            await self._pump.driver.start()
            self._acknowledged = True
        except LabdError as error:  # the guard: no byte was sent
            self.refusal = error
            return self._close(0.0, 0.0)
        except InstrumentError as error:  # a garbled reply can look like this too, so the pump is still asked
            self.refusal = error
        except Exception as error:
            self._pump.failed(error)
        watching = self.valves and asyncio.create_task(self.valves.follow(lambda: self.transfer.confirmed))
        try:
            ended_by_itself = await self._follow(lambda: must_stop() or bool(self.valves and self.valves.lost))
        finally:
            if watching:
                watching.cancel()
        await self.settle(patience, unmoved_is_plausible=self._acknowledged and not ended_by_itself)
        short = self.transfer.confirmed < self.transfer.requested - COUNTER_STEP * self.transfer.factor
        self.stopped_by_hand = ended_by_itself and short and interruptions == self._pump.interruptions
        return None

    async def _follow(self, must_stop: Callable[[], bool]) -> bool:
        transfer = self.transfer
        assert transfer.rate
        heard = self._recorder.now()
        expected_end = heard + transfer.requested / transfer.rate * 60
        deadline = heard + 1.5 * (expected_end - heard) + 10
        while not (must_stop() or transfer.reason or self.stalled) and self._recorder.now() - heard < SILENCE + POLL:
            await asyncio.sleep(min(POLL, max(expected_end - self._recorder.now(), 0.1)))
            asked = self._recorder.now()
            try:
                state: PumpState = await self._pump.driver.poll()
            except Exception as error:
                self._pump.failed(error)
                continue
            heard = self._recorder.now()
            self.stalled |= state.stalled or (heard > deadline and state.running)
            if not state.running:
                return True
            self._progress(self._moved(state), asked)
        if self._recorder.now() - heard >= SILENCE:
            self.on_silence()
        return False

    def _progress(self, moved: float, asked: float) -> None:
        """Book a running pump's count, if the rate allows it: no checksum guards the digits."""
        transfer = self.transfer
        if not transfer.reason and transfer.confirmed < moved <= min(self._reach(), transfer.requested):
            self._counted_at = asked
            self._inventory.update(transfer, moved, transfer.requested - moved)

    async def settle(self, patience: float, *, unmoved_is_plausible: bool = False) -> None:
        """Stop the pump, confirm that it is idle, and only then believe its counter."""
        transfer = self.transfer
        if (state := await self._final_state(patience)) is None:
            self.doubt("the pump could not be reached")
            least, most = transfer.confirmed, self._most(math.inf)
        else:
            self.stalled |= state.stalled
            least, most = self._counted(state, unmoved_is_plausible) if state.most is None else self._timed(state)
        if most > 0 and self.valves and (astray := await self.valves.conclude(VALVE_PATIENCE)):
            self.doubt(f"{astray}; {ELSEWHERE}")
            least = min(least, self.valves.vouched)
        self._close(least, most - least)

    def _timed(self, state: PumpState) -> tuple[float, float]:
        """The least and the most that a pump without a counter has moved."""
        transfer = self.transfer
        assert transfer.rate and state.most is not None  # noqa: PT018
        if math.isinf(state.most):
            self.doubt("labd ended during a dose that it was timing")
            return transfer.confirmed, self._most(self._recorder.now() - transfer.started)
        least, most = self._moved(state), state.most * transfer.factor
        sharp = max(SHARP * transfer.rate / 60, SHARP_SHARE * transfer.requested)
        if most - least > sharp:
            self.doubt("the pump has no counter, and it is not known exactly when it started or stopped")
        if transfer.reason:
            return least, most
        moved = round((least + most) / 2, 9) if self._acknowledged else 0.0
        whole = self._acknowledged and moved >= transfer.requested - sharp / 2 and least <= transfer.requested
        return (transfer.requested,) * 2 if whole else (moved, moved)

    def _most(self, seconds: float) -> float:
        """What can have moved if the pump was left to itself for so long."""
        transfer, pump_range = self.transfer, self._pump.config.pump_range
        if pump_range is None or pump_range.bounded:
            return transfer.requested
        by_the_clock = 1.05 * (transfer.rate or 0) * seconds / 60 if seconds >= 0 else math.inf
        dry = transfer.confirmed + self._inventory.levels()[transfer.source].high
        return max(transfer.requested, min(by_the_clock, dry))

    def _counted(self, state: PumpState, unmoved_is_plausible: bool) -> tuple[float, float]:
        transfer = self.transfer
        moved, slack = self._moved(state), COUNTER_STEP * transfer.factor
        if moved > 0:
            self.refusal = None
        if moved < transfer.confirmed - slack:
            self.doubt("the pump's counter went back")
        elif moved > transfer.requested + max(slack, 0.02 * transfer.requested):
            self.doubt(f"the pump counted {moved:g} mL, more than it was asked for")
            return transfer.confirmed, moved
        elif moved <= 0 and not self.refusal and not (unmoved_is_plausible and self._reach() < 3 * slack):
            self.doubt("the pump's counter reads zero, which it also would after a power cut")
        if transfer.reason:
            return transfer.confirmed, min(self._reach(), transfer.requested)
        return (max(moved, 0.0),) * 2

    async def _final_state(self, patience: float) -> PumpState | None:
        deadline, driver = self._recorder.now() + patience, self._pump.driver
        while self._recorder.now() < deadline:
            try:
                with urgent():
                    await driver.stop()
                await self._pump.connect()  # it may have been swapped
                first, second = await driver.poll(), await driver.poll()
                if first.counter == second.counter and not second.running:
                    return first  # type: ignore[no-any-return]
            except Exception as error:
                self._pump.failed(error)
            await asyncio.sleep(RETRY_GAP)
        return None

    def _moved(self, state: PumpState) -> float:
        return round((state.counter - self.transfer.baseline) * self.transfer.factor, 9)

    def _reach(self) -> float:
        """The most that can have moved by now. Over a restart no clock is trusted to narrow it."""
        transfer = self.transfer
        if self._counted_at is None or not transfer.rate:
            return transfer.requested
        return transfer.confirmed + 1.05 * transfer.rate * (self._recorder.now() - self._counted_at) / 60 + COUNTER_STEP

    def _close(self, confirmed: float, uncertain: float) -> None:
        transfer = self.transfer
        transfer.status = "uncertain" if transfer.reason and uncertain > 1e-9 else "done"
        transfer.ended = self._recorder.now()
        self._inventory.update(transfer, confirmed, round(uncertain, 9))
