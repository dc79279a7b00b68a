"""The API's request and response bodies. Times are UTC, in seconds."""

import operator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt

from labd.core.status import Status
from labd.store.rows import Parameters


class Body(BaseModel):
    """A request body. An unknown key is an error, since ignoring a misspelt one could select the default, "all"."""

    model_config = ConfigDict(extra="forbid")


class Note(Body):
    text: str


class Skipping(Body):
    action: str | None = Field(None, description="The `skippable_id` from /status, or `loop` for the loop round that.")


class Extending(Skipping):
    by: str = Field(examples=["30 min"])


class Proposal(Body):
    step: int = Field(description="The `step` that /space gave.")
    parameters: dict[str, str | StrictInt | StrictFloat] = Field(
        description="A bare number is in the parameter's unit."
    )


class SearchSpace(BaseModel):
    step: int | None = Field(description="The step whose trial is awaited; null while none is.")
    ended: bool
    parameters: dict[str, dict[str, Any]]
    constraints: list[str]
    goals: dict[str, str]


class Amended(BaseModel):
    difference: str
    applied: bool


class Which(Body):
    question: str | None = Field(None, description="Its id, its run or its sample. Not needed if only one is open.")


class Answer(Which):
    values: dict[str, str | StrictFloat] = Field({}, examples=[{"mass": "1.52 g"}])


class Resuming(Body):
    hold: str | None = Field(None, description="The id of the one hold to lift, or `pause`.")


class Clearing(Body):
    id: str | None = Field(None, description="The `id` that /status gave it; or a vessel, a run or `trip`.")
    all: bool = Field(False, description="Clear everything, though it comes from several runs.")
    pump: str | None = Field(None, description="Settle only this pump's uncertain dose.")
    delivered: str | None = Field(None, description="The whole volume that was delivered.", examples=["0.4 mL"])


class Refill(Body):
    container: str
    volume: str | None = Field(None, description="By default, the lab file's `volume`.", examples=["10 mL"])


class Code(Body):
    code: str


class Token(BaseModel):
    token: str
    name: str  # of whoever asked for the code


class Done(BaseModel):
    message: str


class Stopped(BaseModel):
    unconfirmed: list[str] = Field(description="Instruments that have not confirmed that they are safe.")
    dangers: list[str] = Field(description="About heaters that are seen to go on heating.")
    lasting: bool = Field(description="False if it is not on the disk, so that a restart could continue a run.")


class Cleared(BaseModel):
    cleared: list[str]


class Refilled(BaseModel):
    container: str
    volume: float = Field(description="mL")


class Health(BaseModel):
    status: str = Field(description="ok, starting, stalled or closing")


class RunReply(BaseModel):
    run: str
    name: str
    kind: str
    simulated: bool
    status: Status
    reason: str
    decider: str
    seed: int
    started: float | None
    ended: float | None
    model_failure: str = Field("", exclude_if=operator.not_, description="Why the model decided no step at all.")


class Best(BaseModel):
    trial: int
    parameters: Parameters
    results: dict[str, float]
    unmet: str = Field("", exclude_if=operator.not_, description="The conditions or doses that it did not get.")


class TrialReply(Best):
    decider: str
    status: str
    reason: str
    disturbed: bool
    repeats: int | None = Field(None, exclude_if=operator.not_, description="The earlier trial that it repeats.")


class Summary(RunReply):
    """Values are in the units that the files declare, which `units` gives."""

    model_config = ConfigDict(extra="allow")

    outcome: list[str]
    safe: bool | None = Field(description="Whether it was seen to leave a safe bench; null if that is not known.")
    steps: int
    best: Best | None
    tokens: dict[str, int]
    units: dict[str, str]
    trials: list[TrialReply]


class EventReply(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    at: float
    kind: str
    run: str | None
    actor: str
    message: str
    data: dict[str, Any]


class TableReply(BaseModel):
    columns: list[dict[str, str]] = Field(description="Each with its `name`, `kind` and `unit`.")
    rows: list[list[Any]]
