"""What a channel did after each thing that was done to the bench."""

from collections.abc import Sequence

import numpy as np

from labd.core.observation import Response
from labd.observe.robust import fit_line, threshold
from labd.observe.series import Mark, Series
from labd.observe.settling import smoothed
from labd.observe.trend import end_level, find_trend

_MAX_MARKS = 20  # only this many of the last marks are analysed
_BEFORE = 60  # readings that show the level and its noise before a mark
_RECOVERED = 0.1  # it has recovered once no more than this part of the excursion is left
_MAX_POINTS = 8192


def find_responses(series: Series, marks: Sequence[Mark]) -> list[Response]:
    """The response to each mark, up to the next one; marks without an effect are left out. Times are the series'."""
    marks = sorted(mark for mark in marks if mark.at < series.t[-1])[-_MAX_MARKS:]
    edges = [0, *series.t.searchsorted([mark.at for mark in marks], "right").tolist(), len(series)]
    found = []
    for mark, earlier, index, later in zip(marks, edges, edges[1:], edges[2:], strict=False):
        index = max(index, 1)  # with nothing before the mark, the first reading stands for that
        after = series[index:later]
        if len(after) >= 2:
            before = series[max(min(earlier, index - 1), index - _BEFORE) : index]
            found.append(_response(before, after.coarser(len(after) // _MAX_POINTS + 1), mark))
    return [response for response in found if response]


def _response(before: Series, after: Series, mark: Mark) -> Response | None:
    level = end_level(before)
    y, noise = smoothed(after, _RECOVERED * float(np.abs(after.y - level).max()))
    change = y - level
    peak = int(np.abs(change).argmax())
    size = float(change[peak])
    line = fit_line(before.t, before.y)
    # A trend that was there already is not the action's doing.
    known = len(before) >= 5 and abs(line.slope) > 3 * line.error
    expected = line.slope * float(after.t[peak] - mark.at) if known else 0.0
    surprise = abs(size) - (abs(expected) if expected * size > 0 else 0)
    if surprise < max(4 * after.noise, 1.5 * after.resolution, abs(size) / 2):
        return None
    clear = len(before) >= 10 and surprise > 1.5 * threshold(len(after), len(before) // 2) * line.scatter
    if not clear:
        both = Series(np.append(before.t, after.t), np.append(before.y, after.y), after.noise, after.resolution)
        if not find_trend(both, []).moves:
            return None
    band = max(_RECOVERED * abs(size), 2 * noise, 1.1 * after.resolution)
    back = (change[peak:] * np.sign(size) <= band).nonzero()[0]
    stays = len(back) and abs(end_level(after) - level) <= band + 2 * after.noise
    recovered = float(after.t[peak + back[0]]) - mark.at if stays else None
    return Response(label=mark.label, at=mark.at, size=size, recovered=recovered)
