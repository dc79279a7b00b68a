"""One start of one pump, followed until it is known what it delivered, or known that nobody can tell."""

import asyncio
from collections.abc import Callable

from labd.bench.instrument import RETRY_GAP, Instrument
from labd.bench.liquid.inventory import Inventory
from labd.bench.recorder import Recorder
from labd.core.errors import LabdError
from labd.store.rows import Transfer
from labd_drivers.base import Alarm, PumpState
from labd_drivers.errors import DriverError, InstrumentError
from labd_drivers.line import urgent

POLL = 0.5  # s
SILENCE = 3.0  # s without an answer, after which the pump is stopped as soon as it can be reached
COUNTER_STEP = 0.01  # mL, the coarsest that any pump counts in


class Delivery:
    """The transfer's `reason` is set by whatever makes the pump's counter worthless."""

    def __init__(self, transfer: Transfer, pump: Instrument, inventory: Inventory, recorder: Recorder) -> None:
        self.transfer = transfer
        self.stalled = False
        self.refusal: Exception | None = None  # why the pump is known not to have started
        self.stopped_by_hand = False
        self._pump, self._inventory, self._recorder = pump, inventory, recorder
        self._acknowledged = False
        self._counted_at: float | None = (
            None  # when, in this process, `confirmed` was last known to be all that had moved
        )

    def alarm(self, alarm: Alarm) -> None:
        if alarm.kind in ("stall", "fault"):
            self.stalled = True
        elif alarm.kind == "reset":
            self.doubt("the pump lost power or was reset")

    def doubt(self, reason: str) -> None:
        if not self.transfer.reason:
            self.transfer.reason = reason
            self._inventory.update(self.transfer, self.transfer.confirmed, self.transfer.uncertain)

    async def run(self, must_stop: Callable[[], bool], patience: float) -> None:
        """Start the pump, once, and see it through. The intent must be on the disk."""
        interruptions, self._counted_at = self._pump.interruptions, self._recorder.now()
        if must_stop():
            return self._close(0.0, 0.0)
        try:
            await self._pump.driver.start()
            self._acknowledged = True
        except LabdError as error:  # the guard: no byte was sent
            self.refusal = error
            return self._close(0.0, 0.0)
        except InstrumentError as error:  # a garbled reply can look like this too, so the pump is still asked
            self.refusal = error
        except DriverError as error:
            self._pump.failed(error)
        ended_by_itself = await self._follow(must_stop)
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
            except DriverError as error:
                self._pump.failed(error)
                continue
            heard = self._recorder.now()
            self.stalled |= state.stalled or (heard > deadline and state.running)
            if not state.running:
                return True
            self._progress(self._moved(state), asked)
        return False

    def _progress(self, moved: float, asked: float) -> None:
        """Book a running pump's count, if the rate allows it: no checksum guards the digits."""
        transfer = self.transfer
        if not transfer.reason and transfer.confirmed < moved <= min(
            self._reach(self._recorder.now()), transfer.requested
        ):
            self._counted_at = asked
            self._inventory.update(transfer, moved, transfer.requested - moved)

    async def settle(self, patience: float, *, unmoved_is_plausible: bool = False) -> None:
        """Stop the pump, confirm that it is idle, and only then believe its counter."""
        transfer = self.transfer
        state = await self._final_state(patience)
        if state is None:
            self.doubt("the pump could not be reached")
            return self._close(transfer.confirmed, transfer.requested - transfer.confirmed)
        moved, slack = self._moved(state), COUNTER_STEP * transfer.factor
        self.stalled |= state.stalled
        if moved > 0:
            self.refusal = None
        if moved < transfer.confirmed - slack:
            self.doubt("the pump's counter went back")
        elif moved > transfer.requested + max(slack, 0.02 * transfer.requested):
            self.doubt(f"the pump counted {moved:g} mL, more than it was asked for")
            return self._close(transfer.confirmed, moved - transfer.confirmed)
        elif (
            moved <= 0
            and not self.refusal
            and not (unmoved_is_plausible and self._reach(self._recorder.now()) < 3 * slack)
        ):
            self.doubt("the pump's counter reads zero, which it also would after a power cut")
        if transfer.reason:
            most = min(self._reach(self._recorder.now()), transfer.requested)
            return self._close(transfer.confirmed, most - transfer.confirmed)
        return self._close(max(moved, 0.0), 0.0)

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
            except DriverError as error:
                self._pump.failed(error)
            await asyncio.sleep(RETRY_GAP)
        return None

    def _moved(self, state: PumpState) -> float:
        return round((state.counter - self.transfer.baseline) * self.transfer.factor, 9)

    def _reach(self, until: float) -> float:
        """The most that can have moved by then. Over a restart no clock is trusted to narrow it."""
        transfer = self.transfer
        if self._counted_at is None or not transfer.rate:
            return transfer.requested
        return transfer.confirmed + 1.05 * transfer.rate * (until - self._counted_at) / 60 + COUNTER_STEP

    def _close(self, confirmed: float, uncertain: float) -> None:
        transfer = self.transfer
        transfer.status = "uncertain" if transfer.reason and uncertain > 1e-9 else "done"
        transfer.ended = self._recorder.now()
        self._inventory.update(transfer, confirmed, round(uncertain, 9))
