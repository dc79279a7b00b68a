"""The store knows a bench by its lab's name. Changing that name must not lift a trip."""

from typing import TYPE_CHECKING

from labd.config.lab import Lab
from labd.store.marks import SIMULATED

if TYPE_CHECKING:  # a stop with no daemon comes through this module, and has no store
    from labd.store.store import Store

REAL = "lab:"  # in front of the name of every bench that is not simulated
_WAITS = {"trip", "needs"}


def bench_name(lab: Lab) -> str:
    """The name under which the store keeps this bench's levels, trips and readings."""
    return f"{SIMULATED}{lab.simulated}" if lab.simulated else f"{REAL}{lab.name}"


def unsettled_former_name(lab: Lab, store: "Store", name: str) -> str | None:
    """Another lab on the same ports that still needs a person, as a lab that has been renamed leaves behind."""
    ports = {each.port for each in lab.instruments.values()}
    for other in store.benches() if name.startswith(REAL) else ():
        known = store.recall(other) if other.startswith(REAL) else {}
        if ports.intersection(known.get("ports", ())) and (store.transfers.unsettled(other) or known.keys() & _WAITS):
            return other.removeprefix(REAL)
    return None
