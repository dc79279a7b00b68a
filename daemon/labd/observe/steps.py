"""Steps: abrupt changes of level that last.

Moving sums (MOSUM) of several widths propose change points. Each sum is judged against its own spread along the record,
which allows for correlated noise. Proposals that are not abrupt are then pruned, the least convincing first. The search
is repeated on coarser copies, because in a long record a change that takes fifty readings is a step too.
"""

import bisect
import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labd.observe.robust import Floats, blocks, mean, median, robust_sd, running_sum, runs, threshold
from labd.observe.series import Series

_WIDTHS = (1, 2, 4, 8, 16)
_SIDE = 12  # readings on each side that show a step's shape
_SHORTEST = 3  # readings at one level
_COARSEST = 150  # points; so a step takes at most about 3 % of the record
_MOST = 1500  # proposals are examined, the strongest


class Step(NamedTuple):
    index: int  # of the first reading at the new level
    size: float
    level: float


class _Proposal(NamedTuple):
    strength: float  # above 1 is significant
    index: int
    width: int


def find_steps(series: Series) -> list[Step]:
    """In order of time."""
    if len(series) < 2 * _SHORTEST:
        return []
    found = _at_one_scale(series)
    size = 1
    while len(series) >= 4 * _COARSEST:
        series, size = series.coarser(4), size * 4
        known = [step.index for step in found]
        for step in _at_one_scale(series):
            index, margin = step.index * size, 4 * size
            if bisect.bisect(known, index - margin) == bisect.bisect(known, index + margin):
                found.append(step._replace(index=index))
        found.sort()
    return found


def _at_one_scale(series: Series) -> list[Step]:
    proposals = [
        proposal._replace(index=proposal.index + block.start)
        for block, own in blocks(len(series), 4 * _WIDTHS[-1])
        for proposal in _propose(series[block], len(series))
        if proposal.index + block.start in own
    ]
    places: list[int] = []
    # Narrow sums place a step best, so they go first and keep wider ones from straddling two steps.
    for proposal in sorted(heapq.nlargest(_MOST, proposals), key=lambda found: (found.width, -found.strength)):
        slot = bisect.bisect(places, proposal.index)
        low, high = places[slot - 1] if slot else 0, places[slot] if slot < len(places) else len(series)
        clear = max(_SHORTEST, proposal.width // 2)
        if proposal.index - low >= clear and high - proposal.index >= clear:
            places.insert(slot, _place(series.y, proposal, low, high))
    return _prune(series, places)


def _propose(series: Series, total: int) -> Iterator[_Proposal]:
    """The peak of each stretch in which a moving sum stands out."""
    for width, first, contrast, gain in _contrasts(series.y):
        limit = threshold(2 * total, 1.5 * len(contrast) / (width + 0.5))
        least = max(0.85 * series.noise * gain, 1.5 * series.resolution / limit)
        if contrast.max() - contrast.min() < limit * least:
            continue
        contrast = np.abs(contrast - median(contrast))
        limit *= max(robust_sd(contrast, series.resolution), least)
        if contrast.max() > limit:
            for start, stop in zip(*runs(contrast > limit), strict=True):
                peak = int(start + contrast[start:stop].argmax())
                yield _Proposal(float(contrast[peak]) / limit, first + peak, width)


def _contrasts(y: Floats) -> Iterator[tuple[int, int, Floats, float]]:
    """The mean after each reading less the mean before: width, first index, values, and their size in unit noise."""
    sums = running_sum(y - y[0])
    for width in _WIDTHS:
        if width > 1 and 6 * width > len(y):
            return
        means = (sums[width:] - sums[:-width]) / width
        change = means[width:] - means[:-width]
        yield width, width, change, math.sqrt(2 / width)
        if width in (2, 8, 16) and 16 * width <= len(y):
            # The same less the slope on both sides, for a step on a curve.
            bent = change[width:-width] - (change[: -2 * width] + change[2 * width :]) / 2
            yield width, 2 * width, bent, math.sqrt(5 / width)


def _place(y: Floats, proposal: _Proposal, low: int, high: int) -> int:
    """The least-squares split near a proposal."""
    if proposal.width == 1:
        return proposal.index
    start, stop = max(proposal.index - proposal.width, low), min(proposal.index + proposal.width, high)
    sums = (y[start:stop] - mean(y[start:stop])).cumsum()[:-1]
    left = np.arange(1, stop - start)
    best = start + 1 + int((sums * sums / (left * left[::-1])).argmax())
    return min(max(best, low + _SHORTEST), high - _SHORTEST)


def _prune(series: Series, places: list[int]) -> list[Step]:
    """Drop the worst proposal and judge its neighbours afresh, until all that remain are steps."""
    edges = [0, *places, len(series)]
    judged = [_judge(series, *edges[slot : slot + 3]) for slot in range(len(places))]
    while judged and (worst := min(judged))[0] < 1:
        slot = judged.index(worst)
        del judged[slot], edges[slot + 1]
        for near in (slot - 1, slot):
            if 0 <= near < len(judged):
                judged[near] = _judge(series, *edges[near : near + 3])
    return [step for _, step in judged]


def _judge(series: Series, low: int, index: int, high: int) -> tuple[float, Step]:
    """How much the change at `index` looks like a step, where 1 is just enough, by fitting a line with a jump in it."""
    y = series.y
    before, after = y[max(index - _SIDE, low) : index], y[index : min(index + _SIDE, high)]
    # The reading on each side of the change may be part of it.
    skip = int(min(len(before), len(after)) > 4)
    left, right = before[: len(before) - skip], after[skip:]
    x = np.concatenate([np.arange(len(side)) - (len(side) - 1) / 2 for side in (left, right)])
    residuals = np.concatenate((left - mean(left), right - mean(right)))
    slope = float(x @ residuals) / float(x @ x)
    residuals -= slope * x
    scatter = max(math.sqrt(float(residuals @ residuals) / (len(x) - 3)), 0.8 * series.noise)
    if abs(slope) < 2 * scatter / math.sqrt(float(x @ x)):
        slope = 0.0
    size = mean(right) - mean(left) - slope * (len(x) / 2 + 2 * skip)
    sudden = (float(after[0] + after[1] - before[-1] - before[-2]) / 2 - 2 * slope) * math.copysign(1, size)
    least = max(2.8 * scatter, 1.5 * series.resolution, 2 * abs(slope))
    score = min(abs(size) / least, sudden / max(0.45 * abs(size), 2 * scatter))
    return score, Step(index, size, mean(right) - slope * (len(right) - 1) / 2)
