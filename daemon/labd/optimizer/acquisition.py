"""What a trial is worth: its expected improvement, times the chance that it works and meets the requirement."""

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from labd.optimizer.gaussian_process import GaussianProcess
from labd.optimizer.space import Array, squared_distances
from labd.optimizer.trials import Trials

# A gain below this many standard deviations of the outcomes counts for little. At full weight, trials go on polishing
# a hill that is not the highest; at none, they never reach the top of the one that is.
SMALL_GAIN = 0.1
SMALL_GAIN_WEIGHT = 0.02
# The chance of working is raised to this power. Where trials fail the objective stays unknown, and so tempting.
CAUTION = 6
BERTH = 0.05  # of a range: anything this near a failed trial is taken for a repeat of it, and a last resort
TOLERATED_RISK = 0.25  # conditions work if the modelled share of failures there is below this


class Acquisition:
    """Scores rows by the logarithm of their worth, which keeps far-fetched ones in order instead of all at zero."""

    def __init__(self, trials: Trials) -> None:
        pending = trials.rows[trials.thin(trials.pending)]
        judged = np.isfinite(trials.margins) & ~trials.pending
        self._margin = trials.model(trials.margins, judged).believing(pending) if judged.any() else None
        self._works = (
            trials.model(np.subtract(TOLERATED_RISK, trials.failed), ~trials.pending) if trials.failed.any() else None
        )
        self._failures = trials.rows[trials.thin(trials.failed)]
        self._categorical = trials.coordinates.categorical
        self._objective: GaussianProcess | None = None
        self._best = 0.0
        if trials.eligible.any():
            objective = trials.model(_tempered(trials), trials.measured)
            self._objective = objective.believing(trials.rows[trials.thin(~trials.measured)])
            promising = pending[_log_chance(self._margin, pending) >= np.log(0.5)]
            rivals = np.vstack([trials.rows[trials.thin(trials.eligible)], promising])
            self._best = float(objective.predict(rivals)[0].max())

    def __call__(self, rows: Array) -> Array:
        score = self._log_gain(rows) + _log_chance(self._margin, rows) + CAUTION * _log_chance(self._works, rows)
        apart = squared_distances(rows, self._failures, self._categorical, np.ones(rows.shape[1]))
        return np.where((apart < BERTH**2).any(axis=1), -np.inf, score)

    def _log_gain(self, rows: Array) -> Array:
        if self._objective is None:
            # Until a trial meets the requirement, what there is to gain is knowledge of where one would.
            return np.log(self._margin.predict(rows)[1]) if self._margin else np.zeros(len(rows))
        mean, spread = self._objective.predict(rows)
        small = _log_improvement((mean - self._best) / spread) + np.log(SMALL_GAIN_WEIGHT)
        large = _log_improvement((mean - self._best - SMALL_GAIN * self._objective.scale) / spread)
        return np.asarray(np.log(spread) + np.logaddexp(small, large))


def _tempered(trials: Trials) -> Array:
    """The values, with those further below the median than the best is above it put on a logarithmic scale.

    One disaster, such as the waste per gram of a trial that made nothing, would otherwise flatten all the rest.
    """
    measured = trials.values[trials.measured]
    median = np.median(measured)
    reach = (measured.max() - median) or np.ptp(measured) or 1
    height = (trials.values - median) / reach + 1
    return np.asarray(np.where(height > 0, height, -np.log1p(np.abs(height))))


def _log_chance(hurdle: GaussianProcess | None, rows: Array) -> Array:
    """Of the modelled outcome being above zero; certain if there is nothing to model."""
    if hurdle is None:
        return np.zeros(len(rows))
    mean, spread = hurdle.predict(rows)
    return np.asarray(log_ndtr(mean / spread))


def _log_improvement(z: Array) -> Array:
    """log E[max(z + N(0, 1), 0)]. Below zero the density is factored out, since it soon underflows."""
    above, below = np.maximum(z, 0), np.clip(z, -1e6, 0)
    direct = np.log(above * ndtr(above) + np.exp(-(above**2) / 2) / np.sqrt(2 * np.pi))
    tail = -(below**2) / 2 + np.log(1 / np.sqrt(2 * np.pi) + below * erfcx(-below / np.sqrt(2)) / 2)
    return np.asarray(np.where(z > 0, direct, tail))
