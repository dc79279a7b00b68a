"""What the record is made of. Times are UTC, in seconds, and volumes are in mL."""

from dataclasses import dataclass, field
from typing import Any, Literal

from labd.core.status import Status

Parameters = dict[str, float | int | str]
QuestionKind = Literal["ask", "approval", "dose", "result"]


@dataclass
class Run:
    bench: str
    simulated: bool
    name: str
    kind: Literal["recipe", "campaign", "task"]
    decider: Literal["fixed", "optimizer", "model"]
    seed: int
    actor: str
    created: float
    file: str
    experiment: str
    lab: str
    details: dict[str, Any]  # `units` of parameters and results, `goal`, `versions`, `instruments`
    id: str = ""
    number: int | None = None
    status: Status = Status.QUEUED
    reason: str = ""
    started: float | None = None
    ended: float | None = None


@dataclass
class Trial:
    """`pending` means that the bench work is over and a result is awaited. A failed trial has no results."""

    run: str
    number: int
    place: str
    step: int
    decider: str
    parameters: Parameters
    started: float
    status: Literal["running", "pending", "done", "failed"] = "running"
    reason: str = ""
    results: dict[str, float] = field(default_factory=dict)
    margin: float | None = None  # by which `goal.require` holds; negative where it does not
    finished: bool = False  # its procedure ran to the end
    disturbed: bool = False  # by an outage
    cleanup: str = ""  # why the cleanup failed
    ended: float | None = None

    @property
    def sample(self) -> str:
        """What `$trial` stands for."""
        return f"{self.run}-{self.number}"


@dataclass
class Entry:
    """One action in the journal: its intent, then its outcome."""

    id: str
    bench: str
    run: str | None
    step: int | None
    trial: int | None
    kind: str
    arguments: dict[str, Any]
    actor: str
    started: float
    status: Literal["open", "done", "refused", "failed", "stopped"] = "open"
    ended: float | None = None
    message: str = ""
    results: dict[str, tuple[float, str]] = field(default_factory=dict)  # name -> value, unit
    progress: dict[str, Any] = field(default_factory=dict)


@dataclass
class Transfer:
    """One start of one pump. Between `confirmed` and `confirmed + uncertain` has moved."""

    id: str
    bench: str
    owner: str
    action: str
    dose: str
    pump: str
    source: str
    target: str
    before: float  # confirmed by earlier transfers of the same dose
    requested: float
    rate: float | None
    started: float
    factor: float = 1.0
    baseline: float = 0.0
    confirmed: float = 0.0
    uncertain: float = 0.0
    status: Literal["open", "done", "uncertain", "settled"] = "open"
    reason: str = ""
    ended: float | None = None

    @property
    def most(self) -> float:
        return self.confirmed + self.uncertain


@dataclass
class Question:
    """Something that only a person can supply."""

    id: str
    bench: str
    run: str | None
    kind: QuestionKind
    subject: str  # the pump of a manual dose, or the sample of a result
    message: str
    wants: dict[str, str]  # name -> unit
    asked: float
    deadline: float
    status: Literal["open", "yes", "no", "expired", "withdrawn"] = "open"
    answer: dict[str, float] = field(default_factory=dict)
    actor: str = ""
    closed: float | None = None


@dataclass
class Event:
    bench: str
    run: str | None
    at: float
    kind: str
    message: str
    actor: str = "labd"
    data: dict[str, Any] = field(default_factory=dict)
    number: int | None = None
