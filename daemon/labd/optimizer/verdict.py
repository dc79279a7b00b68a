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


def judge(
    space: Space,
    points: Sequence[Point],
    *,
    maximize: bool,
    unit: str = "",
    best_at: object = None,
    target: float | None = None,
) -> Verdict:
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
    named = trials.eligible & np.array([each.parameters == best_at for each in points])
    among = named if named.any() else trials.eligible  # an amendment can put `best_at` out of range
    best = conditions.ravel()[np.where(among, trials.values, -np.inf)[trials.measured].argmax()]
    others, sign = np.arange(len(means)) != best, 1 if maximize else -1
    # The best of many is lucky by construction, so divide the level among the conditions (Bonferroni correction).
    critical = stdtrit(noise.degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / len(means))
    own_error = noise.deviation / np.sqrt(counts[best])
    how = "one measurement" if counts[best] == 1 else f"the mean of {counts[best]} measurements"
    said = [f"The best result, {sign * means[best]:.4g}{unit}, is {how}, ±{own_error:.2g}{unit} ({noise.source})."]
    doubtful, beats = False, None
    if target is not None:
        ahead, aim = means[best] - sign * target, f"the {target:g}{unit} target"
        if abs(ahead) > critical * own_error:
            said.append(f"It clearly {'meets' if ahead > 0 else 'misses'} {aim}.")
        elif doubtful := bool(ahead >= 0):
            said.append(f"The true value may be {'below' if maximize else 'above'} {aim}.")
        else:
            said.append(f"It misses {aim}, though noise could be the cause.")
    if others.any():
        # A median is noisier than a mean, by up to pi / 2 in variance.
        error = noise.deviation * np.sqrt(1 / counts[best] + np.pi / 2 / counts[others].sum())
        beats, compared = _against_the_rest(means[best] - np.median(means[others]), error, critical, noise, unit)
    else:
        compared = "There are no other conditions to compare it with."
    advice = ["Repeat it to be sure."] if doubtful or beats is False else []
    return Verdict(noise.deviation, beats, " ".join([*said, compared, *advice]))


def _against_the_rest(lead: float, error: float, critical: float, noise: _Noise, unit: str) -> tuple[bool | None, str]:
    better = f"It is {lead:.3g}{unit} better than a typical trial"
    if lead > critical * error:
        return True, f"{better}, which is more than luck."
    if noise.degrees_of_freedom < 3 and lead > 3 * error:
        return None, f"{better}, but it takes more replicates to rule out luck."
    return False, f"{better}, which could be luck." if lead > 0 else "It is no better than a typical trial."


def _from_replicates(residuals: Array, conditions: int) -> _Noise | None:
    degrees_of_freedom = len(residuals) - conditions
    if not degrees_of_freedom:
        return None
    return _Noise(
        float(np.sqrt(residuals @ residuals / degrees_of_freedom)), degrees_of_freedom, "judged from replicates"
    )


def _from_model(trials: Trials) -> _Noise | None:
    """The model's noise term, unless the model cannot predict its own trials: then all the scatter may be noise."""
    values = trials.values[trials.measured]
    parameters = len(trials.coordinates.names)
    if len(values) < max(FEWEST_TRIALS, TRIALS_PER_PARAMETER * parameters):
        return None
    model = trials.model(trials.values, trials.measured)
    if model.log_odds_against_noise() < -np.log(SIGNIFICANCE_LEVEL):
        return _Noise(float(values.std(ddof=1)), len(values) - 1, "the scatter of all trials, as no trend shows yet")
    return _Noise(model.noise, max(3, len(values) / 2 - parameters), "the optimizer's estimate")
