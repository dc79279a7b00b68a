"""Whether the best trial is really better than the others, or only luckier."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from labd.agent.optimizer.space import Coordinates, Space
from labd.agent.optimizer.trials import Point, Trials


@dataclass(frozen=True)
class Verdict:
    """`noise` is the standard deviation of one measurement. It and `beats_noise` are None if they cannot be told."""

    noise: float | None
    beats_noise: bool | None
    text: str


def judge(space: Space, points: Sequence[Point], *, maximize: bool) -> Verdict:
    """Compares the best conditions with the typical ones."""
    trials = Trials(Coordinates(space), points, maximize=maximize)
    if trials.measured.sum() < 8 or not trials.eligible.any():
        return Verdict(None, None, "There are too few trials to tell a result from noise.")
    noise = trials.model(trials.values, trials.measured).noise
    values = trials.values[trials.measured]
    lead = trials.values[trials.eligible].max() - np.median(values)
    beats = bool(lead > noise * stdtrit(len(values), 1 - 0.05 / len(values)))
    return Verdict(noise, beats, f"The best trial leads the median by {lead:.3g}; the noise is about {noise:.2g}.")
