"""Trials that a run learns from but did not carry out."""

from dataclasses import dataclass
from typing import Literal

from labd.store.rows import Parameters


@dataclass
class OtherTrial:
    """A copy, in this run's units, so that the run depends on no file, other run or database."""

    run: str
    id: str
    shared: bool  # part of the same campaign, with its budget and target; or else from the warm start
    bench: str  # the name of the lab that carried it out, if it is shared
    source: str  # its sample id, or a file and line
    parameters: Parameters
    status: Literal["running", "pending", "done", "failed"]
    results: dict[str, float]
    margin: float | None
