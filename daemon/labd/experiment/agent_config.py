"""The experiment file's `agent:` section."""

from typing import Literal

from pydantic import Field

from labd.config.document import Section


class AgentConfig(Section):
    decider: Literal["model", "optimizer"] | None = None  # of a campaign; by default the model if the lab has one
    pending: int = Field(0, ge=0, le=1000)  # trials that may await a result when the next one starts
    plan: bool = False  # a task's model writes a plan first, and again after a failure
    reflect_every: int = Field(10, ge=0)  # steps; with 0 the model never reflects, not even after a surprise
    memory: Literal["state", "window", "summary", "full"] = "state"
    context: int = Field(1000, ge=200, le=100_000)  # tokens for what the model is told of the run so far
