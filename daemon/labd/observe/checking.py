"""Holds what the detectors found against the readings, so that the line leaves nothing large unsaid and is true now."""

import math
from itertools import compress

import numpy as np

from labd.core.observation import Event, Observation
from labd.observe.course import MAJOR, is_ongoing
from labd.observe.findings import MAX_EVENTS
from labd.observe.notes import Late, Notes
from labd.observe.robust import block_means, median, robust_sd, threshold
from labd.observe.series import Series, find_noise
from labd.observe.settling import BAND
from labd.observe.turns import LARGE, find_turns

_BLOCKS = 40  # earlier stretches that show how far one may differ from the next
_SURE = 7  # of their standard deviations


def check(seen: Observation, notes: Notes, cleaned: Series, raw: Series) -> None:
    """`raw` has every valid reading, also those that were taken for spikes or repeats."""
    swings = [event for event in seen.events if event.kind == "oscillation"]
    if notes.last is None and not notes.lost and not any(is_ongoing(each, notes.span) for each in swings):
        _check_the_latest(seen, notes, raw)
    if notes.late:
        cleaned = cleaned[cleaned.t < notes.late.at]
    # Without a proven move, correlated noise has peaks too, and only one far outside its spread is real.
    away = cleaned.y - median(cleaned.y)
    stands_out = np.abs(away).max() > _SURE * max(robust_sd(away), 1.5 * cleaned.noise)
    real = notes.moved or notes.counts.get("step") or stands_out or (swings and np.ptp(away) > 20 * cleaned.noise)
    if real and len(cleaned) > 4 and np.ptp(cleaned.y) > 8 * cleaned.noise:
        _add_turns(seen, notes, cleaned, swings)


def _check_the_latest(seen: Observation, notes: Notes, series: Series) -> None:
    """A change in the last readings is too short for the other detectors, and voids "steady" and "still rising"."""
    if not seen.settled and seen.rate is None:
        return
    since = max((event.at for event in seen.events if event.kind == "step"), default=0.0)
    begin = int(series.t.searchsorted(since)) + (3 if since else 0)  # a step's first readings may be on their way
    if since and len(series) - begin < 2:  # too few have come since to say what it does now
        seen.settled = seen.rate = None
    t, y, best = series.t[begin:], series.y[begin:], 0.0
    least = max(MAJOR * (notes.high - notes.low), 2.5 * series.resolution)
    sizes = sorted({round(1.3**power) for power in range(3, 70)}) if len(y) >= 12 else []
    for size in (each for each in sizes if 6 * each <= len(y) and each <= 5000):
        means = block_means(y[-min(len(y) // size, _BLOCKS) * size :], size)
        *usual, move = np.diff(means)
        moves = np.array(usual) - median(np.array(usual))
        doubt = max(
            robust_sd(moves, 0.0), find_noise(y[-_BLOCKS * size : -size], series.resolution) * math.sqrt(2 / size)
        )
        before, after = median(y[-2 * size : -size]), median(y[-size:])
        against = seen.rate is None or move * seen.rate < 0
        whole = np.mean((y[-size:] - before) / (move or 1) > 0.25) > 0.7 and (y[-1] - before) / (move or 1) > 0.25
        sure = (
            abs(move) > max(least, max(_SURE, threshold(100, len(usual) / 2)) * doubt) and abs(after - before) > least
        )
        if against and whole and sure and (merit := abs(move) * math.sqrt(size)) > best:
            best, notes.late = merit, Late(float(t[-size]), before, after, float(y[-1]))
    if late := notes.late:
        void = [each for each in seen.events if each.kind == "drift" or (each.kind == "spike" and each.at >= late.at)]
        void += [each for each in seen.events if each.kind == "settled" and each.at >= since][-1:]
        seen.events = [each for each in seen.events if not any(each is other for other in void)]
        notes.counts["spike"] = notes.counts.get("spike", 0) - sum(each.kind == "spike" for each in void)
        seen.events.append(Event(kind="step", at=late.at, size=late.after - late.before, level=late.after))
        seen.settled, seen.rate, seen.end = None, None, late.after


def _add_turns(seen: Observation, notes: Notes, series: Series, swings: list[Event]) -> None:
    extent, end = notes.high - notes.low, notes.late.before if notes.late else seen.end or 0.0
    turns = find_turns(series, swings)
    for told in (each for each in seen.events if each.kind == "overshoot"):
        same = min(turns, key=lambda turn: abs(turn.at - told.at), default=None)
        if same and abs((same.level or 0) - (told.level or 0)) < extent / 8:
            turns.remove(same)
    seen.events += turns[-MAX_EVENTS:]
    # Between two dips it peaks, but a return to where it ends is no news.
    far = [abs((each.level or 0) - end) > 0.75 * LARGE * extent for each in turns]
    notes.turns = turns if far == [False, True] and not seen.settled else list(compress(turns, far))
    rest = next((each for each in seen.events[::-1] if each.kind == "settled"), None)
    if rest and seen.settled and notes.turns and (last := notes.turns[-1].at) > rest.at:
        band = max(BAND * extent, 3 * series.noise)
        back = np.flatnonzero((series.t > last) & (np.abs(series.y - (rest.level or 0)) < band))
        if len(back) >= 4:
            rest.at = float(series.t[back[0]])
        else:
            seen.events.remove(rest)
            seen.settled = None
