"""The agent's part of the record."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Step:
    run: str
    number: int
    at: float
    decider: str
    calls: list[dict[str, Any]]  # each with `name` and `arguments`
    why: str = ""  # the decider's hypothesis or reason
    observations: list[str] = field(default_factory=list)
    input_tokens: int = 0  # of every model call in this step
    output_tokens: int = 0
    state: dict[str, Any] = field(default_factory=dict)  # after the update
