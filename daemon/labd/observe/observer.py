"""Readings in, observation out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from labd.core.observation import Observation
from labd.observe.series import Mark


def observe(
    times: ArrayLike,
    values: ArrayLike,
    *,
    unit: str = "",
    setpoint: ArrayLike | None = None,
    marks: Sequence[Mark] = (),
) -> Observation:
    raw = np.asarray(values, float)
    y = raw[np.isfinite(raw)]
    if not len(y):
        return Observation(count=len(raw), invalid=len(raw), text="no valid readings")
    mean, spread = float(y.mean()), float(y.std())
    return Observation(
        count=len(raw),
        invalid=len(raw) - len(y),
        min=y.min(),
        max=y.max(),
        mean=mean,
        spread=spread,
        value=mean,
        text=f"{y[0]:.4g} to {y[-1]:.4g} {unit}, mean {mean:.4g}",
    )
