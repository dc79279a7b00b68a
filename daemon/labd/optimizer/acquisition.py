"""The acquisition function: expected improvement times the probability that a trial works and meets the requirement.

With several goals, the improvement is that of their hypervolume.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from labd.optimizer.gaussian_process import GaussianProcess
from labd.optimizer.hypervolume import Hypervolume
from labd.optimizer.space import Array, Mask
from labd.optimizer.trials import Trials

# An improvement below SMALL_GAIN standard deviations of the outcomes gets only SMALL_GAIN_WEIGHT. At full weight, the
# search keeps refining a local optimum; at zero weight, it never reaches the top of the global one.
SMALL_GAIN = 0.1
SMALL_GAIN_WEIGHT = 0.02
# Exponent of the probability of success. Where trials fail, the objective stays uncertain and so looks attractive.
SUCCESS_EXPONENT = 6
LAST_RESORT = 100.0  # off the score where failure is likely, which would tempt once the rest holds no more promise
FAILURE_RADIUS = 0.05  # fraction of a range; a point this near a failed trial counts as a repeat, and a last resort
BELOW_THE_WORST = 0.3  # standard deviations, at which the hypervolume of several goals begins
TOLERATED_RISK = 0.25  # conditions work if the modelled share of failures there is below this


class Acquisition:
    """Scores rows by log acquisition value, so that unpromising rows keep their order instead of underflowing to 0."""

    def __init__(self, trials: Trials, log_prior: Callable[[Array], Array] | None = None) -> None:
        self._log_prior = log_prior
        pending = trials.rows[trials.thin(trials.pending)]
        judged = np.isfinite(trials.margins) & ~trials.pending
        self._margin = trials.model(trials.margins, judged).with_fantasies(pending) if judged.any() else None
        self._works = (
            trials.model(np.subtract(TOLERATED_RISK, trials.failed), ~trials.pending) if trials.failed.any() else None
        )
        self._failures = trials.rows[trials.thin(trials.failed)]
        self.coordinates = trials.coordinates
        self._goals: list[GaussianProcess] = []
        if trials.eligible.any():
            outcomes = [_compress_low_outliers(each, trials.measured) for each in trials.goals]
            fitted = [trials.model(each, trials.measured) for each in outcomes]
            self._goals = [each.with_fantasies(trials.rows[trials.thin(~trials.measured)]) for each in fitted]
            promising = pending[_log_probability(self._margin, pending) >= np.log(0.5)]
            rivals = np.vstack([trials.rows[trials.thin(trials.eligible)], promising])
            known = np.column_stack([each.predict(rivals)[0] for each in fitted])
            self._best, measured = float(known[:, 0].max()), np.array(outcomes)[:, trials.measured]
            reference = measured.min(axis=1) - BELOW_THE_WORST * np.array([each.scale for each in fitted])
            self._front = Hypervolume(known, reference) if len(fitted) > 1 else None

    @property
    def objective(self) -> GaussianProcess | None:
        """The model of the first goal."""
        return self._goals[0] if self._goals else None

    def __call__(self, rows: Array) -> Array:
        score = self._log_gain(rows) + _log_probability(self._margin, rows)
        works = _log_probability(self._works, rows)
        score += SUCCESS_EXPONENT * works - LAST_RESORT * (works < np.log(0.25))
        score += self._log_prior(rows) if self._log_prior else 0.0
        apart = self.coordinates.squared_distances(rows, self._failures)
        return np.where((apart < FAILURE_RADIUS**2).any(axis=1), -np.inf, score)

    def _log_gain(self, rows: Array) -> Array:
        if self.objective is None:
            # Until a trial meets the requirement, explore where its margin is most uncertain.
            return np.log(self._margin.predict(rows)[1]) if self._margin else np.zeros(len(rows))
        if self._front:
            means, spreads = np.swapaxes([each.predict(rows) for each in self._goals], 0, 1)
            return self._front.log_improvement(means, spreads)
        mean, spread = self.objective.predict(rows)
        small = _log_expected_improvement((mean - self._best) / spread) + np.log(SMALL_GAIN_WEIGHT)
        large = _log_expected_improvement((mean - self._best - SMALL_GAIN * self.objective.scale) / spread)
        return np.asarray(np.log(spread) + np.logaddexp(small, large))


def _compress_low_outliers(values: Array, among: Mask) -> Array:
    """The values, with those further below the median than the best is above it put on a logarithmic scale.

    One extreme value, such as the waste per gram of a trial that made nothing, would otherwise flatten all the rest.
    """
    measured = values[among]
    median = np.median(measured)
    reach = (measured.max() - median) or np.ptp(measured) or 1
    height = (values - median) / reach + 1
    return np.asarray(np.where(height > 0, height, -np.log1p(np.abs(height))))


def _log_probability(process: GaussianProcess | None, rows: Array) -> Array:
    """The log probability that the modelled outcome is above zero; 0 (certain) if there is no model."""
    if process is None:
        return np.zeros(len(rows))
    mean, spread = process.predict(rows)
    return np.asarray(log_ndtr(mean / spread))


def _log_expected_improvement(z: Array) -> Array:
    """log E[max(z + N(0, 1), 0)]. Below zero the density is factored out, since it soon underflows."""
    above, below = np.maximum(z, 0), np.clip(z, -1e6, 0)
    direct = np.log(above * ndtr(above) + np.exp(-(above**2) / 2) / np.sqrt(2 * np.pi))
    tail = -(below**2) / 2 + np.log(1 / np.sqrt(2 * np.pi) + below * erfcx(-below / np.sqrt(2)) / 2)
    return np.asarray(np.where(z > 0, direct, tail))
