"""A campaign's goal. Which trial is the best, and whether the target is reached, is decided only here."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from labd.core.expression import Expression, Scope


class Scored(Protocol):
    """A trial of this run, of an earlier one or of another bench."""

    status: Any
    results: dict[str, float]
    margin: float | None
    unmet: str


T = TypeVar("T", bound=Scored)


@dataclass(frozen=True)
class Goal:
    result: str
    maximize: bool
    target: float | None = None  # in the result's unit

    def value(self, trial: Scored) -> float | None:
        """None too for a trial that did not get its conditions: its result is not that of its parameters."""
        return trial.results.get(self.result) if trial.status == "done" and not trial.unmet else None

    def ranked(self, trials: Iterable[T], count: int) -> list[T]:
        """The best few that have a result and meet the requirement, best first. Among equals the earliest wins."""
        eligible = (each for each in trials if self.value(each) is not None and not self.missed_by(each))
        pick = heapq.nlargest if self.maximize else heapq.nsmallest
        return pick(count, eligible, key=lambda each: each.results[self.result])

    def best(self, trials: Iterable[T]) -> T | None:
        return next(iter(self.ranked(trials, 1)), None)

    def reached(self, trials: Iterable[Scored]) -> bool:
        if self.target is None or (best := self.best(trials)) is None:
            return False
        return (best.results[self.result] - self.target) * (1 if self.maximize else -1) >= 0

    @staticmethod
    def margin(require: "Expression | None", results: "Scope") -> float | None:
        """By how much these results meet the requirement. It is below zero exactly when they do not."""
        truth = require.truth(results) if require else None
        return None if truth is None else truth.margin if truth.holds else min(truth.margin, -1e-12)

    @staticmethod
    def missed_by(trial: Scored) -> bool:
        """Whether the trial fails the requirement."""
        return (trial.margin or 0) < 0
