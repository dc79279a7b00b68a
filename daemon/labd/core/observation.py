"""What the observer makes of one channel's readings: a few typed facts and one line of text."""

from typing import Any, Literal

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

EventKind = Literal[
    "settled", "overshoot", "drift", "oscillation", "step", "spike", "dropout", "stuck", "gap", "peak", "dip"
]


class Event(BaseModel):
    """Something that happened. Each kind fills only the fields that apply to it, and only those are serialised."""

    kind: EventKind
    at: float  # s from the first reading
    duration: float | None = None  # s; negative for a gap where the clock went back
    size: float | None = None  # signed, in the channel's unit: of a step, a spike, an overshoot or a drift
    level: float | None = None  # where it settled, turned, stuck or stepped to
    rate: float | None = None  # of a drift, per s
    period: float | None = None  # s
    amplitude: float | None = None  # half of peak to peak
    count: int | None = None  # readings in a spike or a dropout

    @model_serializer(mode="wrap")
    def _without_blanks(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialise(self).items() if value is not None}


class Response(BaseModel):
    """How the channel answered something that was done to the bench."""

    label: str  # "the dose"
    at: float  # s from the first reading
    size: float  # the furthest that it then moved, signed
    recovered: float | None = None  # s from `at` until it was back, if it came back


class Observation(BaseModel):
    """Statistics cover valid readings only, and are None when there was none."""

    count: int  # all readings, valid or not
    invalid: int
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    spread: float | None = None  # standard deviation
    value: float | None = None  # what `measure` stores: the mean without spikes and fault values
    noise: float | None = None  # standard deviation about the signal's own course
    start: float | None = None  # the level at the start, free of noise and spikes
    end: float | None = None
    settled: bool | None = None  # whether it is at rest at the end; None when the readings cannot tell
    rate: float | None = None  # per s at the end, if it is still moving
    offset: float | None = None  # `end` minus the setpoint
    events: list[Event] = []
    responses: list[Response] = []
    text: str
