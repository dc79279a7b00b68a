"""Volumes that are known only within bounds, and what a transfer does to them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from labd.config.lab import Lab
from labd.config.limits import DUST
from labd.config.route import Route
from labd.core.errors import Refused
from labd.core.text import figure


class Bounds(NamedTuple):
    """The true volume, in mL, lies between these."""

    low: float = 0.0
    high: float = 0.0

    def __str__(self) -> str:
        if self.high - self.low < 1e-6:
            return f"{figure(round(self.low, 6))} mL"
        return f"{figure(round(self.low, 6))} mL confirmed, up to {figure(self.high - self.low)} mL uncertain"

    def plus(self, low: float, high: float) -> "Bounds":
        return Bounds(round(max(self.low + low, 0), 9), round(max(self.high + high, 0), 9))


Levels = dict[str, Bounds]


def starting_levels(lab: Lab, remembered: Mapping[str, Sequence[float]] = {}) -> Levels:
    """As the store remembers them, or else as the lab file has them."""
    levels = {name: Bounds(each.volume, each.volume) for name, each in lab.containers.items()}
    return levels | {name: Bounds(*bounds) for name, bounds in remembered.items()}


class Shortage(Refused):
    """A container holds too little (rule `stock`), or has too little room (rule `capacity`)."""

    def __init__(self, rule: str, container: str, message: str) -> None:
        super().__init__(rule, f"{container} {message}")
        self.container = container
        self.remedy = f"{'Refill' if rule == 'stock' else 'Empty'} {container}, then run `labd refill {container}`."


def move(levels: Levels, source: str, target: str, sure: float, maybe: float = 0.0) -> None:
    """Book a transfer. `maybe` widens the bounds of both containers. No more arrives than the source held."""
    there = levels[source]
    levels[target] = levels[target].plus(min(sure, there.low), min(sure + maybe, there.high))
    levels[source] = there.plus(-sure - maybe, -sure)


def check_room(lab: Lab, levels: Mapping[str, Bounds], route: Route, volume: float, *, emptying: bool) -> None:
    """Refuse a dose that its source may not cover or its target may not hold. One that is `emptying` may run dry."""
    source, target, capacity = levels[route.source], levels[route.into], lab.containers[route.into].capacity
    if not emptying and volume > source.low + DUST:
        raise Shortage("stock", route.source, f"holds {source}, which does not cover {figure(volume)} mL")
    if target.high + (arriving := min(volume, source.high)) > capacity + DUST:
        room = figure(max(capacity - target.high, 0))
        raise Shortage("capacity", route.into, f"has room for {room} mL, not for {figure(arriving)} mL")
