"""What the graph carries from node to node. It is JSON, and every part of it has a bound.

Raw readings, prompts and the full list of trials are in the store.
"""

from typing import Any, Literal, NotRequired, TypedDict

from labd.core.status import Decider
from labd.store.rows import Parameters

CallStatus = Literal["done", "pending", "refused", "failed", "stopped", "declined", "skipped"]
WENT_WRONG = ("refused", "failed", "stopped", "declined")


class Call(TypedDict):
    name: str
    arguments: dict[str, Any]
    copies: NotRequired[int]  # the reply had it this many times, under one id


class Decision(TypedDict):
    """What every decider returns."""

    decider: Decider
    calls: list[Call]
    why: str
    approval: NotRequired[str]  # the question, if a person has to agree first
    last: NotRequired[str]  # the budget that is used up, if this is a task's last turn


class Outcome(TypedDict):
    """What came of one call."""

    status: CallStatus
    text: str
    facts: list[str]  # the observer's lines, or what was looked up
    period: NotRequired[list[float]]  # from when to when the bench was at work, UTC
    trial: NotRequired[int]


class Sight(TypedDict):
    """The bench after a step's calls."""

    at: float
    bench: dict[str, str]  # a line for each instrument and container
    levels: dict[str, list[float]]  # by channel: its value, and the least change that is not noise
    faults: list[str]  # what the observer found amiss, worded as learnings
    surprising: list[str]  # those of them that are worth a reflection


class Learning(TypedDict):
    text: str
    confidence: float
    evidence: list[int]  # steps
    source: Literal["rule", "note", "reflection"]
    subject: NotRequired[str]  # by which a rule finds its own learning again


class PlanItem(TypedDict):
    text: str
    tool: str  # a call of which ticks it off
    done: bool


class Recent(TypedDict):
    """One of the last few steps."""

    step: int
    at: float
    key: str  # the same for the same calls
    lines: list[str]  # one for each call
    facts: list[str]
    found: NotRequired[list[str]]  # what was looked up, which is kept for one step
    trials: NotRequired[list[int]]  # which of the lines are those of trials


class TrialNote(TypedDict):
    number: int
    text: str


class Region(TypedDict):
    """A part of the space in which trials were run."""

    where: str
    text: str


class Digest(TypedDict):
    """A campaign's trials in bounded space."""

    counts: dict[str, int]  # by status
    best: list[TrialNote]
    front: NotRequired[int]  # with several goals `best` is of the front, which has so many trials
    latest: list[TrialNote]
    tried: list[Region]
    failed: list[Region]
    elsewhere: list[str]  # of the warm start and of other benches: the best, and those under way


class Notebook(TypedDict):
    """All that the next decision needs."""

    objective: str
    status: str  # how the last step went
    step: int  # steps completed
    hypothesis: str  # that came with the last step
    plan: list[PlanItem]
    replan: bool
    recent: list[Recent]
    last_call: Call | None  # the last that worked the bench
    trials: Digest
    declined: list[Parameters]  # trials that were not approved
    learnings: list[Learning]
    notes: list[str]  # from operators
    last_error: str
    bench: dict[str, str]
    levels: dict[str, list[float]]  # as they were when something last changed
    stalled: float  # fruitless steps in a row
    surprise: str  # that has not been reflected on
    reflected: int  # the step after which the model last reflected
    advice: NotRequired[dict[str, dict[str, Any]]]  # the model's `focus` and `prior` for the optimizer
    summary: str  # only with `memory: summary`


class State(TypedDict, total=False):
    notebook: Notebook
    decision: Decision
    outcomes: list[Outcome]  # one for each of the decision's calls
    sight: Sight
    ending: list[str]  # status and reason


def blank(objective: str) -> Notebook:
    return Notebook(
        objective=objective,
        status="not begun",
        step=0,
        hypothesis="",
        plan=[],
        replan=False,
        recent=[],
        last_call=None,
        trials=Digest(counts={}, best=[], latest=[], tried=[], failed=[], elsewhere=[]),
        declined=[],
        learnings=[],
        notes=[],
        last_error="",
        bench={},
        levels={},
        stalled=0.0,
        surprise="",
        reflected=0,
        summary="",
    )
