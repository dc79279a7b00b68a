"""A belief about where the best conditions lie, and how far the trials bear it out.

The acquisition function is multiplied by a prior whose weight decays with the number of trials, as in πBO (Hvarfner et
al., ICLR 2022). Here the weight also follows the evidence, so that a wrong belief is given up sooner.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from labd.optimizer.space import Array, Categorical, Coordinates, Value
from labd.optimizer.trials import Trials

EDGE, BUMP = 0.03, 0.2  # fractions of a range, over which a focus and a guess fall away
STRENGTH = 3.0  # log odds that each parameter's advice is worth at first
HALF_LIFE = 12  # trials
ADVISED_FIRST = 2  # of the initial trials; of the rest, every second one is advised


@dataclass(frozen=True)
class Advice:
    focus: Mapping[str, Sequence[Value]]  # by parameter: some choices, or the ends of a range
    prior: Mapping[str, Value]  # a best guess


class Belief:
    def __init__(self, advice: Advice, trials: Trials) -> None:
        self._coordinates: Coordinates = trials.coordinates
        self._parts = [(name, values, EDGE) for name, values in advice.focus.items()]
        self._parts += [(name, [value], BUMP) for name, value in advice.prior.items()]
        self.trust = self._evidence(trials)
        self._weight = STRENGTH * min(2 * self.trust, 1.0) ** 2 * 0.5 ** (len(trials.rows) / HALF_LIFE)

    def agreement(self, rows: Array) -> Array:
        """For each row, from 0 to 1: the share of the advice that it follows."""
        total, coordinates = np.zeros(len(rows)), self._coordinates
        for name, values, softness in self._parts:
            column = coordinates.names.index(name)
            if isinstance(dimension := coordinates.dimensions[column], Categorical):
                total += np.isin(
                    rows[:, column], [index for index, each in enumerate(dimension.choices) if each in values]
                )
            else:
                ends = dimension.coordinates(np.array(values, dtype=float))
                outside = rows[:, column] - np.clip(rows[:, column], ends.min(), ends.max())
                total += np.exp(-((outside / softness) ** 2) / 2)
        return np.asarray(total / len(self._parts))

    def log_prior(self, rows: Array) -> Array:
        return np.asarray(self._weight * len(self._parts) * self.agreement(rows))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Rows that follow it, since few uniform ones fall into a narrow focus."""
        coordinates = self._coordinates
        rows = coordinates.draw(count, rng)
        for name, values, softness in self._parts:
            column = coordinates.names.index(name)
            if isinstance(dimension := coordinates.dimensions[column], Categorical):
                offered = [index for index, each in enumerate(dimension.choices) if each in values]
                rows[:, column] = rng.choice(offered, count) if offered else rows[:, column]
            else:
                ends = dimension.coordinates(np.array(values, dtype=float))
                rows[:, column] = rng.uniform(ends.min(), ends.max(), count)
                rows[:, column] += rng.normal(0, softness / 2, count) if softness == BUMP else 0.0
        return coordinates.snap(rows)

    def _evidence(self, trials: Trials) -> float:
        """The probability that trials are better the more they follow it, by rank. A failure ranks last."""
        ended = ~trials.pending
        agreement, merit = self.agreement(trials.rows[ended]), trials.merit()[ended]
        if len(merit) < 3 or np.ptp(agreement) < 0.1 or len(np.unique(merit)) < 2:
            return 0.5
        ranks = (merit[:, None] > merit).sum(axis=1) + (merit[:, None] == merit).sum(axis=1) / 2
        return float(ndtr(np.corrcoef(agreement, ranks)[0, 1] * np.sqrt(len(merit) - 1)))
