"""Expected hypervolume improvement (EHVI; Emmerich et al., 2006), exact for goals that are modelled independently."""

import itertools
import math

import numpy as np
from scipy.special import ndtr

from labd.optimizer.space import Array

MOST_BOXES = 1500  # a larger front is thinned


class Hypervolume:
    """The region that no known point beats, as boxes. More is better in each goal."""

    def __init__(self, points: Array, reference: Array) -> None:
        """`points` has a row for each."""
        front = points[[not ((points >= each).all(axis=1) & (points > each).any(axis=1)).any() for each in points]]
        front = np.maximum(front[np.argsort(front[:, 0])], reference)
        most = math.floor(MOST_BOXES ** (1 / (len(reference) - 1))) - 1
        front = front[np.unique(np.linspace(0, len(front) - 1, min(len(front), most)).round().astype(int))]
        # A grid over all goals but the last. Above each of its cells, the box begins at the best point that covers it.
        self._edges = [np.unique([low, *column]) for low, column in zip(reference[:-1], front.T, strict=False)]
        self._cells = np.array(list(itertools.product(*(range(len(each)) for each in self._edges))))
        corners = np.column_stack([edges[cells] for edges, cells in zip(self._edges, self._cells.T, strict=True)])
        covers = (front[None, :, :-1] > corners[:, None, :]).all(axis=2)
        floors = np.where(covers, front[:, -1], reference[-1]).max(axis=1)
        self._floors, self._floor_of = np.unique(floors, return_inverse=True)

    def log_improvement(self, means: Array, spreads: Array) -> Array:
        """Each has a row for each goal."""
        volumes = _excess(means[-1], spreads[-1], self._floors)[:, self._floor_of]
        for mean, spread, edges, cells in zip(means, spreads, self._edges, self._cells.T, strict=False):
            volumes *= -np.diff(_excess(mean, spread, edges), axis=1, append=0.0)[:, cells]
        return np.asarray(np.log(np.maximum(volumes.sum(axis=1), 1e-300)))


def _excess(mean: Array, spread: Array, levels: Array) -> Array:
    """By how much each normal variable is expected to pass each level."""
    z = (mean[:, None] - levels) / spread[:, None]
    return np.asarray(np.maximum(spread[:, None] * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)), 0.0))
