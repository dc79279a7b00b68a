"""Delivers each dose at most once. A hold, a restart or a pump without a watchdog splits it into several transfers."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from labd.bench.gate import Gate, Rules
from labd.bench.instrument import Instrument
from labd.bench.liquid.inventory import Inventory
from labd.bench.liquid.reservations import Reservations
from labd.bench.liquid.stock import Bounds
from labd.bench.liquid.transfer import Delivery
from labd.bench.liquid.valves import Valves, ValveWatch
from labd.bench.recorder import Recorder
from labd.bench.running_action import RunningAction
from labd.bench.runtime.beat import Beat
from labd.bench.runtime.tasks import Background
from labd.bench.safe import SafeState
from labd.bench.session import Session
from labd.config.lab import Lab
from labd.config.limits import DUST
from labd.config.route import Route
from labd.core import events
from labd.core.errors import Failed, InputError, LabdError
from labd.core.text import figure
from labd.store.rows import Transfer
from labd_drivers.base import Alarm

SLICE = 30.0  # s per transfer of a pump without a watchdog, which limits how long it runs on if labd dies
MAX_EMPTY_STARTS = 3  # starts in a row that move nothing
SETTLE_TIMEOUT = 8.0  # s for which an interrupted action waits to learn what its pump delivered
BY_HAND_TIMEOUT = 1800.0  # s
SMALLEST_BY_HAND = 0.001  # mL: nobody is asked for a smaller remainder
SETTLE = "Look at the bench, then run `labd clear`. Add `--delivered VOLUME` if you know what the whole dose delivered."


@dataclass
class Dosing:
    _lab: Lab
    _instruments: Mapping[str, Instrument]
    _recorder: Recorder
    _inventory: Inventory
    _gate: Gate
    _safe: SafeState
    _outputs: Valves
    _background: Background
    _beat: Beat
    _sessions: Mapping[str, Session]

    def __post_init__(self) -> None:
        self._reservations = Reservations(self._lab, self._inventory, self._recorder.now)
        self._under_way: dict[str, tuple[Delivery, asyncio.Task[None]]] = {}  # by pump

    def recover(self) -> None:
        """Settle, from each pump's counter, the transfers that an earlier process left open."""
        for transfer in [each for each in self._inventory.unsettled.values() if each.status == "open"]:
            if pump := self._instruments.get(transfer.pump):
                delivery = Delivery(transfer, pump, self._inventory, self._recorder)
                self._watch(delivery, self._background.spawn(self._settle_after_restart(delivery)))
            else:
                transfer.status, transfer.reason = "uncertain", "the pump is no longer in the lab file"
                transfer.ended = self._recorder.now()  # without an end, it would drop out of the `per_hour` count
                self._inventory.update(transfer, transfer.confirmed, transfer.uncertain)

    async def _settle_after_restart(self, delivery: Delivery) -> None:
        transfer = delivery.transfer
        if valves := self._lab.instruments[transfer.pump].valves:
            await self._safe.confirm([each.partition(".")[0] for each in valves])  # that reports where it found them
            with suppress(InputError):  # the lab file has other containers by now
                route = self._lab.route(transfer.pump, transfer.source, transfer.target)
                delivery.valves = ValveWatch(route, self._instruments, self._recorder.now)
                delivery.valves.restarted, delivery.valves.vouched = True, transfer.confirmed
        await delivery.settle(self._lab.resume_within)
        if transfer.status == "done":
            found = f"{figure(transfer.confirmed)} of {figure(transfer.requested)} mL had gone into {transfer.target}"
            message = f"labd stopped during a dose of {transfer.pump}. The pump's own count shows that {found}"
            self._recorder.emit(events.Counted(f"{message}, so that is not given again", run=self._run_of(transfer)))

    def delivery(self, pump: str) -> Delivery | None:
        return self._under_way[pump][0] if pump in self._under_way else None

    def alarm(self, pump: Instrument, alarm: Alarm) -> None:
        if delivery := self.delivery(pump.name):
            delivery.alarm(alarm)

    async def finish(self) -> None:
        """Wait briefly for the counters of pumps that were just stopped to be read."""
        if tasks := [task for _, task in self._under_way.values()]:
            await asyncio.wait(tasks, timeout=SETTLE_TIMEOUT)

    async def deliver(
        self,
        act: RunningAction,
        route: Route,
        volume: float,
        rate: float | None = None,
        *,
        dose: str = "",
        emptying: bool = False,
        timeout: float | None = None,
    ) -> Bounds:
        """Deliver what is still missing of `volume`, and return all that this dose has moved.

        An action that gives several doses names each with its own `dose` id. `timeout` is how long a person may take.
        """
        pump, dose, owner, empty_starts = route.pump, dose or act.entry.id, act.session.owner, 0
        while True:
            await self._wait_until_free(act, route)
            moved, driven = self._inventory.moved(owner, dose), self._instruments.get(pump)
            # A person who has been asked may be pouring already, even if the lab file has a pump for it by now.
            by_hand = driven is None or act.entry.progress.get("by_hand") == dose or act.awaits(dose)
            factor = driven.factor if driven else 1.0
            if not (moved.high or emptying or by_hand):
                Rules(self._lab, {}).smallest_dose(pump, volume, factor)
            left = volume - moved.high
            if left <= (SMALLEST_BY_HAND if by_hand and moved.high else DUST):
                return moved
            if not (by_hand or self._next_part(pump, left, None)):
                return moved
            rules = self._gate.admit(act.session, pump)
            rate = None if by_hand else rules.rate(pump, rate, factor)
            with (
                self._reservations.reserve(rules, owner, route, dose, volume, rate, emptying=emptying),
                self._outputs.reserve(route.valves, pump),
            ):
                if rate is None:
                    return await self._by_hand(act, route, dose, left, timeout or BY_HAND_TIMEOUT)
                while not act.held and (part := self._next_part(pump, volume - moved.high, rate)) > 0:
                    await self._transfer(act, route, self._new_transfer(act, route, dose, part, rate))
                    before, moved = moved, self._inventory.moved(owner, dose)
                    empty_starts = 0 if moved.high > before.high or act.held else empty_starts + 1
                    if empty_starts >= MAX_EMPTY_STARTS:
                        raise Failed(f"{pump} does not start; it has delivered {moved}")

    async def _wait_until_free(self, act: RunningAction, route: Route) -> None:
        """Wait for holds to lift, for a transfer that is being settled and, in a run, for its pump and its valves."""
        pump = route.pump
        while True:
            await act.ready()
            busy = self._reservations.reserved(pump) or bool(self._outputs.routing.keys() & route.valves.keys())
            if busy and not act.manual:
                await self._beat.wait()
            elif pump in self._under_way and not busy:
                await asyncio.wait([self._under_way[pump][1]])
            else:
                return

    def _next_part(self, name: str, left: float, rate: float | None) -> float:
        pump = self._instruments[name]
        pump_range = pump.config.pump_range
        assert pump_range
        if rate and pump_range.bounded and not pump_range.watchdog:
            part = max(rate * SLICE / 60, 2 * pump_range.min_volume * pump.factor)
            left = part if left >= 2 * part else left  # never leave a tail that is too small to deliver
        return float(pump.driver.deliverable(left / pump.factor) * pump.factor) if left > 0 else 0.0

    def _new_transfer(self, act: RunningAction, route: Route, dose: str, volume: float, rate: float | None) -> Transfer:
        entry = act.entry
        number = entry.progress["transfers"] = entry.progress.get("transfers", 0) + 1
        act.save()
        return Transfer(
            id=f"{entry.id}#{number}",
            bench=entry.bench,
            owner=act.session.owner,
            action=entry.id,
            dose=dose,
            pump=route.pump,
            source=route.source,
            target=route.into,
            before=self._inventory.moved(act.session.owner, dose).low,
            requested=volume,
            rate=rate,
            started=self._recorder.now(),
        )

    async def _transfer(self, act: RunningAction, route: Route, transfer: Transfer) -> None:
        pump = self._instruments[transfer.pump]
        assert transfer.rate
        for valve, position in route.valves.items():
            await self._outputs.turn(act.session, valve, position)
        valves = ValveWatch(route, self._instruments, self._recorder.now) if route.valves else None
        volume, rate, transfer.factor = transfer.requested / pump.factor, transfer.rate / pump.factor, pump.factor
        transfer.baseline = await pump.insist(lambda driver: driver.prepare(volume, rate), self._lab.grace)
        transfer.uncertain = transfer.requested
        delivery, abandoned = Delivery(transfer, pump, self._inventory, self._recorder), False
        delivery.valves = valves
        if not pump.config.pump_range or not pump.config.pump_range.bounded:  # a person has to hear of that at once
            delivery.on_silence = lambda: self._background.spawn(self._safe.apply([pump.name]))

        async def run() -> None:
            self._inventory.begin(transfer)
            await self._recorder.try_sync()
            unjournalled, prepared = self._recorder.failure is not None, pump.up
            await delivery.run(lambda: abandoned or unjournalled or not prepared or act.held, self._lab.resume_within)

        # A task of its own, so that the pump is stopped and counted however often the action is interrupted.
        task = self._watch(delivery, self._background.spawn(run()))
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            abandoned = True
            self._safe.begin([pump.name])
            await asyncio.wait([task], timeout=SETTLE_TIMEOUT)
            raise
        await self._recorder.sync()
        self._handle_early_end(act, delivery)

    def _watch(self, delivery: Delivery, task: asyncio.Task[None]) -> asyncio.Task[None]:
        def ended(_: object) -> None:
            del self._under_way[delivery.transfer.pump]
            if delivery.transfer.status == "uncertain":
                self._report(delivery.transfer)

        self._under_way[delivery.transfer.pump] = delivery, task
        task.add_done_callback(ended)
        return task

    def _handle_early_end(self, act: RunningAction, delivery: Delivery) -> None:
        """Deal with a transfer that ended early for a reason other than labd's own."""
        transfer = delivery.transfer
        if isinstance(delivery.refusal, LabdError):
            raise delivery.refusal
        if delivery.refusal and not transfer.reason:
            raise Failed(f"{transfer.pump} refused to start: {delivery.refusal}")
        if transfer.status == "uncertain" and act.manual:  # a run is held for it
            raise Failed(f"{self.describe(transfer)}. {SETTLE}")
        if transfer.status == "done" and (delivery.stalled or delivery.stopped_by_hand):
            # Never retry before a person has looked: the line may be clogged, or someone stopped it on purpose.
            what = "stalled" if delivery.stalled else "was stopped at the instrument"
            reason = f"{transfer.pump} {what} after {self._inventory.moved(transfer.owner, transfer.dose)}"
            if act.manual:
                raise Failed(reason)
            remedy = "Check the syringe and the line. `labd resume` delivers the rest."
            act.session.hold(f"pump/{transfer.pump}", reason, remedy)

    async def _by_hand(self, act: RunningAction, route: Route, dose: str, volume: float, timeout: float) -> Bounds:
        pump = route.pump
        message = f"Move {figure(volume)} mL from {route.source} into {route.into}, and confirm"
        act.entry.progress["by_hand"] = dose
        act.save()
        try:
            question = await act.ask(dose, "dose", message, timeout, {}, subject=pump)
        except asyncio.CancelledError:
            if not self._gate.closing:  # at a shutdown the question stays open
                self._book_by_hand(act, route, dose, volume, sure=False)
            raise
        if question.status == "no":
            raise Failed(f"{question.actor} declined to move {figure(volume)} mL into {route.into}")
        self._book_by_hand(act, route, dose, volume, sure=question.status == "yes")
        if question.status != "yes":
            raise Failed(f"nobody confirmed moving {figure(volume)} mL into {route.into} in time")
        message = f"{question.actor} moved {figure(volume)} mL into {route.into}"
        self._recorder.emit(events.Poured(message, run=act.entry.run, actor=question.actor, pump=pump, volume=volume))
        return self._inventory.moved(act.session.owner, dose)

    def _book_by_hand(self, act: RunningAction, route: Route, dose: str, volume: float, *, sure: bool) -> None:
        """Record a dose by hand. Unconfirmed, it counts as uncertain: the person may have poured and walked away."""
        transfer = self._new_transfer(act, route, dose, volume, None)
        transfer.ended = self._recorder.now()
        if sure:
            transfer.status, transfer.confirmed = "done", volume
        else:
            transfer.status, transfer.uncertain, transfer.reason = "settled", volume, "nobody confirmed it"
        self._inventory.begin(transfer)

    def doubt(self, act: RunningAction, route: Route, counted: Bounds, seen: float, reason: str) -> None:
        """What a pump `counted` differs from what was `seen`. The difference is uncertain until a person settles it."""
        unseen, beyond = max(counted.low - seen, 0.0), max(seen - counted.high, 0.0)
        transfer = self._new_transfer(act, route, act.entry.id, 0.0, None)
        transfer.status, transfer.reason, transfer.ended = "uncertain", reason, self._recorder.now()
        transfer.before, transfer.confirmed, transfer.uncertain = counted.low, -unseen, unseen + beyond
        self._inventory.begin(transfer)
        self._report(transfer)

    def describe(self, transfer: Transfer) -> str:
        return f"uncertain dose from {transfer.pump}: {self._whole_dose(transfer)}; {transfer.reason}"

    def _whole_dose(self, transfer: Transfer) -> Bounds:
        return Bounds(transfer.before + transfer.confirmed, transfer.before + transfer.most)

    def _run_of(self, transfer: Transfer) -> str | None:
        return session.run if (session := self._sessions.get(transfer.owner)) else None

    def _report(self, transfer: Transfer) -> None:
        run = self._run_of(transfer)
        self._recorder.emit(events.Uncertain(self.describe(transfer), run=run, pump=transfer.pump, remedy=SETTLE))
        self.hold_for_uncertain()

    def hold_for_uncertain(self) -> None:
        for transfer in self._inventory.uncertain():
            for session in self._sessions.values():
                if session.run and transfer.pump in session.claims:
                    session.hold(events.UNCERTAIN + transfer.pump, self.describe(transfer), SETTLE)

    def settle(self, actor: str, transfer: Transfer, delivered: float | None) -> list[str]:
        """Settle an uncertain dose at the total that a person gives, or else at the most that it can have been."""
        whole = self._whole_dose(transfer)
        if delivered is not None and not whole.low - 0.005 <= delivered <= whole.high + 0.005:
            bounds = f"between {figure(whole.low)} and {figure(whole.high)} mL"
            raise InputError(f"that dose was {bounds}; if it was not, run `labd clear`, then `labd refill`")
        transfer.status = "settled"
        if delivered is None:
            self._inventory.update(transfer, transfer.confirmed, transfer.uncertain)
        else:
            self._inventory.update(transfer, delivered - transfer.before, 0.0)
        note = f"the dose from {transfer.pump} counts as {figure(self._whole_dose(transfer).high)} mL"
        self._recorder.emit(events.Settled(note, run=self._run_of(transfer), actor=actor, pump=transfer.pump))
        if not self._inventory.uncertain(transfer.pump):
            for session in self._sessions.values():
                session.lift(events.UNCERTAIN + transfer.pump, actor)
        return [note]
