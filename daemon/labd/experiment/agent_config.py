"""The experiment file's `agent:` section."""

from typing import Literal

from pydantic import Field

from labd.config.document import Section


class AgentConfig(Section):
    decider: Literal["model", "optimizer"] | None = None  # of a campaign; by default the model if the lab has one
    pending: int = Field(0, ge=0, le=1000)  # trials that may await a result when the next one starts
    plan: bool = False
    reflect_every: int = Field(0, ge=0)
