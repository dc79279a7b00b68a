"""What the observer makes of one channel's readings: a few typed facts and one line of text."""

from typing import Literal

from pydantic import BaseModel

EventKind = Literal["settled", "overshoot", "drift", "oscillation", "step", "spike", "dropout", "stuck", "gap"]


class Event(BaseModel):
    kind: EventKind
    at: float  # s from the first reading


class Observation(BaseModel):
    """Statistics cover valid readings only, and are None when there was none."""

    count: int
    invalid: int
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    spread: float | None = None  # standard deviation
    value: float | None = None  # what `measure` stores: the mean without spikes and fault values
    events: list[Event] = []
    text: str
