"""The trials so far, as arrays in which more is always better."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from labd.optimizer.gaussian_process import GaussianProcess, fit
from labd.optimizer.space import Array, Coordinates, Mask, Value

MAX_MODELLED = 250  # the time to fit a Gaussian process grows as the cube of the number of points


@dataclass(frozen=True)
class Point:
    """One trial, of this run or an earlier one.

    A trial that has no value and is not pending has failed. `margin` is zero or more where the goal's requirement
    holds, and None if there is no requirement. `others` are any further goals, signed so that more is better.
    """

    parameters: Mapping[str, Value]
    value: float | None
    pending: bool = False
    margin: float | None = None
    others: Sequence[float] = ()


class Trials:
    """The trials as arrays. `values` and `margins` are NaN where a trial has none."""

    def __init__(self, coordinates: Coordinates, points: Sequence[Point], *, maximize: bool) -> None:
        self.coordinates = coordinates
        rows = [coordinates.encode(point.parameters) for point in points]
        self.rows: Array = np.array(rows, dtype=float).reshape(len(points), len(coordinates.names))
        self.values: Array = np.array([point.value for point in points], dtype=float) * (1 if maximize else -1)
        width = max((len(point.others) for point in points), default=0)
        others = np.array([point.others or [np.nan] * width for point in points], dtype=float).reshape(
            len(points), width
        )
        self.goals: Array = np.vstack([self.values, others.T])  # a row for each goal
        self.margins: Array = np.array([point.margin for point in points], dtype=float)
        self.pending: Mask = np.array([point.pending for point in points], dtype=bool)
        self.measured: Mask = np.isfinite(self.goals).all(axis=0) & ~self.pending
        self.failed: Mask = ~self.measured & ~self.pending
        self.eligible: Mask = self.measured & ~(self.margins < 0) & coordinates.offers(self.rows)

    def model(self, outcomes: Array, among: Mask) -> GaussianProcess:
        """A Gaussian process fitted to `outcomes`, using the trials that `among` selects."""
        chosen = self.thin(among)
        return fit(self.rows[chosen], outcomes[chosen], self.coordinates)

    def merit(self) -> Array:
        """More is better. With several goals, a trial loses one for each other that beats it."""
        if len(self.goals) == 1:
            return np.where(self.eligible, self.values, -np.inf)
        rivals = self.goals[:, self.eligible]
        beaten = [
            ((rivals >= own[:, None]).all(axis=0) & (rivals > own[:, None]).any(axis=0)).sum() for own in self.goals.T
        ]
        return np.where(self.eligible, -np.array(beaten, dtype=float), -np.inf)

    def thin(self, among: Mask) -> Mask:
        """At most MAX_MODELLED of these trials: a third the best, a third the latest, the rest evenly spaced."""
        indices = np.flatnonzero(among)
        if len(indices) <= MAX_MODELLED:
            return among
        third = MAX_MODELLED // 3
        merit = self.merit()[indices]
        chosen = np.zeros_like(among)
        chosen[indices[np.argsort(merit, kind="stable")[-third:]]] = True
        chosen[indices[-third:]] = True
        rest = np.flatnonzero(among & ~chosen)
        chosen[rest[np.linspace(0, len(rest) - 1, MAX_MODELLED - chosen.sum()).astype(int)]] = True
        return chosen
