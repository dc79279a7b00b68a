"""Turns readings into an observation. Faults are removed first, then spikes, so each detector gets a cleaner signal."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from labd.core.observation import Event, Observation
from labd.observe.checking import check
from labd.observe.course import find_course
from labd.observe.dropouts import OVERRANGE, find_dropouts, find_invalid
from labd.observe.findings import Findings
from labd.observe.notes import Notes
from labd.observe.oscillation import find_oscillation
from labd.observe.responses import find_responses
from labd.observe.robust import Floats, mean, rms
from labd.observe.series import FEW, Mark, Series, without_repeats
from labd.observe.spikes import find_spikes
from labd.observe.steps import find_steps
from labd.observe.stuck import find_stuck
from labd.observe.timing import Timeline, find_gaps
from labd.observe.turns import can_be_seen, find_uneven_cycle
from labd.observe.wording import describe


def observe(
    times: ArrayLike,
    values: ArrayLike,
    *,
    unit: str = "",
    setpoint: ArrayLike | None = None,
    marks: Sequence[Mark] = (),
    pushes: Sequence[Mark] = (),
) -> Observation:
    """Condense one channel's readings.

    `times` are in s from any origin, and `values` are NaN where a reading has none. `setpoint` is one number, or one
    for each reading. `marks` are things that were done, on the same axis as `times`; the response to each is
    looked for. `pushes` are things that were done again and again, labelled in the plural, which may explain a swing.
    """
    stamps, readings = np.asarray(times, np.float64), np.asarray(values, np.float64)
    if stamps.shape != readings.shape or readings.ndim != 1:
        raise ValueError(f"times and values must be two lists of one length, not {stamps.shape} and {readings.shape}")
    seen = Observation(count=len(readings), invalid=0, text="no readings")
    if not len(readings):
        return seen
    timeline = Timeline.of(stamps)
    notes = Notes(unit, span=float(timeline.t[-1]))
    _record(seen, notes, find_gaps(timeline))
    series = _valid_readings(seen, notes, timeline, readings)
    if series is not None and seen.min != seen.max:
        raw, series = series, _without_spikes(seen, notes, _without_stuck(seen, series))
        _analyse(seen, notes, series, _setpoints(setpoint, timeline, series.t))
        check(seen, notes, series, raw)
        _put_swings_down_to([Mark(at - timeline.origin, label) for at, label in pushes], seen, notes)
        if marks:
            seen.responses = find_responses(series, [Mark(at - timeline.origin, label) for at, label in marks])
    if seen.end is not None and setpoint is not None:
        target = float(np.asarray(setpoint, np.float64).ravel()[-1])
        seen.offset = seen.end - target if abs(target) < OVERRANGE else None
    seen.events.sort(key=lambda event: event.at)
    seen.text = describe(seen, notes)
    for event in seen.events:
        event.at = timeline.stamp(event.at)
    return seen


def _record(seen: Observation, notes: Notes, found: Findings) -> None:
    if found.count:
        seen.events += found.events
        notes.counts[found.events[0].kind] = found.count


def _valid_readings(seen: Observation, notes: Notes, timeline: Timeline, readings: Floats) -> Series | None:
    """Count the faults and take the statistics of the rest."""
    invalid = find_invalid(readings, notes.unit)
    t, y = timeline.t, readings
    if invalid.any():
        seen.invalid = int(np.count_nonzero(invalid))
        _record(seen, notes, find_dropouts(timeline, readings, invalid))
        t, y = t[~invalid], y[~invalid]
        notes.lost = bool(invalid[-1])
    if not len(y):
        return None
    seen.min, seen.max = float(y.min()), float(y.max())
    seen.mean = seen.value = min(max(mean(y), seen.min), seen.max)
    seen.spread = rms(y - seen.mean) * math.sqrt(len(y) / max(len(y) - 1, 1))
    if seen.min == seen.max:
        seen.start = seen.end = seen.mean
        seen.noise, seen.settled = 0.0, True if len(y) > 1 and not notes.lost else None
    return Series.of(t, y)


def _without_stuck(seen: Observation, series: Series) -> Series:
    """Record each stuck stretch and keep only its first reading, as the rest would look like a settled signal."""
    stuck = find_stuck(series)
    if not stuck:
        return without_repeats(series)
    live = np.ones(len(series), np.bool_)
    for part in stuck:
        live[part.start + 1 : part.stop] = False
        start, stop = series.t[part.start], series.t[part.stop - 1]
        seen.events.append(Event(kind="stuck", at=start, duration=stop - start, level=series.y[part.start]))
    series = Series.of(series.t[live], series.y[live])
    seen.value = mean(series.y)
    return without_repeats(series)


def _without_spikes(seen: Observation, notes: Notes, series: Series) -> Series:
    """Record the spikes, and replace each with the level of the signal around it."""
    spikes = find_spikes(series)
    if not len(spikes.index):
        return series
    first, size, count = spikes.peaks()
    level = series.y[first]
    _record(seen, notes, Findings.of("spike", np.abs(size), at=series.t[first], size=size, count=count))
    notes.first = float(level[0]) if first[0] == 0 else None
    notes.last = float(level[-1]) if first[-1] == len(series) - 1 else None
    y = series.y.copy()
    y[spikes.index] = 0
    seen.value = float(y.sum()) / (len(y) - len(spikes.index))
    y[spikes.index] = series.y[spikes.index] - spikes.size
    if len(y) < FEW:  # then the spikes have inflated the noise, and a stand-in would hide the resolution
        return Series.of(np.delete(series.t, spikes.index), np.delete(y, spikes.index))
    return replace(series, y=y)


def _analyse(seen: Observation, notes: Notes, series: Series, setpoints: Floats | None) -> None:
    """Find the steps, the oscillation and the course of the cleaned signal."""
    steps = find_steps(series)
    oscillation = find_oscillation(series, steps)
    oscillation = oscillation if oscillation and can_be_seen(series, oscillation) else find_uneven_cycle(series)
    # Within a swing, a small step is only a steep part of it.
    steps = [step for step in steps if not oscillation or not _within(oscillation, series.t[step.at], step.size)]
    if steps:
        index, size, level = map(np.array, zip(*steps, strict=True))
        _record(seen, notes, Findings.of("step", np.abs(size), at=series.t[index], size=size, level=level))
    course = find_course(series, steps, oscillation, setpoints)
    if oscillation and not any(event.kind == "oscillation" for event in course.events):
        seen.events.append(oscillation)
    stuck = any(event.kind == "stuck" and event.at >= series.t[-1] for event in seen.events)
    seen.events += course.events
    seen.noise, seen.start, seen.end, seen.rate = series.noise, course.start, course.end, course.rate
    # What it is doing now is unknown if the last readings are missing, frozen or out of line.
    seen.settled = None if notes.lost or stuck or notes.last is not None else course.settled
    notes.take(series, course)


def _put_swings_down_to(marks: Sequence[Mark], seen: Observation, notes: Notes) -> None:
    """A signal that is pushed about once in each cycle is answering that, and is no oscillation."""
    for swing in [event for event in seen.events if event.kind == "oscillation" and event.period]:
        period, length = swing.period or 0.0, swing.duration or notes.span
        during = [mark for mark in marks if swing.at - period <= mark.at <= swing.at + length]
        if len(during) >= 2 and 0.6 <= len(during) * period / length <= 3:
            seen.events.remove(swing)
            notes.driven = 2 * (swing.amplitude or 0.0), len(during), during[-1].label
    if not notes.driven and 2 < len(notes.turns) <= 3 * len(marks):  # at an uneven pace
        notes.driven, notes.turns = (notes.high - notes.low, len(marks), marks[-1].label), []


def _within(swing: Event, at: float, size: float) -> bool:
    return 0 <= at - swing.at <= (swing.duration or 0) and abs(size) < (swing.amplitude or 0) / 2


def _setpoints(setpoint: ArrayLike | None, timeline: Timeline, t: Floats) -> Floats | None:
    """The setpoint at each of these times."""
    if setpoint is None:
        return None
    given = np.asarray(setpoint, np.float64)
    given = np.where(np.abs(given) < OVERRANGE, given, np.nan)
    if given.size == 1 or len(t) == len(timeline.t):
        return np.broadcast_to(given, t.shape)
    return given[timeline.t.searchsorted(t)]
