"""Chooses the next trial: first a space-filling design, then the maximum of the acquisition function."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from labd.optimizer.acquisition import Acquisition
from labd.optimizer.advice import ADVISED_FIRST, Advice, Belief
from labd.optimizer.candidates import CANDIDATES, Candidates, Constraints
from labd.optimizer.gaussian_process import one_thread
from labd.optimizer.space import Array, Categorical, Coordinates, Space, Value
from labd.optimizer.trials import Point, Trials

STEPS = (0.2, 0.07, 0.02)  # fractions of a range, for successive rounds of local search
LEAP = 1.5  # a step so long that it mostly ends on a bound
LEADERS = 6
# Each initial trial is the best of a few random rows. The best of many would always be the centre, then corners.
FIRST_PICK = 10
LATER_PICK = 4
DISTINCT = 0.1  # of a range, by which an alternative differs from the first candidate
MAX_COVERAGE_TRIALS = 8  # initial trials that may be spent on trying each choice once
REPEAT = "a repeat on purpose, since no untried conditions are left"


class Candidate(NamedTuple):
    parameters: dict[str, Value]
    mean: float | None  # the predicted result; None while there are too few trials
    deviation: float | None  # the standard deviation of that prediction
    why: str


class Consultation(NamedTuple):
    candidates: list[Candidate]  # the first is the optimizer's choice, and an `idea` comes last
    trust: float | None  # the probability that the advice points the right way


def suggest(space: Space, points: Sequence[Point], *, maximize: bool, seed: int, **options: Any) -> dict[str, Value]:
    """The parameters to try next. The same arguments give the same answer.

    Conditions are repeated only once a small space has no untried ones left.
    """
    return consult(space, points, maximize=maximize, seed=seed, count=1, **options).candidates[0].parameters


def consult(
    space: Space,
    points: Sequence[Point],
    *,
    maximize: bool,
    seed: int,
    constraints: Constraints | None = None,
    advice: Advice | None = None,
    idea: Mapping[str, Value] | None = None,
    count: int = 3,
) -> Consultation:
    """`suggest`, with up to two alternatives and with predictions, also for an `idea` of the caller's."""
    coordinates = Coordinates(space)
    trials = Trials(coordinates, points, maximize=maximize)
    rng = np.random.default_rng([seed % 2**64, len(points)])
    offer = Candidates(trials, constraints, rng)
    belief = Belief(advice, trials) if advice and (advice.focus or advice.prior) else None
    with one_thread():
        sample = offer.sample()
        advised = offer.feasible(belief.draw(CANDIDATES // 2, rng)) if belief else sample[:0]
        if ready := _ready_to_model(trials):
            acquisition = Acquisition(trials, belief.log_prior if belief else None)
            row = _maximize(acquisition, trials, offer, sample := offer.new(np.vstack([sample, advised])))
            rows = [(row, "the most expected improvement")]
            rows += _alternatives(row, sample, acquisition) if count > 1 else []
        else:
            rows = _first_rows(trials, offer, sample, advised, belief, count, rng)
        model = trials.model(trials.values, trials.measured) if count > 1 and ready else None

        def candidate(parameters: Mapping[str, Value], row: Array, why: str) -> Candidate:
            mean, deviation = (float(each[0]) for each in model.predict(row[None])) if model else (None, None)
            return Candidate(
                {name: parameters[name] for name in space}, mean and (mean if maximize else -mean), deviation, why
            )

        found: list[Candidate] = []
        for row, why in rows:
            if len(same := np.flatnonzero(offer.near(row[None], trials.rows)[0] & coordinates.offers(trials.rows))):
                row, why = trials.rows[same[0]] if len(offer.feasible(trials.rows[same[:1]])) else row, REPEAT
            if (parameters := coordinates.decode(row[None])[0]) not in [each.parameters for each in found]:
                found.append(candidate(parameters, row, why))
        found += [candidate(idea, np.array(coordinates.encode(idea)), "your idea")] if idea else []
    return Consultation(found, belief.trust if belief else None)


def _alternatives(best: Array, rows: Array, acquisition: Acquisition) -> list[tuple[Array, str]]:
    """Among the rows that differ clearly from the best, one that exploits and one that explores."""
    scores, process = acquisition(rows), acquisition.objective
    apart = acquisition.coordinates.squared_distances(rows, best[None])[:, 0] > DISTINCT**2
    if process is None or not (apart := apart & np.isfinite(scores)).any():
        return []
    rows, (mean, spread) = rows[apart], process.predict(rows[apart])
    promising = scores[apart] >= np.median(scores[apart])
    return [
        (rows[np.where(promising, mean, -np.inf).argmax()], "the best prediction elsewhere"),
        (rows[np.where(promising, spread, -np.inf).argmax()], "the least known of the promising conditions"),
    ]


def _ready_to_model(trials: Trials) -> bool:
    """Whether there are more results than parameters, not all equal, and each wholly unknown choice was tried."""
    coordinates = trials.coordinates
    unknown = (
        each.levels for each in coordinates.dimensions if isinstance(each, Categorical) and each.likeness is None
    )
    if len(trials.rows) < min(max(unknown, default=0), MAX_COVERAGE_TRIALS):
        return False
    values, margins = trials.goals[:, trials.measured], trials.margins[np.isfinite(trials.margins)]
    differ = (values != values[:, :1]).any() or (len(np.unique(margins)) > 1 and not trials.eligible.any())
    return bool(values.shape[1] > len(coordinates.names) and differ)


def _first_rows(
    trials: Trials,
    offer: Candidates,
    sample: Array,
    advised: Array,
    belief: Belief | None,
    count: int,
    rng: np.random.Generator,
) -> list[tuple[Array, str]]:
    wide = offer.new(sample), "it covers the space" + (", and so tests your advice" if belief else "")
    narrow = advised[~offer.near(advised, trials.rows).any(axis=1)], "it follows your advice"
    if not (belief and len(narrow[0])):
        pools = [wide, wide, wide]
    else:
        pools = [narrow, narrow, wide] if _follows(belief, trials) else [wide, narrow, narrow]
    return [
        (_initial_design(trials, rng.permutation(pool) if index else pool), why)
        for index, (pool, why) in enumerate(pools[:count])
    ]


def _follows(belief: Belief, trials: Trials) -> bool:
    """Whether this initial trial follows the advice. Some do not, or nothing could contradict it."""
    tried = len(trials.rows)
    return belief.trust >= 0.25 and (tried < ADVISED_FIRST or tried % 2 == 1 or belief.trust > 0.75)


def _initial_design(trials: Trials, rows: Array) -> Array:
    """First a row near the centre; then one that uses the rarest choices so far and is far from every trial."""
    coordinates = trials.coordinates
    if not len(trials.rows):
        off_centre = rows[:FIRST_PICK, ~coordinates.categorical] - 0.5
        return np.asarray(rows[(off_centre**2).sum(axis=1).argmin()])
    uses = np.zeros(len(rows))
    for column in np.flatnonzero(coordinates.categorical):
        uses += (rows[:, column, None] == trials.rows[:, column]).sum(axis=1)
    rows = rows[uses == uses.min()][:LATER_PICK]
    return np.asarray(rows[coordinates.squared_distances(rows, trials.rows).min(axis=1).argmax()])


def _maximize(acquisition: Acquisition, trials: Trials, offer: Candidates, rows: Array) -> Array:
    """From a wide sample and the best trials' neighbours, with a few rounds of local search."""
    if not offer.exhaustive:
        best_trials = trials.rows[np.argsort(-trials.merit(), kind="stable")[:LEADERS]]
        # Acquisition often peaks on a face or in a corner, where a uniform draw never lands.
        rows = offer.new(
            np.vstack([rows, offer.neighbours(best_trials, LEAP), offer.neighbours(best_trials, STEPS[0])])
        )
        for step in STEPS:
            leaders = rows[np.argsort(-acquisition(rows), kind="stable")[:LEADERS]]
            rows = offer.new(np.vstack([leaders, offer.neighbours(leaders, step)]))
    return np.asarray(rows[acquisition(rows).argmax()])
