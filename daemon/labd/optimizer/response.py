"""What the optimizer's model predicts along each parameter, with the others held where they are at one trial."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from labd.optimizer.gaussian_process import one_thread
from labd.optimizer.space import Categorical, Coordinates, Space, Value
from labd.optimizer.trials import Point, Trials

STEPS = 40  # along a range


class Prediction(NamedTuple):
    at: Value
    mean: float
    deviation: float


def response(
    space: Space, points: Sequence[Point], through: Mapping[str, Value], *, maximize: bool
) -> dict[str, list[Prediction]]:
    """Empty while there are too few results for a model."""
    trials, found = Trials(coordinates := Coordinates(space), points, maximize=maximize), {}
    if trials.measured.sum() <= len(space) + 1 or not np.ptp(trials.values[trials.measured]):
        return {}
    with one_thread():
        model = trials.model(trials.values, trials.measured)
        for name, each in space.items():
            values: Sequence[Value] = (
                each.choices
                if isinstance(each, Categorical)
                else np.unique(each.values(np.linspace(0, 1, STEPS))).tolist()
            )
            means, deviations = model.predict(np.array([coordinates.encode({**through, name: at}) for at in values]))
            found[name] = [*map(Prediction, values, (means if maximize else -means).tolist(), deviations.tolist())]
    return found
