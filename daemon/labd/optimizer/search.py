"""Chooses the next trial: first a space-filling design, then the maximum of the acquisition function."""

from collections.abc import Sequence

import numpy as np

from labd.optimizer.acquisition import Acquisition
from labd.optimizer.gaussian_process import one_thread
from labd.optimizer.space import Array, Categorical, Coordinates, Mask, Space, Value, squared_distances
from labd.optimizer.trials import Point, Trials

CANDIDATES = 600
STEPS = (0.2, 0.07, 0.02)  # fractions of a range, for successive rounds of local search
LEAP = 1.5  # a step so long that it mostly ends on a bound
LEADERS = 6
NEIGHBOURS = 30
# Each initial trial is the best of a few random rows. The best of many would always be the centre, then corners.
FIRST_PICK = 10
LATER_PICK = 4
MAX_COVERAGE_TRIALS = 8  # initial trials that may be spent on trying each choice once


def suggest(space: Space, points: Sequence[Point], *, maximize: bool, seed: int) -> dict[str, Value]:
    """The parameters to try next. The same arguments give the same answer.

    Conditions are repeated only once a small discrete space has no untried ones left.
    """
    coordinates = Coordinates(space)
    trials = Trials(coordinates, points, maximize=maximize)
    rng = np.random.default_rng([seed % 2**64, len(points)])
    with one_thread():
        row = _maximize_acquisition(trials, rng) if _ready_to_model(trials) else _initial_design(trials, rng)
    parameters = coordinates.decode(row)
    return {name: parameters[name] for name in space}


def _ready_to_model(trials: Trials) -> bool:
    """Whether each choice was tried, there are more results than parameters, and the results are not all equal."""
    choices = [len(each.choices) for each in trials.coordinates.dimensions if isinstance(each, Categorical)]
    if len(trials.rows) < min(max(choices, default=0), MAX_COVERAGE_TRIALS):
        return False
    values, margins = trials.values[trials.measured], trials.margins[np.isfinite(trials.margins)]
    differ = len(np.unique(values)) > 1 or (len(np.unique(margins)) > 1 and not trials.eligible.any())
    return len(values) > len(trials.coordinates.names) and differ


def _initial_design(trials: Trials, rng: np.random.Generator) -> Array:
    """First a row near the centre; then one that uses the rarest choices so far and is far from every trial."""
    coordinates = trials.coordinates
    rows = coordinates.draw(CANDIDATES, rng)
    rows = rows[_allowed(rows, trials)]
    if not len(trials.rows):
        off_centre = rows[:FIRST_PICK, ~coordinates.categorical] - 0.5
        return np.asarray(rows[(off_centre**2).sum(axis=1).argmin()])
    uses = np.zeros(len(rows))
    for column in np.flatnonzero(coordinates.categorical):
        uses += (rows[:, column, None] == trials.rows[:, column]).sum(axis=1)
    rows = rows[uses == uses.min()][:LATER_PICK]
    distances = squared_distances(rows, trials.rows, coordinates.categorical, np.ones(rows.shape[1]))
    return np.asarray(rows[distances.min(axis=1).argmax()])


def _maximize_acquisition(trials: Trials, rng: np.random.Generator) -> Array:
    coordinates = trials.coordinates
    acquisition = Acquisition(trials)
    best_trials = trials.rows[np.argsort(np.where(trials.eligible, -trials.values, np.inf), kind="stable")[:LEADERS]]
    # Acquisition often peaks on a face or in a corner, where a uniform draw never lands.
    bounded = _neighbours(best_trials, LEAP, coordinates, rng)
    rows = np.vstack([coordinates.draw(CANDIDATES, rng), bounded, _neighbours(best_trials, STEPS[0], coordinates, rng)])
    for step in STEPS:
        rows = rows[_allowed(rows, trials)]
        leaders = rows[np.argsort(-acquisition(rows), kind="stable")[:LEADERS]]
        rows = np.vstack([leaders, _neighbours(leaders, step, coordinates, rng)])
    rows = rows[_allowed(rows, trials)]
    return np.asarray(rows[acquisition(rows).argmax()])


def _neighbours(rows: Array, step: float, coordinates: Coordinates, rng: np.random.Generator) -> Array:
    """Copies of the rows with their numbers nudged, and about one parameter of each drawn afresh."""
    copies = np.repeat(rows, NEIGHBOURS, axis=0)
    nudged = copies + rng.normal(0, step, copies.shape) * ~coordinates.categorical
    afresh = rng.random(copies.shape) < 1 / (copies.shape[1] + 1)
    return coordinates.snap(np.where(afresh, coordinates.draw(len(copies), rng), nudged))


def _allowed(rows: Array, trials: Trials) -> Mask:
    """The untried rows; or else those that are not running and have not failed; or else those not running; or all."""
    keys = [row.tobytes() for row in rows]
    for barred in (trials.rows, trials.rows[~trials.measured], trials.rows[trials.pending]):
        taken = {row.tobytes() for row in barred}
        allowed = np.array([key not in taken for key in keys])
        if allowed.any():
            return allowed
    return np.ones(len(rows), dtype=bool)
