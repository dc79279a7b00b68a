"""The signal's course: where it started and ended, and whether it is at rest, drifting or still on its way."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from labd.core.observation import Event
from labd.observe.robust import Floats, mean, rms, runs
from labd.observe.series import FEW, Series
from labd.observe.settling import Approach, follow
from labd.observe.steps import Step
from labd.observe.trend import Ramp, end_level, end_rate, find_trend

_MAX_POINTS = 32768  # a longer record is averaged down to this many
MAJOR = 0.1  # of the range; a step this large starts a new leg (a stretch that is analysed by itself)
_LEGS = 12  # only this many of the last legs are analysed
_MIN_READINGS = 5  # needed to tell rest from motion


class _Leg(NamedTuple):
    part: slice
    target: float | None = None  # its setpoint
    step: float = 0.0  # the size of the step that began it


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
    """Describe the signal's overall movement. `setpoints`, if given, has one value for each reading."""
    course = Course(end_level(series, first=True), end_level(series))
    if len(series) < _MIN_READINGS:
        return course
    size = math.ceil(len(series) / _MAX_POINTS)
    series = series.coarser(size)
    if oscillation and is_ongoing(oscillation, float(series.t[-1])):
        return _under_oscillation(series, course, oscillation)
    steps = [step._replace(at=step.at // size) for step in steps if 0 < step.at // size < len(series)]
    cuts = sorted({step.at for step in steps})
    trend = find_trend(series, cuts)
    course.moved, course.settled = trend.moves, not trend.moves
    if not trend.moves:
        return course if steps or len(series) >= FEW else _course_from_few_readings(series, course)
    legs = _legs_by_step(series, steps) if setpoints is None else _legs_by_setpoint(setpoints[::size][: len(series)])
    # Small steps belong to a drift: without them, a sawtooth that sinks would seem to rise.
    major = [leg.part.start for leg in legs[1:]] if setpoints is None else cuts
    ramp = trend.ramp if major == cuts else find_trend(series, major).ramp
    if setpoints is not None or not ramp or len(legs) > 1:
        _follow_legs(series, course, legs, cuts)
    if ramp and not course.settled:
        _drift(course, ramp, series[legs[-1].part])
    return course


def _course_from_few_readings(series: Series, course: Course) -> Course:
    """A few readings without a proven trend show rest only if they lie within a few of the sensor's last digits."""
    moves = np.sign(series.y[1:] - series.y[:-1])
    course.moved = bool(abs(moves.sum()) == np.count_nonzero(moves) >= 4)
    if course.moved or np.ptp(series.y) > 4.5 * series.resolution:
        course.settled = None
    if course.moved and abs(series.y[-1] - series.y[-2]) * len(moves) >= np.ptp(series.y):
        course.rate = float((series.y[-1] - series.y[-2]) / (series.t[-1] - series.t[-2]))  # it is not slowing down
    return course


def is_ongoing(oscillation: Event, end: float) -> bool:
    return oscillation.at + (oscillation.duration or 0) + (oscillation.period or 0) >= end


def _drift(course: Course, ramp: Ramp, series: Series) -> None:
    """Record a drift event with the average rate. The course gets the final rate, if that clearly differs."""
    duration = float(series.t[-1]) - ramp.at
    course.events.append(Event(kind="drift", at=ramp.at, duration=duration, rate=ramp.rate, size=ramp.rate * duration))
    latest = end_rate(series) or ramp.rate
    course.rate = latest if 0.1 < abs(latest / ramp.rate - 1) < 1 else ramp.rate


def _under_oscillation(series: Series, course: Course, oscillation: Event) -> Course:
    """The course of an oscillating signal, judged by the mean of each cycle."""
    swinging = series[int(series.t.searchsorted(oscillation.at)) :]
    per_cycle = (oscillation.period or 0) * (len(swinging) - 1) / max(float(swinging.t[-1] - swinging.t[0]), 1e-9)
    size = min(max(round(per_cycle), 1), len(swinging))
    cycles = swinging[len(swinging) % size :].coarser(size)
    amplitude = oscillation.amplitude or 0
    course.settled = False
    course.end = end_level(cycles)
    course.moved = abs(course.end - course.start) > 1.5 * amplitude + 3 * series.noise
    later = cycles[len(cycles) // 2 :] if len(cycles) >= 12 else cycles  # a warm-up is no drift
    ramp = find_trend(cycles, []).ramp or find_trend(later, []).ramp
    if ramp and abs(ramp.rate) * (series.t[-1] - ramp.at) > amplitude:
        _drift(course, ramp, cycles)
    return course


def _legs_by_step(series: Series, steps: list[Step]) -> list[_Leg]:
    least = MAJOR * float(series.y.max() - series.y.min())
    sizes = {0: 0.0} | {step.at: step.size for step in steps if abs(step.size) > least}
    return [_Leg(slice(start, stop), step=sizes[start]) for start, stop in pairwise([*sizes, len(series)])]


def _legs_by_setpoint(setpoints: Floats) -> list[_Leg]:
    """The stretches in which the setpoint stood still. If it ends on a ramp, that is a leg without a target."""
    starts, stops = runs(setpoints[1:] == setpoints[:-1])
    held = stops - starts >= _MIN_READINGS - 1
    legs = [
        _Leg(slice(start, stop + 1), float(setpoints[start]))
        for start, stop in zip(starts[held][-_LEGS:].tolist(), stops[held][-_LEGS:].tolist(), strict=True)
    ]
    done = legs[-1].part.stop if legs else 0
    return legs if done == len(setpoints) else [*legs, _Leg(slice(done, len(setpoints)))]


def _follow_legs(series: Series, course: Course, legs: list[_Leg], cuts: list[int]) -> None:
    """Gather the events of each leg. The last one gives the verdict."""
    approach: Approach | None = None
    # With many steps and no setpoint, each pause would look like settling, so only the last leg is used.
    for part, target, step in legs if len(legs) <= _LEGS // 2 or legs[0].target is not None else legs[-1:]:
        leg = series[part]
        inner = [cut - part.start for cut in cuts if part.start < cut < part.stop]
        approach = None
        if len(legs) == 1 or (len(leg) >= _MIN_READINGS and find_trend(leg, inner).moves):
            approach = follow(leg, _origin(series, part.start, course.start, target), target, step)
            course.events += approach.events
            # After a step, a signal that is there at once has not "settled" as well.
            if approach.settled and (target is not None or approach.settled.at > leg.t[0]):
                course.events.append(approach.settled)
    last = series[legs[-1].part]
    if approach is None:
        course.settled = True if len(last) >= _MIN_READINGS else None
        if course.settled and rms(series.y - mean(series.y)) > 3 * rms(last.y - mean(last.y)):
            course.events.append(Event(kind="settled", at=last.t[0], level=mean(last.y)))
        return
    course.settled, course.clean = approach.settled is not None, approach.clean and len(legs) == 1
    if approach.settled is None:
        course.rate = end_rate(last)


def _origin(series: Series, index: int, start: float, target: float | None) -> float:
    """The level from which a leg set out. A step's first readings may already be on their way."""
    if index == 0:
        return start
    lead = 0 if target is not None else 3
    return float(np.median(series.y[max(index - lead - 5, 0) : max(index - lead, 1)]))
