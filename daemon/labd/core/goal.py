"""A campaign's goal. Which trial is the best, and whether the target is reached, is decided only here."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from labd.core.expression import Expression, Scope


class Scored(Protocol):
    """A trial of this run, of an earlier one or of another bench."""

    status: Any
    parameters: dict[str, Any]
    results: dict[str, float]
    margin: float | None
    unmet: str


RESOLUTION = 0.015  # of a range without a `step`: trials that are closer in every parameter count as the same
T = TypeVar("T", bound=Scored)


@dataclass(frozen=True)
class Goal:
    result: str
    maximize: bool
    target: float | None = None  # in the result's unit
    others: Sequence[Sequence[Any]] = ()  # further goals: each a result, and whether it is maximized
    confirm: int = 0  # repeats that conditions need before they count as having reached the target

    @property
    def results(self) -> list[str]:
        return [self.result, *(name for name, _ in self.others)]

    def value(self, trial: Scored) -> float | None:
        """None too for a trial that did not get its conditions: its result is not that of its parameters."""
        whole = trial.status == "done" and not trial.unmet and all(name in trial.results for name, _ in self.others)
        return trial.results.get(self.result) if whole else None

    def merits(self, trial: Scored) -> list[float]:
        """Its result for each goal, signed so that more is better."""
        goals = ((self.result, self.maximize), *self.others)
        return [trial.results[name] * (1 if more else -1) for name, more in goals]

    def _eligible(self, trials: Iterable[T]) -> list[T]:
        return [each for each in trials if self.value(each) is not None and not self.missed_by(each)]

    def _repeats(self, trials: Iterable[T]) -> list[tuple[float, list[T]]]:
        """The trials of each set of conditions that always met the requirement, with their mean merit, best first.

        Without `confirm`, each trial stands alone.
        """
        groups = defaultdict[object, list[T]](list)
        for index, each in enumerate(each for each in trials if self.value(each) is not None):
            groups[frozenset(each.parameters.items()) if self.confirm else index].append(each)
        sound = (group for group in groups.values() if not any(map(self.missed_by, group)))
        means = [(sum(self.merits(each)[0] for each in group) / len(group), group) for group in sound]
        return sorted(
            means, key=lambda each: (self._hits(each[0]) and len(each[1]) > self.confirm, each[0]), reverse=True
        )

    def _hits(self, merit: float) -> bool:
        return self.target is not None and merit >= self.target * (1 if self.maximize else -1)

    def front(self, trials: Iterable[T]) -> list[T]:
        """Those that meet the requirement and that no other beats: none is as good in every goal, and better in one."""
        scored, kept = [(self.merits(each), each) for each in self._eligible(trials)], list[tuple[list[float], T]]()
        for merits, trial in sorted(scored, key=lambda each: each[0], reverse=True):
            if not any(other != merits and all(map(operator.ge, other, merits)) for other, _ in kept):
                kept.append((merits, trial))
        return [trial for _, trial in kept]

    def ranked(self, trials: Iterable[T], count: int) -> list[T]:
        """The best few that have a result and meet the requirement, best first. Among equals the earliest wins.

        Conditions that are confirmed to be on target come first. With several goals they are spread over the front.
        """
        if self.others:
            front = self.front(trials)
            return (
                front
                if len(front) <= count
                else [front[(len(front) - 1) * n // max(count - 1, 1)] for n in range(count)]
            )
        return [group[0] for _, group in self._repeats(trials)[:count]]

    def leaders(self, trials: Iterable[T]) -> list[T]:
        """The best one or, with several goals, the front."""
        return self.front(trials) if self.others else self.ranked(trials, 1)

    def best(self, trials: Iterable[T]) -> T | None:
        """None with several goals, which have a front instead."""
        return None if self.others else next(iter(self.ranked(trials, 1)), None)

    def _on_target(self, trials: Iterable[T]) -> list[list[T]]:
        return [group for merit, group in self._repeats(trials if self.target is not None else ()) if self._hits(merit)]

    def reached(self, trials: Iterable[Scored]) -> bool:
        return any(len(group) > self.confirm for group in self._on_target(trials))

    def unconfirmed(self, trials: Sequence[T]) -> T | None:
        """A trial on target that needs another repeat. Repeats that fail are made up for, as many times again."""
        for first, *_ in self._on_target(trials) if self.confirm else ():
            tries = [each for each in trials if each.parameters == first.parameters]
            expected = sum(each.status in ("running", "pending") for each in tries) + len(self._eligible(tries))
            if expected <= self.confirm and len(tries) <= 2 * self.confirm:
                return first
        return None

    @staticmethod
    def margin(require: "Expression | None", results: "Scope") -> float | None:
        """By how much these results meet the requirement. It is below zero exactly when they do not."""
        truth = require.truth(results) if require else None
        return None if truth is None else truth.margin if truth.holds else min(truth.margin, -1e-12)

    @staticmethod
    def missed_by(trial: Scored) -> bool:
        """Whether the trial fails the requirement."""
        return (trial.margin or 0) < 0
