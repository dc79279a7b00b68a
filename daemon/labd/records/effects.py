"""What a designed experiment shows: main effects, interactions and curvature with their errors, and lack of fit.

It is least squares on factors that are coded from -1 to 1. A term that the trials cannot tell from an earlier one is
left out, and named as its alias.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from labd.records.findings import main_results
from labd.store.rows import Design, Run, Trial

SIGNIFICANCE = 0.05
MAX_TERMS = 300


@dataclass
class Effect:
    """Of a factor, the change from its low level to its high one, averaged over the others."""

    effect: float
    error: float | None = None  # standard
    p: float | None = None  # that noise alone would give one so large
    aliases: list[str] = field(default_factory=list)


@dataclass
class Effects:
    trials: int
    terms: dict[str, Effect]
    unknown: list[str]  # terms that these trials say nothing of
    degrees_of_freedom: int  # of the errors
    lack_of_fit: dict[str, float] | None  # `f` and `p`, against the scatter of repeated points

    @property
    def reach(self) -> float:
        """Of the longest bar in a plot, with its error."""
        return max((abs(each.effect) + (each.error or 0.0) for each in self.terms.values()), default=0.0) or 1.0


def effects(run: Run, trials: Sequence[Trial]) -> dict[str, Effects]:
    """For each main result, once no trial of the design is still to come."""
    design = run.details.design
    own = [each for each in trials if 0 <= each.step - design.first < design.count] if design else []
    if not design or not (run.status.ended or any(each.step >= design.first + design.count - 1 for each in trials)):
        return {}
    sound, found = [each for each in own if each.sound], {}
    for name in main_results(run, sound):
        if len(measured := [each for each in sound if name in each.results]) > 2:
            found[name] = _analyse(design, measured, np.array([each.results[name] for each in measured]))
    return found


def _factors(design: Design, trials: Sequence[Trial]) -> Iterator[list[tuple[str, np.ndarray, float]]]:
    """Each factor's columns, with the multiple of the coefficient that is the effect.

    Of more than two choices, each but the first has a column, and its effect is its distance from the mean of all.
    """
    for name, factor in design.factors.items():
        values = np.array([each.parameters[name] for each in trials])
        if choices := factor.get("choices"):
            columns = ((f"{name}={each}", 1.0 * (values == each) - (values == choices[0])) for each in choices[1:])
            yield [(label, column, 2 if len(choices) == 2 else 1) for label, column in columns]
        else:
            low, high, *at = (np.log if factor["log"] else np.asarray)([factor["low"], factor["high"], *values])
            yield [(name, 2 * (np.array(at) - low) / (high - low) - 1, 2)]


def _terms(design: Design, trials: Sequence[Trial]) -> Iterator[tuple[str, np.ndarray, float]]:
    factors = list(_factors(design, trials))
    ranges = [term for columns in factors for term in columns if "low" in design.factors.get(term[0], ())]
    yield from itertools.chain(*factors)
    if design.kind in ("central_composite", "box_behnken"):
        yield from ((f"{name}^2", column**2, 1) for name, column, _ in ranges)
    for first, second in itertools.combinations(factors, 2):
        for (a, one, _), (b, other, _) in itertools.product(first, second):
            yield f"{a}:{b}", one * other, 2
    centre = np.all([np.abs(column) < 1 - 1e-9 for _, column, _ in ranges], axis=0)
    if design.kind in ("factorial", "fractional") and ranges and centre.any():
        yield "curvature", 1.0 * centre, 1


def _analyse(design: Design, trials: Sequence[Trial], y: np.ndarray) -> Effects:
    from scipy.special import stdtr

    columns, kept, terms, unknown = [np.ones(len(y))], list[tuple[str, float]](), dict[str, Effect](), []
    for number, (name, column, times) in enumerate(_terms(design, trials)):
        # A scattered design keeps some trials to show its errors, where a classical one is meant to be saturated.
        full = design.kind == "latin_hypercube" and ":" in name and len(columns) >= len(y) - 3
        if (
            not full
            and number < MAX_TERMS
            and np.linalg.matrix_rank(np.column_stack([*columns, column]), 1e-8) > len(columns)
        ):
            columns.append(column)
            kept.append((name, times))
            terms[name] = Effect(0.0)
        elif same := [other for (other, _), its in zip(kept, columns[1:], strict=True) if _same(its, column)]:
            terms[same[0]].aliases.append(name)
        else:
            unknown.append(name)
    x = np.column_stack(columns)
    coefficients, free = np.linalg.lstsq(x, y)[0], len(y) - len(columns)
    variance = float(((y - x @ coefficients) ** 2).sum()) / free if free else math.nan
    units, covariance = np.eye(len(columns)), variance * np.linalg.inv(x.T @ x)
    weights = {name: times * unit for (name, times), unit in zip(kept, units[1:], strict=True)}
    for factor, (first, *rest) in ((name, each.get("choices") or [""]) for name, each in design.factors.items()):
        if len(rest) > 1 and all(f"{factor}={each}" in weights for each in rest):  # the distances add up to zero
            weights[f"{factor}={first}"] = -np.sum([weights[f"{factor}={each}"] for each in rest], axis=0)
            terms = {f"{factor}={first}": Effect(0.0), **terms}
    for name, weight in weights.items():
        term, effect = terms[name], weight @ coefficients
        term.effect = float(f"{effect:.10g}") if abs(effect) > 1e-11 * np.abs(y).max() else 0.0
        if free:
            term.error = math.sqrt(weight @ covariance @ weight)
            term.p = float(2 * stdtr(free, -abs(term.effect) / max(term.error, 1e-300)))
    return Effects(len(y), terms, unknown, free, _lack_of_fit(trials, x[:, :-1] if "curvature" in terms else x, y))


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.allclose(one, other) or np.allclose(one, -other))


def _lack_of_fit(trials: Sequence[Trial], x: np.ndarray, y: np.ndarray) -> dict[str, float] | None:
    from scipy.special import fdtrc

    repeats = defaultdict(list)
    for trial, value in zip(trials, y, strict=True):
        repeats[frozenset(trial.parameters.items())].append(value)
    pure, pure_free = sum(float(np.var(each)) * len(each) for each in repeats.values()), len(y) - len(repeats)
    if not (pure_free and (lack_free := len(repeats) - x.shape[1]) > 0):
        return None
    noise = max(pure / pure_free, (1e-9 * float(np.abs(y).max())) ** 2, 1e-300)
    ratio = max(float(((y - x @ np.linalg.lstsq(x, y)[0]) ** 2).sum()) - pure, 0.0) / lack_free / noise
    return {"f": ratio, "p": float(fdtrc(lack_free, pure_free, ratio))}


def lack_of_fit_text(found: Effects) -> str:
    if found.lack_of_fit is None:
        return "lack of fit cannot be tested without repeated points beyond those that the model needs"
    p = found.lack_of_fit["p"]
    return f"{'the model misses something: lack' if p < SIGNIFICANCE else 'no sign of lack'} of fit (p = {p:.2g})"
