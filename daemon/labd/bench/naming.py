"""The store knows a bench by its lab's name. Changing that name must not lift a trip."""

import json

from labd.config.lab import Lab
from labd.store.store import Store

REAL = "lab:"  # in front of the name of every bench that is not simulated


def unsettled_former_name(lab: Lab, store: Store, name: str) -> str | None:
    """Another lab on the same ports that still needs a person, as a lab that has been renamed leaves behind."""
    ports = {each.port for each in lab.instruments.values()}
    for other, theirs in store.database.execute("SELECT bench, value FROM bench_state WHERE key = 'ports'"):
        if name.startswith(REAL) and other.startswith(REAL) and ports.intersection(json.loads(theirs)):
            unsettled = store.transfers.count("bench = ? AND status IN ('open', 'uncertain')", other)
            if unsettled or "trip" in store.recall(other):
                return str(other.removeprefix(REAL))
    return None
