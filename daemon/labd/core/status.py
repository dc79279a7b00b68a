from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, get_args

Decider = Literal["fixed", "optimizer", "model", "external"]
DECIDERS: tuple[str, ...] = get_args(Decider)


class Status(StrEnum):
    """Where a run stands."""

    QUEUED = "queued"
    THINKING = "thinking"
    ACTING = "acting"
    OBSERVING = "observing"
    WAITING_APPROVAL = "waiting_approval"
    PAUSED = "paused"
    HELD = "held"
    COMPLETED = "completed"
    FAILED = "failed"
    ABORTED = "aborted"

    @property
    def ended(self) -> bool:
        return self in (Status.COMPLETED, Status.FAILED, Status.ABORTED)


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: str
