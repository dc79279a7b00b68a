"""Whether the best trial is really better than a typical one, or only luckier."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from labd.optimizer.gaussian_process import one_thread
from labd.optimizer.space import Array, Coordinates, Space
from labd.optimizer.trials import Point, Trials

SIGNIFICANCE_LEVEL = 0.05  # how often, at most, pure noise should pass for a result
TRIALS_PER_PARAMETER = 3  # with fewer, a model explains any noise as a slope
FEWEST_TRIALS = 8


@dataclass(frozen=True)
class Verdict:
    """The result of `judge`. `noise` is one measurement's standard deviation; it and `beats_noise` may be unknown."""

    noise: float | None
    beats_noise: bool | None
    text: str


@dataclass(frozen=True)
class _Noise:
    deviation: float
    degrees_of_freedom: float
    source: str


def judge(space: Space, points: Sequence[Point], *, maximize: bool, unit: str = "", best_at: object = None) -> Verdict:
    """Compares the best trial's conditions, averaged over their replicates, with the median of all the others."""
    trials = Trials(Coordinates(space), points, maximize=maximize)
    if not trials.eligible.any():
        return Verdict(None, None, "No trial has given a result within the goal's requirement and the bounds.")
    values = trials.values[trials.measured]
    _, conditions, counts = np.unique(trials.rows[trials.measured], axis=0, return_inverse=True, return_counts=True)
    means = np.bincount(conditions.ravel(), values) / counts
    with one_thread():
        noise = _from_replicates(values - means[conditions.ravel()], len(means)) or _from_model(trials)
    if noise is None:
        return Verdict(None, None, "There are too few trials to tell a result from noise; repeating one would help.")
    unit = f" {unit}".rstrip()
    about = f"about ±{noise.deviation:.2g}{unit}, {noise.source}"
    if len(means) == 1:
        return Verdict(noise.deviation, None, f"The noise is {about}, but there are no other conditions to compare.")

    named = np.array([best_at is None or each.parameters == best_at for each in points])
    best = conditions.ravel()[np.where(trials.eligible & named, trials.values, -np.inf)[trials.measured].argmax()]
    others = np.arange(len(means)) != best
    lead = means[best] - np.median(means[others])
    # A median is noisier than a mean, by up to pi / 2 in variance.
    error = noise.deviation * np.sqrt(1 / counts[best] + np.pi / 2 / counts[others].sum())
    # The best of many is lucky by construction, so divide the level among the conditions (Bonferroni correction).
    needed = error * stdtrit(noise.degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / len(means))
    side = "better" if lead >= 0 else "worse"
    compared = f"It is {abs(lead):.3g}{unit} {side} than the median of the other trials"
    if lead > needed:
        return Verdict(noise.deviation, True, f"The best result beats the noise ({about}). {compared}.")
    if noise.degrees_of_freedom < 3 and lead > 3 * error:
        text = f"It takes more replicates to judge the best result. {compared}, and the noise is {about}."
        return Verdict(noise.deviation, None, text)
    short = f"to rule out luck, it would have to be {needed:.3g}{unit} better. The noise is {about}."
    return Verdict(noise.deviation, False, f"The best result may be luck, so repeat it to be sure. {compared}; {short}")


def _from_replicates(residuals: Array, conditions: int) -> _Noise | None:
    degrees_of_freedom = len(residuals) - conditions
    if not degrees_of_freedom:
        return None
    return _Noise(float(np.sqrt(residuals @ residuals / degrees_of_freedom)), degrees_of_freedom, "from replicates")


def _from_model(trials: Trials) -> _Noise | None:
    """The model's noise term, unless the model cannot predict its own trials: then all the scatter may be noise."""
    values = trials.values[trials.measured]
    parameters = len(trials.coordinates.names)
    if len(values) < max(FEWEST_TRIALS, TRIALS_PER_PARAMETER * parameters):
        return None
    model = trials.model(trials.values, trials.measured)
    if model.log_odds_against_noise() < -np.log(SIGNIFICANCE_LEVEL):
        return _Noise(float(values.std(ddof=1)), len(values) - 1, "from all the scatter, as no trend shows yet")
    return _Noise(model.noise, max(3, len(values) / 2 - parameters), "estimated by the optimizer")
