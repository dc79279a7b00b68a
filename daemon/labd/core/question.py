from dataclasses import dataclass, field
from typing import Any, Literal

QuestionKind = Literal["ask", "approval", "dose", "result", "proposal"]
SUBMISSION = "/submission"  # ends the id of the approval that an assistant's run waits for
TEXT, _ONE_OF, _OR = "text", "one of: ", " | "  # in place of a unit, where the answer is a word


def one_of(choices: list[str]) -> str:
    return _ONE_OF + _OR.join(choices)


def words_for(wanted: str) -> list[str] | None:
    """The words that may be answered: none for any text, and None if a number is wanted."""
    return [] if wanted == TEXT else wanted.removeprefix(_ONE_OF).split(_OR) if wanted.startswith(_ONE_OF) else None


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
    answer: dict[str, Any] = field(default_factory=dict)  # numbers or words
    actor: str = ""
    closed: float | None = None
