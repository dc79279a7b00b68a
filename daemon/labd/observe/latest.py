"""Whether what is said of now is true of the last readings. A change among them is too short for the detectors."""

import math
from collections.abc import Iterator

import numpy as np

from labd.core.observation import Event, Observation
from labd.observe.course import MAJOR, is_ongoing
from labd.observe.notes import Late, Notes
from labd.observe.robust import Floats, block_means, fit_line, median, robust_sd, threshold
from labd.observe.series import Series, find_noise
from labd.observe.settling import BAND

_BLOCKS = 40  # earlier stretches that show how far one may differ from the next
_SURE = 7  # of their standard deviations


def check_the_latest(seen: Observation, notes: Notes, raw: Series, cleaned: Series) -> None:
    """`raw` has every valid reading, also those that were taken for spikes or repeats."""
    swing = next((each for each in seen.events if each.kind == "oscillation" and is_ongoing(each, notes.span)), None)
    since = max((event.at for event in seen.events if event.kind == "step"), default=0.0)
    begin = int(raw.t.searchsorted(since)) + (3 if since else 0)  # a step's first readings may be on their way
    if swing:
        notes.late = _escape(raw, swing.period or 0.0)
    elif since and len(raw) - begin < 2:  # too few have come since to say what it does now
        seen.settled = seen.rate = None
    elif seen.settled or seen.rate is not None:
        notes.late = _jump(raw[begin:], max(MAJOR * (notes.high - notes.low), 2.5 * raw.resolution))
        if not notes.late:
            _check_the_rate(seen, notes, cleaned[int(cleaned.t.searchsorted(since)) + 3 :])
    if late := notes.late:
        void = [each for each in seen.events if each.kind == "drift" or (each.kind == "spike" and each.at >= late.at)]
        void += [each for each in seen.events if each.kind == "settled" and each.at >= since][-1:]
        seen.events = [each for each in seen.events if not any(each is other for other in void)]
        notes.counts["spike"] = notes.counts.get("spike", 0) - sum(each.kind == "spike" for each in void)
        seen.events.append(Event(kind="step", at=late.at, size=late.after - late.before, level=late.after))
        seen.settled, seen.rate, seen.end = None, None, late.after


def _sizes(count: int, least: int) -> Iterator[int]:
    """How many of the last readings to look at."""
    sizes = sorted({round(1.3**power) for power in range(3, 33)})
    return (each for each in sizes if least <= each <= count / 6)


def _doubt(usual: Floats, least: float) -> float:
    """How far the next may lie from these by chance. Few of them, of correlated noise, show that poorly."""
    return max(_SURE, threshold(100, len(usual) / 2)) * max(robust_sd(usual - median(usual)), least)


def _jump(series: Series, least: float) -> Late | None:
    t, y, best, found = series.t, series.y, 0.0, None
    for size in _sizes(len(y), 2):
        moves = np.diff(block_means(y[-min(len(y) // size, _BLOCKS) * size :], size))
        move, before, after = float(moves[-1]), median(y[-2 * size : -size]), median(y[-size:])
        if min(abs(move), abs(after - before)) <= least or moves[-2] / move > 0.4:  # or it only goes on as before
            continue
        noise = find_noise(y[-_BLOCKS * size : -size], series.resolution) * math.sqrt(2 / size)
        whole = np.mean((y[-size:] - before) / move > 0.25) > 0.7 and (y[-1] - before) / move > 0.25
        if whole and abs(move) > _doubt(moves[:-1], noise) and (merit := abs(move) * math.sqrt(size)) > best:
            best, found = merit, Late(float(t[-size]), before, after, float(y[-1]))
    return found


def _escape(series: Series, period: float) -> Late | None:
    """The last readings, if they lie far outside the cycles before."""
    t, y = series.t, series.y
    if len(cycles := y[slice(*t.searchsorted([t[-1] - 4 * period, t[-1] - period]).tolist())]) < 4:
        return None
    centre, height = float(cycles.max() + cycles.min()) / 2, float(np.ptp(cycles))
    if np.abs(y[-2:] - centre).min() < 1.5 * height:
        return None
    first = int(np.flatnonzero(np.abs(y - centre) <= height / 2 * (1 + 1e-9))[-1]) + 1
    return Late(float(t[first]), centre, median(y[-2:]), float(y[-1]))


def _check_the_rate(seen: Observation, notes: Notes, series: Series) -> None:
    """It may have stopped, turned, or set off again."""
    said = seen.rate or 0.0
    for size in _sizes(len(series), 5):
        stops = range(len(series), len(series) - min(len(series) // size, 12) * size, -size)
        now, *earlier = (fit_line(series.t[stop - size : stop], series.y[stop - size : stop]) for stop in stops)
        length = float(series.t[-1] - series.t[-size])
        least = max(3 * series.resolution, 4 * series.noise, 0 if said else BAND / 2 * (notes.high - notes.low))
        if abs(now.slope - said) * length < least or (said and now.slope / said > 0.2):
            continue
        error = max(now.error, 3.5 * series.noise / length / math.sqrt(size))
        if abs(now.slope - said) > _doubt(np.diff([each.slope for each in earlier]) / math.sqrt(2), error):
            if not said and abs(earlier[-1].slope) > abs(now.slope):
                return  # the last of an approach
            seen.events = [each for each in seen.events if each.kind != "drift"]
            seen.rate = now.slope if abs(now.slope) * length > least and abs(now.slope) > 4 * error else None
            seen.settled, notes.changed = None if seen.rate is None else False, True
            return
