"""What a trial is worth: its expected improvement, times the chance that it works and meets the requirement."""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from labd.agent.optimizer.process import Process
from labd.agent.optimizer.space import Array
from labd.agent.optimizer.trials import Trials

XI = 0.0


def warp(trials: Trials) -> Array:
    return trials.values


class Worth:
    """Scores rows by the logarithm of their worth, which keeps far-fetched ones in order instead of all at zero."""

    def __init__(self, trials: Trials) -> None:
        self._hurdles = _hurdles(trials)
        self._objective: Process | None = None
        self._best = 0.0
        if trials.eligible.any():
            objective = trials.model(warp(trials), trials.measured)
            self._objective = objective.believing(trials.rows[trials.thin(~trials.measured)])
            pending = trials.rows[trials.thin(trials.pending)]
            promising = pending[self._log_chance(pending) > np.log(0.5)]
            rivals = np.vstack([trials.rows[trials.thin(trials.eligible)], promising])
            self._best = float(objective.predict(rivals)[0].max()) + XI * objective.scale

    def __call__(self, rows: Array) -> Array:
        score = self._log_chance(rows)
        if self._objective is not None:
            mean, spread = self._objective.predict(rows)
            score += np.log(spread) + _log_improvement((mean - self._best) / spread)
        return score

    def _log_chance(self, rows: Array) -> Array:
        total = np.zeros(len(rows))
        for hurdle in self._hurdles:
            mean, spread = hurdle.predict(rows)
            total += log_ndtr(mean / spread)
        return total


def _hurdles(trials: Trials) -> list[Process]:
    """Models of whatever must be above zero for a trial to count."""
    hurdles = []
    judged = np.isfinite(trials.margins) & ~trials.pending
    if judged.any():
        hurdles.append(trials.model(trials.margins, judged))
    if trials.failed.any():
        hurdles.append(trials.model(np.where(trials.failed, -1.0, 1.0), ~trials.pending))
    return hurdles


def _log_improvement(z: Array) -> Array:
    """log E[max(z + N(0, 1), 0)]. Below zero the density is factored out, since it soon underflows."""
    above, below = np.maximum(z, 0), np.clip(z, -1e6, 0)
    direct = np.log(above * ndtr(above) + np.exp(-(above**2) / 2) / np.sqrt(2 * np.pi))
    tail = -(below**2) / 2 + np.log(1 / np.sqrt(2 * np.pi) + below * erfcx(-below / np.sqrt(2)) / 2)
    return np.where(z > 0, direct, tail)
