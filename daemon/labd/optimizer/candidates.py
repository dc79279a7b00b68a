"""The rows that may be suggested: within the constraints, and far enough from every trial for a bench to tell."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from labd.core.goal import RESOLUTION
from labd.optimizer.space import Array, Mask, Value
from labd.optimizer.trials import Trials

CANDIDATES = 600
ALL_UP_TO = 2000  # rows of a space of steps and choices, which are then all scored
NEIGHBOURS = 30
WALKS = 6  # rounds of a random walk from the known feasible rows, where uniform draws find too few


class Constraints(NamedTuple):
    allow: Callable[[Mapping[str, Value]], bool]
    examples: Sequence[Mapping[str, Value]]  # at least one that they allow


class Candidates:
    def __init__(self, trials: Trials, constraints: Constraints | None, rng: np.random.Generator) -> None:
        self._trials, self._constraints, self._rng = trials, constraints, rng
        self._coordinates = coordinates = trials.coordinates
        self._resolution = np.where(np.isinf(coordinates.levels), RESOLUTION, 1e-9)
        self.exhaustive = bool(coordinates.levels.prod() <= ALL_UP_TO)

    def sample(self) -> Array:
        """Feasible rows from all over the space, in a random order."""
        coordinates, rng = self._coordinates, self._rng
        rows = rng.permutation(coordinates.every_row()) if self.exhaustive else coordinates.draw(CANDIDATES, rng)
        rows = self.feasible(rows)
        if self._constraints and not self.exhaustive and len(rows) < CANDIDATES // 10:
            rows = np.vstack([rows, [coordinates.encode(each) for each in self._constraints.examples]])
            for walk in range(WALKS):
                starts = rows[rng.choice(len(rows), CANDIDATES // NEIGHBOURS)]
                rows = np.vstack([rows, self.neighbours(starts, 0.3 ** (1 + walk % 3))])
            rows = rng.permutation(rows)
        return rows

    def feasible(self, rows: Array) -> Array:
        if self._constraints is None or not len(rows):
            return rows
        return np.asarray(rows[np.array([*map(self._constraints.allow, self._coordinates.decode(rows))])])

    def neighbours(self, rows: Array, step: float) -> Array:
        """Feasible copies of the rows with their numbers nudged, and about one parameter of each drawn afresh."""
        coordinates, rng, copies = self._coordinates, self._rng, np.repeat(rows, NEIGHBOURS, axis=0)
        nudged = copies + rng.normal(0, step, copies.shape) * ~coordinates.categorical
        afresh = rng.random(copies.shape) < 1 / (copies.shape[1] + 1)
        return self.feasible(coordinates.snap(np.where(afresh, coordinates.draw(len(copies), rng), nudged)))

    def near(self, rows: Array, others: Array) -> Mask:
        """For each row and each of the others, whether no bench could tell the two apart."""
        same = np.ones((len(rows), len(others)), bool)
        for column, resolution in enumerate(self._resolution):
            same &= np.abs(rows[:, column, None] - others[:, column]) < resolution
        return same

    def new(self, rows: Array) -> Array:
        """The untried rows; or else those that are not running and have not failed; or those not running; or all."""
        trials = self._trials
        near = self.near(rows, trials.rows)
        for barred in (slice(None), ~trials.measured, trials.pending):
            if (allowed := ~near[:, barred].any(axis=1)).any():
                return np.asarray(rows[allowed])
        return rows
