"""The signal's course as a whole: where it started and ended, and whether it is at rest, drifting or still on its way."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from labd.core.observation import Event
from labd.observe.robust import Floats, mean, rms, runs
from labd.observe.series import Series
from labd.observe.settling import Approach, follow
from labd.observe.steps import Step
from labd.observe.trend import Ramp, end_level, end_rate, find_trend

_POINTS = 32768  # a longer record is averaged down to this many
_MAJOR = 0.1  # of the range: a step this large starts a new leg
_LEGS = 12  # the last so many are followed
_FEWEST = 5  # readings, to tell rest from motion


@dataclass
class Course:
    start: float
    end: float
    moved: bool = False  # by more than noise, apart from its steps
    settled: bool | None = None
    rate: float | None = None
    clean: bool = False  # its last approach had no overshoot
    events: list[Event] = field(default_factory=list)


def find_course(series: Series, steps: list[Step], oscillation: Event | None, setpoints: Floats | None) -> Course:
    """`setpoints` has one for each reading."""
    course = Course(end_level(series, first=True), end_level(series))
    if len(series) < _FEWEST:
        return course
    size = math.ceil(len(series) / _POINTS)
    series = series.coarser(size)
    if oscillation and is_ongoing(oscillation, float(series.t[-1])):
        return _under_oscillation(series, course, oscillation)
    cuts = sorted({step.index // size for step in steps} - {0, len(series)})
    trend = find_trend(series, cuts)
    course.moved = trend.moves
    course.settled = not trend.moves
    if setpoints is not None:
        legs = _legs_by_setpoint(setpoints[::size][: len(series)])
    else:
        legs = _legs_by_step(series, [step._replace(index=step.index // size) for step in steps])
    if trend.moves and (setpoints is not None or not trend.ramp):
        _follow_legs(series, course, legs, cuts)
    if trend.ramp and not course.settled:
        _drift(course, trend.ramp, float(series.t[-1]))
    return course


def is_ongoing(oscillation: Event, end: float) -> bool:
    return oscillation.at + (oscillation.duration or 0) + (oscillation.period or 0) >= end


def _drift(course: Course, ramp: Ramp, end: float) -> None:
    course.rate = ramp.rate
    duration = end - ramp.at
    course.events.append(Event(kind="drift", at=ramp.at, duration=duration, rate=ramp.rate, size=ramp.rate * duration))


def _under_oscillation(series: Series, course: Course, oscillation: Event) -> Course:
    """The course of the mean of each cycle."""
    swinging = series[int(series.t.searchsorted(oscillation.at)) :]
    per_cycle = (oscillation.period or 0) * (len(swinging) - 1) / max(float(swinging.t[-1] - swinging.t[0]), 1e-9)
    size = min(max(round(per_cycle), 1), len(swinging))
    cycles = swinging[len(swinging) % size :].coarser(size)
    amplitude = oscillation.amplitude or 0
    course.settled = False
    course.end = end_level(cycles)
    course.moved = abs(course.end - course.start) > 1.5 * amplitude + 3 * series.noise
    ramp = find_trend(cycles, []).ramp
    if ramp and abs(ramp.rate) * (series.t[-1] - ramp.at) > amplitude / 2:
        _drift(course, ramp, float(series.t[-1]))
    return course


def _legs_by_step(series: Series, steps: list[Step]) -> list[tuple[slice, float | None]]:
    least = _MAJOR * float(series.y.max() - series.y.min())
    edges = sorted({0, len(series)} | {step.index for step in steps if abs(step.size) > least})
    return [(slice(start, stop), None) for start, stop in pairwise(edges)]


def _legs_by_setpoint(setpoints: Floats) -> list[tuple[slice, float | None]]:
    """The stretches in which the set-point stood still. If it ends on a ramp, that is a leg without a target."""
    starts, stops = runs(setpoints[1:] == setpoints[:-1])
    held = stops - starts >= _FEWEST - 1
    legs: list[tuple[slice, float | None]] = [
        (slice(start, stop + 1), float(setpoints[start]))
        for start, stop in zip(starts[held][-_LEGS:].tolist(), stops[held][-_LEGS:].tolist(), strict=True)
    ]
    done = legs[-1][0].stop if legs else 0
    return legs if done == len(setpoints) else [*legs, (slice(done, len(setpoints)), None)]


def _follow_legs(series: Series, course: Course, legs: list[tuple[slice, float | None]], cuts: list[int]) -> None:
    """Gather the events of each leg. The last one gives the verdict."""
    approach: Approach | None = None
    for part, target in legs[-_LEGS:]:
        leg = series[part]
        inner = [cut - part.start for cut in cuts if part.start < cut < part.stop]
        approach = None
        if len(legs) == 1 or (len(leg) >= _FEWEST and find_trend(leg, inner).moves):
            approach = follow(leg, _origin(series, part.start, course.start, target), target)
            course.events += approach.events
            # After a step, a signal that is there at once has not "settled" as well.
            if approach.settled and (target is not None or approach.settled.at > leg.t[0]):
                course.events.append(approach.settled)
    last = series[legs[-1][0]]
    if approach is None:
        course.settled = True if len(last) >= _FEWEST else None
        if course.settled and rms(series.y - mean(series.y)) > 3 * rms(last.y - mean(last.y)):
            course.events.append(Event(kind="settled", at=last.t[0], level=mean(last.y)))
        return
    course.settled, course.clean = approach.settled is not None, approach.clean
    if approach.settled is None:
        course.rate = end_rate(last)


def _origin(series: Series, index: int, start: float, target: float | None) -> float:
    """The level from which a leg set out. A step's first readings may already be on their way."""
    if index == 0:
        return start
    lead = 0 if target is not None else 3
    return float(np.median(series.y[max(index - lead - 5, 0) : max(index - lead, 1)]))
