"""Where the liquid is, and how much each pump has moved. All of it follows from transfers and refills."""

import math
from collections import defaultdict, deque

from labd.bench.channels import Channels
from labd.bench.liquid.hourly import HOUR
from labd.bench.liquid.stock import Bounds, Levels, move, starting_levels
from labd.bench.recorder import Recorder
from labd.config.lab import Lab
from labd.core import events
from labd.core.errors import InputError, NotFound
from labd.core.text import figure
from labd.store.rows import Transfer

LOW = 0.1  # of capacity: this little stock, or room for waste, is worth an alert


def _keys(transfer: Transfer) -> set[str]:
    return {transfer.pump, transfer.action, transfer.dose}


class Inventory:
    """Confirmed volumes are booked at once. Uncertain ones count against every limit and level until settled."""

    def __init__(self, lab: Lab, recorder: Recorder, channels: Channels, remembered: dict[str, list[float]]) -> None:
        self._lab, self._recorder, self._channels = lab, recorder, channels
        self._levels = starting_levels(lab, remembered)
        self._table = recorder.store.transfers
        self._tallies: dict[str, defaultdict[str, Bounds]] = {}  # owner -> pump, action or dose -> moved
        self._liquid: dict[str, defaultdict[str, Bounds]] = {}  # the same, without air
        self._recent: defaultdict[str, deque[Transfer]] = defaultdict(deque)
        self._delivered = dict.fromkeys(lab.having("pump"), 0.0)
        self.unsettled = {each.id: each for each in self._table.unsettled(recorder.bench)}
        self.dosed = dict(self._delivered)  # confirmed, since this process began
        now = recorder.now()
        ended = self._table.ended_after(recorder.bench, now - HOUR)
        for transfer in ({each.id: each for each in ended} | self.unsettled).values():
            transfer.ended = transfer.ended and min(transfer.ended, now)  # the clock may have been set back
            self._recent[transfer.pump].append(transfer)
        self._remember()

    def publish(self) -> None:
        """Give the `.volume` and `.delivered` channels a reading. They get another whenever they change."""
        for name in self._lab.containers:
            self._channels.put(f"{name}.volume", sum(self._levels[name]) / 2)
        for pump, volume in self._delivered.items():
            self._channels.put(f"{pump}.delivered", volume)

    def levels(self) -> Levels:
        levels = dict(self._levels)
        for transfer in self.unsettled.values():
            move(levels, transfer.source, transfer.target, 0, transfer.uncertain)
        return levels

    def uncertain(self, pump: str | None = None) -> list[Transfer]:
        """Transfers that wait for a person. Each locks its pump."""
        return [each for each in self.unsettled.values() if each.status == "uncertain" and pump in (None, each.pump)]

    def last_hour(self, pump: str) -> deque[Transfer]:
        """The pump's transfers that reach into the last hour."""
        recent, now = self._recent[pump], self._recorder.now()
        while recent and (ended := recent[0].ended) is not None and ended < now - HOUR:
            recent.popleft()
        return recent

    def moved_within(self, pump: str, seconds: float) -> bool:
        """Whether the pump is running, or was in the last seconds."""
        recent = self._recent[pump]
        return bool(recent) and (recent[-1].ended or math.inf) > self._recorder.now() - seconds

    async def follow(self, owner: str, pumps: list[str]) -> None:
        """Start tallying for an owner, from what it has moved before."""
        unsettled = dict(self.unsettled)  # these may be settled while the store is read
        await self._recorder.try_sync()
        bench = self._recorder.bench
        past, earlier = await self._recorder.read(lambda: self._table.past_and_present(bench, owner, unsettled))
        self._tallies[owner], self._liquid[owner] = defaultdict(Bounds), defaultdict(Bounds)
        for pump, *sums in past:
            self._tally(owner, {pump}, *sums)
        for transfer in ({each.id: each for each in earlier} | unsettled).values():
            if transfer.owner == owner:
                self._tally(owner, _keys(transfer), transfer.confirmed, transfer.most, transfer.air, transfer.maybe_air)
        self.start_counting(owner, pumps)

    def start_counting(self, owner: str, pumps: list[str]) -> None:
        """From now on their `.delivered` channels show this owner's doses."""
        for pump in pumps:
            self._delivered[pump] = self.liquid(owner, pump).low
        self.publish()

    def forget(self, owner: str) -> None:
        self._tallies.pop(owner, None)
        self._liquid.pop(owner, None)

    def moved(self, owner: str, key: str) -> Bounds:
        """What an owner has moved with one pump, in one action or in one dose: `key` is that name or id."""
        return self._tallies[owner].get(key, Bounds()) if owner in self._tallies else Bounds()

    def liquid(self, owner: str, key: str) -> Bounds:
        """`moved`, without the air that a pump draws from an empty source. Limits count that too; reports do not."""
        return self._liquid[owner].get(key, Bounds()) if owner in self._liquid else Bounds()

    def begin(self, transfer: Transfer) -> None:
        """Book a transfer as it stands."""
        self.last_hour(transfer.pump).append(transfer)
        confirmed, uncertain = transfer.confirmed, transfer.uncertain
        transfer.confirmed = transfer.uncertain = 0.0
        self.update(transfer, confirmed, uncertain)

    def update(self, transfer: Transfer, confirmed: float, uncertain: float) -> None:
        """Book what is now known of a transfer. Once it is closed, what is still uncertain stays in the levels."""
        gain, before = confirmed - transfer.confirmed, dict(self._levels)
        there = self._levels[transfer.source]
        air = max(gain - there.high, 0.0)
        maybe_air = max(gain - there.low, 0.0) - air
        self._tally(transfer.owner, _keys(transfer), gain, confirmed + uncertain - transfer.most, air, maybe_air)
        transfer.confirmed, transfer.uncertain = confirmed, uncertain
        transfer.air, transfer.maybe_air = round(transfer.air + air, 9), round(transfer.maybe_air + maybe_air, 9)
        closed = transfer.status in ("done", "settled")
        move(self._levels, transfer.source, transfer.target, gain, uncertain if closed else 0)
        self.unsettled[transfer.id] = transfer
        if closed:
            del self.unsettled[transfer.id]
        self._recorder.save(self._table, transfer.id, transfer)
        self._remember()
        if gain and transfer.pump in self._delivered:
            self._delivered[transfer.pump] += gain - air - maybe_air
            self.dosed[transfer.pump] += max(gain - air - maybe_air, 0)
            self._channels.put(f"{transfer.pump}.delivered", self._delivered[transfer.pump])
            for name in {transfer.source, transfer.target} & self._lab.containers.keys():
                self._channels.put(f"{name}.volume", sum(self._levels[name]) / 2)
        self._warn_if_low(before)

    def refill(self, container: str, volume: float, actor: str) -> None:
        """Set a container's level to what a person says it holds."""
        if container not in self._lab.containers:
            raise NotFound("container", container, self._lab.containers)
        capacity = self._lab.containers[container].capacity
        if not 0 <= volume <= capacity:
            raise InputError(f"{container} can hold 0 to {figure(capacity)} mL, not {figure(volume)} mL")
        for transfer in self.unsettled.values():
            if container in (transfer.source, transfer.target):
                step = "pause the run" if transfer.status == "open" else "settle that with `labd clear`"
                raise InputError(f"a dose of {transfer.pump} is not yet accounted for; {step} first")
        before, self._levels[container] = self._levels[container], Bounds(volume, volume)
        self._remember()
        self._channels.put(f"{container}.volume", volume)
        message = f"{container} now holds {figure(volume)} mL; it held {before}"
        self._recorder.emit(events.Refill(message, actor=actor, container=container, volume=volume))

    def _tally(self, owner: str, keys: set[str], low: float, high: float, air: float, maybe_air: float) -> None:
        if (tally := self._tallies.get(owner)) is not None:
            liquid = self._liquid[owner]
            for key in keys:
                tally[key] = tally[key].plus(low, high)
                liquid[key] = liquid[key].plus(low - air - maybe_air, high - air)

    def _remember(self) -> None:
        self._recorder.remember("levels", dict(self._levels))

    def running_low(self, name: str, level: Bounds) -> events.LowStock | None:
        """If a stock (only drawn from) is nearly used up, or a waste (only filled) nearly full. Vessels are exempt."""
        configs, capacity = self._lab.instruments.values(), self._lab.containers[name].capacity
        if any(each.vessel == name for each in configs):
            return None
        drawn, filled = any(name in each.sources for each in configs), self._lab.feeding(name)
        if level.low < LOW * capacity and drawn and not filled:
            message, verb = f"{name} is down to {figure(level.low)} mL", "Refill"
        elif level.high > (1 - LOW) * capacity and filled and not drawn:
            message, verb = f"{name} has room for only {figure(capacity - level.high)} mL", "Empty"
        else:
            return None
        return events.LowStock(message, container=name, remedy=f"{verb} {name}, then run `labd refill {name}`.")

    def _warn_if_low(self, before: Levels) -> None:
        for name in (name for name in self._lab.containers if self._levels[name] != before[name]):
            if (low := self.running_low(name, self._levels[name])) and not self.running_low(name, before[name]):
                self._recorder.emit(low)
