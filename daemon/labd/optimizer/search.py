"""Chooses the next trial: first a space-filling design, then the maximum of the acquisition function."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from labd.optimizer.acquisition import Acquisition
from labd.optimizer.advice import ADVISED_FIRST, Advice, Belief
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
DISTINCT = 0.1  # of a range, by which an alternative differs from the first candidate
MAX_COVERAGE_TRIALS = 8  # initial trials that may be spent on trying each choice once


class Candidate(NamedTuple):
    parameters: dict[str, Value]
    mean: float | None  # the predicted result; None while there are too few trials
    deviation: float | None  # the standard deviation of that prediction
    why: str


class Consultation(NamedTuple):
    candidates: list[Candidate]  # the first is the optimizer's choice, and an `idea` comes last
    trust: float | None  # the probability that the advice points the right way


def suggest(
    space: Space, points: Sequence[Point], *, maximize: bool, seed: int, advice: Advice | None = None
) -> dict[str, Value]:
    """The parameters to try next. The same arguments give the same answer.

    Conditions are repeated only once a small discrete space has no untried ones left.
    """
    return consult(space, points, maximize=maximize, seed=seed, advice=advice, count=1).candidates[0].parameters


def consult(
    space: Space,
    points: Sequence[Point],
    *,
    maximize: bool,
    seed: int,
    advice: Advice | None = None,
    idea: Mapping[str, Value] | None = None,
    count: int = 3,
) -> Consultation:
    """`suggest`, with up to two alternatives and with predictions, also for an `idea` of the caller's."""
    coordinates = Coordinates(space)
    trials = Trials(coordinates, points, maximize=maximize)
    rng = np.random.default_rng([seed % 2**64, len(points)])
    belief = Belief(advice, trials) if advice and (advice.focus or advice.prior) else None
    with one_thread():
        if _ready_to_model(trials):
            acquisition = Acquisition(trials, belief.log_prior if belief else None)
            row, seen = _maximize_acquisition(trials, acquisition, belief, rng)
            rows = [
                (row, "the most expected improvement"),
                *(_alternatives(row, seen, acquisition) if count > 1 else ()),
            ]
        else:
            why = "it covers the space, since there are too few trials to predict from"
            rows = [(_initial_design(trials, belief, rng), why) for _ in range(count)]
        distinct = [each for index, each in enumerate(rows) if all((each[0] != row).any() for row, _ in rows[:index])]
        found = [({name: coordinates.decode(row)[name] for name in space}, row, why) for row, why in distinct[:count]]
        found += [(dict(idea), np.array(coordinates.encode(idea)), "your idea")] if idea else []
        model = trials.model(trials.values, trials.measured) if count > 1 and _ready_to_model(trials) else None
        candidates = []
        for parameters, row, why in found:
            mean, deviation = (float(each[0]) for each in model.predict(row[None])) if model else (None, None)
            candidates.append(Candidate(parameters, mean and (mean if maximize else -mean), deviation, why))
    return Consultation(candidates, belief.trust if belief else None)


def _alternatives(best: Array, rows: Array, acquisition: Acquisition) -> list[tuple[Array, str]]:
    """Among the rows that differ clearly from the best, one that exploits and one that explores."""
    scores, process = acquisition(rows), acquisition.objective
    apart = squared_distances(rows, best[None], acquisition.categorical, np.ones(len(best)))[:, 0] > DISTINCT**2
    if process is None or not (apart := apart & np.isfinite(scores)).any():
        return []
    rows, (mean, spread) = rows[apart], process.predict(rows[apart])
    promising = scores[apart] >= np.median(scores[apart])
    return [
        (rows[np.where(promising, mean, -np.inf).argmax()], "the best prediction elsewhere"),
        (rows[np.where(promising, spread, -np.inf).argmax()], "the least known of the promising conditions"),
    ]


def _ready_to_model(trials: Trials) -> bool:
    """Whether each choice was tried, there are more results than parameters, and the results are not all equal."""
    choices = [len(each.choices) for each in trials.coordinates.dimensions if isinstance(each, Categorical)]
    if len(trials.rows) < min(max(choices, default=0), MAX_COVERAGE_TRIALS):
        return False
    values, margins = trials.values[trials.measured], trials.margins[np.isfinite(trials.margins)]
    differ = len(np.unique(values)) > 1 or (len(np.unique(margins)) > 1 and not trials.eligible.any())
    return len(values) > len(trials.coordinates.names) and differ


def _initial_design(trials: Trials, belief: Belief | None, rng: np.random.Generator) -> Array:
    """First a row near the centre; then one that uses the rarest choices so far and is far from every trial."""
    coordinates = trials.coordinates
    rows, tried = coordinates.draw(CANDIDATES, rng), len(trials.rows)
    if belief and belief.trust >= 0.25 and (tried < ADVISED_FIRST or tried % 2 or belief.trust > 0.75):
        advised = belief.draw(CANDIDATES, rng)
        rows = advised if _allowed(np.vstack([advised, rows]), trials)[:CANDIDATES].any() else rows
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


def _maximize_acquisition(
    trials: Trials, acquisition: Acquisition, belief: Belief | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The best row, and the wide sample from which the search began."""
    coordinates = trials.coordinates
    best_trials = trials.rows[np.argsort(np.where(trials.eligible, -trials.values, np.inf), kind="stable")[:LEADERS]]
    # Acquisition often peaks on a face or in a corner, where a uniform draw never lands.
    bounded = _neighbours(best_trials, LEAP, coordinates, rng)
    rows = np.vstack([coordinates.draw(CANDIDATES, rng), bounded, _neighbours(best_trials, STEPS[0], coordinates, rng)])
    rows = np.vstack([rows, belief.draw(CANDIDATES // 2, rng)]) if belief else rows
    sample = rows[_allowed(rows, trials)]
    for step in STEPS:
        rows = rows[_allowed(rows, trials)]
        leaders = rows[np.argsort(-acquisition(rows), kind="stable")[:LEADERS]]
        rows = np.vstack([leaders, _neighbours(leaders, step, coordinates, rng)])
    rows = rows[_allowed(rows, trials)]
    return rows[acquisition(rows).argmax()], sample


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
