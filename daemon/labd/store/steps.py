"""The agent's part of the record."""

from dataclasses import dataclass, field
from typing import Any

from labd.store.database import Database
from labd.store.table import Table


@dataclass
class Step:
    run: str
    number: int
    at: float  # of the decision
    decider: str
    calls: list[dict[str, Any]]  # each with `name`, `arguments` and `status`, which is `open` until the update
    why: str = ""  # the decider's hypothesis or reason
    observations: list[str] = field(default_factory=list)
    input_tokens: int = 0  # of every model call in this step
    output_tokens: int = 0
    state: dict[str, Any] = field(default_factory=dict)  # after the update; until then, at the decision


@dataclass
class Exchange:
    """One request to the model. Reflecting and planning belong to the step that they prepare."""

    run: str
    step: int
    purpose: str  # decide, plan or reflect
    request: dict[str, Any]  # as it was sent
    reply: dict[str, Any] = field(default_factory=dict)  # `content` and `calls`; empty if none came
    error: str = ""  # why it was of no use
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False  # the server did not count the tokens
    seconds: float = 0.0


def exchanges(database: Database) -> Table[Exchange]:
    return Table(database, "exchanges", Exchange)
