from dataclasses import dataclass, field
from typing import Literal

QuestionKind = Literal["ask", "approval", "dose", "result"]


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
