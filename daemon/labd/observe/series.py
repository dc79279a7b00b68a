"""A channel's usable readings, with the two scales by which every detector judges them: noise and resolution."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labd.observe.robust import Floats, Mask, block_means, excerpt, median, robust_sd

FEW = 12  # readings; with fewer, a bend cannot be told from noise
_LONGEST_HOLD = 12  # readings; a value that is held for longer is a level of its own


class Mark(NamedTuple):
    """Something that was done to the bench, at a time on the readings' own axis."""

    at: float
    label: str  # completes "after ..." in the text, such as "the dose"


@dataclass(frozen=True)
class Series:
    t: Floats  # s from the first reading, increasing
    y: Floats  # finite
    noise: float  # standard deviation from one reading to the next; above zero
    resolution: float  # the sensor's smallest step; 0 for a setpoint or the like

    @classmethod
    def of(cls, t: Floats, y: Floats) -> "Series":
        resolution = find_resolution(y)
        return cls(t, y, find_noise(y, resolution), resolution)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, part: slice | Mask) -> "Series":
        return Series(self.t[part], self.y[part], self.noise, self.resolution)

    def coarser(self, size: int) -> "Series":
        """Means of `size` readings at a time."""
        if size == 1:
            return self
        y = block_means(self.y, size)
        # Rounding errors do not average out while the signal is slow, so the resolution stays.
        noise = max(find_noise(y, self.resolution), self.noise / math.sqrt(size))
        return replace(self, t=block_means(self.t, size), y=y, noise=noise)


def find_resolution(y: Floats) -> float:
    """The sensor's resolution: the smallest move, if that is its last digit and not a change of level; else 0."""
    y = excerpt(y)
    moves = y[1:] - y[:-1]
    where = moves.nonzero()[0]
    if not len(where):
        return 0.0
    moves = moves[where]
    sizes = np.abs(moves)
    least = float(sizes.min())
    if 2 * len(where) > len(y) > 10:
        return min(least, float(np.diff(np.unique(y)).min()))
    smallest = sizes < 1.5 * least
    undone = smallest[1:] & smallest[:-1] & (moves[1:] * moves[:-1] < 0) & (where[1:] - where[:-1] <= 3)
    if least > 1 and np.diff(where, prepend=-1).min() > _LONGEST_HOLD:
        return 0.0  # a programme of setpoints
    if (undone.any() and len(where) > 4) or (smallest.sum() >= 8 and y.max() - y.min() > 3.5 * least):
        return least
    # A few moves on a flat line could be flicker, or else spikes and steps. Only their size and pace can tell.
    brief = np.diff(where, prepend=-1, append=len(y) - 1).min() < _LONGEST_HOLD
    return least if brief and least <= max(1.0, 0.1 * abs(float(y[0]))) and len(where) < len(y) - 1 else 0.0


def find_noise(y: Floats, resolution: float) -> float:
    """The noise's standard deviation, from second differences, which ignore a slope and mostly a step or a spike."""
    # A noiseless signal still needs a scale, well above the rounding of floats.
    least = max(0.3 * resolution, 1e-6 * float(y.max() - y.min()), 1e-14 * abs(float(y[0])), 1e-100)
    if len(y) < 3:
        return least
    y = excerpt(y)
    moves = y[1:] - y[:-1]
    bends = moves[1:] - moves[:-1]
    if np.count_nonzero(moves) < 0.8 * len(moves):
        # Exactly flat stretches, such as a pump at rest, say nothing about the noise while it runs.
        alive = bends[(moves[1:] != 0) & (moves[:-1] != 0)]
        if len(alive) >= 10 and median(np.abs(alive)) > 4 * resolution:
            bends = alive
    return max(robust_sd(bends, 2.5 * resolution) / math.sqrt(6), least)


def without_repeats(series: Series) -> Series:
    """One reading per update, where an instrument was polled faster than it measures."""
    y = series.y
    changed = y[1:] != y[:-1]
    if not 10 <= np.count_nonzero(changed) <= 0.6 * len(y):
        return series
    starts = changed.nonzero()[0] + 1
    hold = int(np.quantile(np.diff(starts), 0.2))
    sizes = np.abs(y[starts] - y[starts - 1])
    if not 2 <= hold <= _LONGEST_HOLD or np.quantile(sizes, 0.75) < 1.5 * sizes.min():
        return series
    # Two updates may chance to be equal, so a long run keeps one reading for each update in it.
    starts = np.concatenate(([0], starts))
    age = np.arange(len(y)) - np.repeat(starts, np.diff(starts, append=len(y)))
    fresh = age % (hold + 1) == 0
    return Series.of(series.t[fresh], y[fresh])
