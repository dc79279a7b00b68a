"""Holds what the detectors found against the readings, so that the line leaves nothing large unsaid and is true now."""

from itertools import compress

import numpy as np

from labd.core.observation import Event, Observation
from labd.observe.findings import MAX_EVENTS
from labd.observe.latest import check_the_latest
from labd.observe.notes import Notes
from labd.observe.robust import median, robust_sd
from labd.observe.series import Series
from labd.observe.settling import BAND
from labd.observe.turns import LARGE, find_turns

_SURE = 7  # standard deviations


def check(seen: Observation, notes: Notes, cleaned: Series, raw: Series) -> None:
    """`raw` has every valid reading, also those that were taken for spikes or repeats."""
    swings = [event for event in seen.events if event.kind == "oscillation"]
    if notes.last is None and not notes.lost:
        check_the_latest(seen, notes, raw, cleaned)
    if notes.late:
        cleaned = cleaned[cleaned.t < notes.late.at]
    # Without a proven move, correlated noise has peaks too, and only one far outside its spread is real.
    away = cleaned.y - median(cleaned.y)
    stands_out = np.abs(away).max() > _SURE * max(robust_sd(away), 1.5 * cleaned.noise)
    real = notes.moved or notes.counts.get("step") or stands_out or (swings and np.ptp(away) > 20 * cleaned.noise)
    if real and len(cleaned) > 4 and np.ptp(cleaned.y) > 8 * cleaned.noise:
        _add_turns(seen, notes, cleaned, swings)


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
