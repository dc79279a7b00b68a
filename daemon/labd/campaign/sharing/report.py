"""What the benches tell each other about a trial."""

from dataclasses import dataclass, field
from typing import Literal

from labd.core.errors import InputError
from labd.store.rows import Parameters


@dataclass
class Report:
    """A `reserved` trial has its place in the budget, and no parameters yet."""

    member: str  # one bench's run; random, as two benches may have the same name and the same run ids
    number: int  # in that run
    bench: str
    sample: str
    status: Literal["reserved", "running", "pending", "done", "failed"]
    parameters: Parameters = field(default_factory=dict)
    results: dict[str, float] = field(default_factory=dict)
    margin: float | None = None
    reason: str = ""
    unmet: str = ""

    @property
    def id(self) -> str:
        return f"{self.member}/{self.number}"

    @property
    def finished(self) -> bool:
        return self.status in ("done", "failed")


@dataclass(frozen=True)
class View:
    """A campaign at one moment."""

    reports: list[Report]  # each trial once, in the order in which the database took them
    tokens: int  # spent by all members
    age: float  # s since its first trial was reserved


class Disagreement(InputError):
    """This experiment is not the one that the campaign was begun with. `key` is where in the file."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key
