"""Events of one kind: a list of limited length, and the full count."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labd.core.observation import Event, EventKind

MAX_EVENTS = 1000  # of one kind; past that the largest are listed, and all are counted


@dataclass(frozen=True)
class Findings:
    events: list[Event] = field(default_factory=list)  # in order of time
    count: int = 0

    @classmethod
    def of(cls, kind: EventKind, weight: NDArray[Any], **fields: NDArray[Any]) -> "Findings":
        """One event for each element of the arrays. `weight` decides which are kept if there are too many."""
        if not len(weight):
            return cls()
        kept = np.sort(np.argsort(-weight, kind="stable")[:MAX_EVENTS])
        rows = zip(*(column[kept].tolist() for column in fields.values()), strict=True)
        return cls([Event(kind=kind, **dict(zip(fields, row, strict=True))) for row in rows], len(weight))
