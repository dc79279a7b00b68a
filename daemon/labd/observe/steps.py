"""Steps: abrupt changes of level that last.

Moving sums (MOSUM) of several widths propose change points. A proposal stands if a jump there explains the readings
around it better than a curve in correlated noise does; the others are pruned, the least convincing first. The search
is repeated on coarser copies, because in a long record a change that takes fifty readings is a step too.
"""

import bisect
import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labd.observe.robust import MAD_TO_SD, Floats, blocks, evidence, mean, median, running_sum, runs, threshold
from labd.observe.series import Series

_WIDTHS = (1, 2, 4, 8, 16)
_AROUND = 60  # readings on each side that show the noise around a step
_SIDE = 12  # readings on each side that show its levels
_SHORTEST = 3  # the fewest readings that make a level
_COARSEST = 120  # points; so a step takes at most about 3 % of the record
_TRIES = 4  # tests counted per reading, as there are several scales and the noise is only estimated
_MAX_PROPOSALS = 1000  # only the strongest are examined


class Step(NamedTuple):
    at: int  # index of the first reading at the new level
    size: float
    level: float


class _Proposal(NamedTuple):
    strength: float  # above 1 is significant
    at: int
    width: int


def find_steps(series: Series) -> list[Step]:
    """The steps (change points) of the signal, in order of time."""
    if len(series) < 2 * _SHORTEST:
        return []
    if not series.resolution and (exact := _exact_steps(series.y)):
        return exact
    found = _at_one_scale(series)
    size = 1
    while (factor := min(len(series) // _COARSEST, 4)) > 1:
        series, size = series.coarser(factor), size * factor
        known = [step.at for step in found]
        for step in _at_one_scale(series):
            index, margin = step.at * size, 4 * size
            inside = _SIDE <= step.at <= len(series) - _SIDE  # near an end, a curve cannot be told from a step
            if inside and bisect.bisect(known, index - margin) == bisect.bisect(known, index + margin):
                found.append(step._replace(at=index))
        found.sort()
    return found


def _exact_steps(y: Floats) -> list[Step]:
    """Where there is no noise at all, as in a setpoint, every change is a step, however soon the next follows."""
    where = np.flatnonzero(y[1:] != y[:-1]) + 1
    if len(where) > min(len(y) / 8, _MAX_PROPOSALS) or np.diff(where, prepend=0, append=len(y)).min() < 2:
        return []
    return [Step(at, float(y[at] - y[at - 1]), float(y[at])) for at in where.tolist()]


def _at_one_scale(series: Series) -> list[Step]:
    proposals = [
        proposal._replace(at=proposal.at + block.start)
        for block, own in blocks(len(series), 4 * _WIDTHS[-1])
        for proposal in _propose(series[block], len(series))
        if proposal.at + block.start in own
    ]
    places: list[int] = []
    # Narrow sums place a step best, so they go first and keep wider ones from straddling two steps.
    for proposal in sorted(heapq.nlargest(_MAX_PROPOSALS, proposals), key=lambda found: (found.width, -found.strength)):
        slot = bisect.bisect(places, proposal.at)
        low, high = places[slot - 1] if slot else 0, places[slot] if slot < len(places) else len(series)
        clear = max(_SHORTEST, proposal.width // 2)
        if proposal.at - low >= clear and high - proposal.at >= clear:
            places.insert(slot, _place(series.y, proposal, low, high))
    return _prune(series, places)


def _propose(series: Series, total: int) -> Iterator[_Proposal]:
    """The peak of each stretch in which a moving sum stands out from its own spread along the record."""
    bar = threshold(total / 100, 1000)  # low, since proposals are judged afterwards
    for width, first, contrast, gain in _contrasts(series.y):
        least = max(0.85 * series.noise * gain * bar, 1.2 * series.resolution)
        if contrast.max() - contrast.min() < least:
            continue
        contrast = contrast - median(contrast)
        sizes = np.abs(contrast)
        limit = max(bar * MAD_TO_SD * median(sizes), least)
        if sizes.max() <= limit:
            continue
        for start, stop in zip(*runs(sizes > limit), strict=True):
            peak = int(start + sizes[start:stop].argmax())
            # Past a step the sum falls away at once. On a slope it does not.
            flanks = [float(contrast[at]) for at in (peak - 2 * width, peak + 2 * width) if 0 <= at < len(sizes)]
            if flanks and abs(contrast[peak] - sum(flanks) / len(flanks)) > 0.8 * least:
                yield _Proposal(float(sizes[peak]) / limit, first + peak, width)


def _contrasts(y: Floats) -> Iterator[tuple[int, int, Floats, float]]:
    """Moving sums (mean after minus mean before), as (width, first index, values, standard error in unit noise)."""
    sums = running_sum(y - y[0])
    for width in _WIDTHS:
        if width > 1 and 6 * width > len(y):
            return
        means = (sums[width:] - sums[:-width]) / width
        change = means[width:] - means[:-width]
        yield width, width, change, math.sqrt(2 / width)
        if width in (2, 8) and 16 * width <= len(y):
            # The same with the slope on both sides subtracted, to find a step on a curve.
            bent = change[width:-width] - (change[: -2 * width] + change[2 * width :]) / 2
            yield width, 2 * width, bent, math.sqrt(5 / width)


def _place(y: Floats, proposal: _Proposal, low: int, high: int) -> int:
    """The least-squares split near a proposal."""
    if proposal.width == 1:
        return proposal.at
    start, stop = max(proposal.at - proposal.width, low), min(proposal.at + proposal.width, high)
    sums = (y[start:stop] - mean(y[start:stop])).cumsum()[:-1]
    left = np.arange(1, stop - start)
    best = start + 1 + int((sums * sums / (left * left[::-1])).argmax())
    return min(max(best, low + _SHORTEST), high - _SHORTEST)


def _prune(series: Series, places: list[int]) -> list[Step]:
    """Drop the worst proposal and judge its neighbours afresh, until all that remain are steps."""
    edges = [0, *places, len(series)]
    judged = [_score(series, edges, slot + 1) for slot in range(len(places))]
    tries = _TRIES * len(series)
    # Where there are many steps, one more is less of a surprise (Benjamini and Hochberg's rule).
    while judged and (worst := min(judged))[0] < threshold(tries / len(judged), 100) / threshold(tries, 100):
        slot = judged.index(worst)
        del judged[slot], edges[slot + 1]
        for near in (slot - 1, slot):
            if 0 <= near < len(judged):
                judged[near] = _score(series, edges, near + 1)
    return [_widen_gradual_step(series, edges, slot, step) for slot, (_, step) in enumerate(judged, 1)]


def _score(series: Series, edges: list[int], slot: int) -> tuple[float, Step]:
    """How much the change at `edges[slot]` looks like a step, where 1 is just enough."""
    y, index = series.y, edges[slot]
    step, slopes = _measure(series, edges, slot, 1)
    onward = max(slope * math.copysign(1, step.size) for slope in slopes)
    # A curve that sets off sharply is no step: it goes on as fast as it began.
    score = abs(step.size) / max(1.5 * series.noise, 2.2 * series.resolution, 5 * onward)
    if score < 1:
        return score / 2, step
    start, stop = max(index - _AROUND, 0), min(index + _AROUND, len(y))
    others = [edge for edge in edges[bisect.bisect(edges, start) : bisect.bisect_left(edges, stop)] if edge != index]
    jumps = (np.arange(start, stop) >= np.array([*others, index])[:, None]).astype(np.float64)
    found = evidence(y[start:stop], jumps[-1:], series.noise, degree=min((stop - start) // 10, 6), known=jumps[:-1])
    return found / threshold(_TRIES * len(y), stop - start - len(jumps) - 3), step


def _widen_gradual_step(series: Series, edges: list[int], slot: int, step: Step) -> Step:
    """Measure a step again with wider margins if it takes several readings, so that its whole size is counted."""
    if abs(series.y[step.at] - series.y[step.at - 1]) > 0.6 * abs(step.size):
        return step
    wider, slopes = _measure(series, edges, slot, 4)
    gain = (wider.size - step.size) * math.copysign(1, step.size)
    return wider if gain > 8 * series.noise + 3 * sum(map(abs, slopes)) else step


def _measure(series: Series, edges: list[int], slot: int, skip: int) -> tuple[Step, tuple[float, float]]:
    """The step without `skip` readings on each side, which may be part of it, and the slope on each side."""
    low, index, high = edges[slot - 1 : slot + 2]
    before, after = series.y[max(index - _SIDE, low) : index][::-1], series.y[index : min(index + _SIDE, high)]
    skip = min(skip, max(min(len(before), len(after)) - 4, 0))
    (old, old_slope), (new, new_slope) = _edge(before[skip:], series.noise), _edge(after[skip:], series.noise)
    shared = sorted((new_slope, -old_slope, 0.0))[1]  # the slope that both sides have
    size = new - old - shared * (2 * skip + 1)
    return Step(index, size, new), (-old_slope, new_slope)


def _edge(side: Floats, noise: float) -> tuple[float, float]:
    """The level at the first of these readings and the change per reading there, from as many as lie on a line."""
    while True:
        x, level = np.arange(len(side)) - (len(side) - 1) / 2, mean(side)
        rest, spread = side - level, float(x @ x)
        slope = float(x @ rest) / spread
        if len(side) < 6 or float(rest @ rest) - slope * slope * spread < 4 * len(side) * noise * noise:
            break
        side = side[: len(side) // 2]
    return (level + slope * float(x[0]), slope) if abs(slope) * math.sqrt(spread) > 3 * noise else (level, 0.0)
