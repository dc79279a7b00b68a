"""One approach to a level: when it came to rest, how far it overshot, and whether it rang on the way."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from labd.core.observation import Event
from labd.observe.robust import Floats, correlation, fit_line, mean, rms, running_mean, threshold
from labd.observe.series import Series

BAND = 0.05  # settled means staying within this part of the whole move, as in control engineering
_LEAST_OVERSHOOT = 0.02  # of the move


@dataclass(frozen=True)
class Approach:
    settled: Event | None = None
    events: list[Event] = field(default_factory=list)  # overshoot and ringing
    clean: bool = False  # it went from one level to another, and is known not to have overshot


def smoothed(series: Series, detail: float) -> tuple[Floats, float]:
    """The readings averaged just enough to show a change of `detail`, and the noise that is left in them."""
    reach = int(min((4 * series.noise / max(detail, 1e-3 * series.noise)) ** 2 / 2, len(series) / 25))
    return running_mean(series.y, reach), series.noise / math.sqrt(2 * reach + 1)


def follow(leg: Series, origin: float, target: float | None, step: float) -> Approach:
    """Follow a signal that is known to move, from the level `origin`, towards its setpoint `target` if it has one.

    `step` is the size of the step with which the leg began, or 0.
    """
    final = mean(leg.y[-max(len(leg) // 10, 3) :])
    reach = max(abs(origin - final), float(leg.y.max()) - final, final - float(leg.y.min()))
    y, noise = smoothed(leg, BAND * reach)
    away = np.abs(y - final)
    reach = max(abs(origin - final), float(away.max()), abs(step))
    scatter = _tail_scatter(leg, y, noise)
    band = max(BAND * reach, 1.1 * leg.resolution, min(4 * scatter, max(8 * noise, reach / 6), reach / 3))
    rest = _settling_index(leg, away, reach, band)
    settled = None if rest is None else Event(kind="settled", at=leg.t[rest], level=final)
    goal = final if target is None else target
    move = goal - origin
    if (target is None and settled is None) or abs(move) < max(4 * leg.noise, 2 * leg.resolution):
        return Approach(settled)
    beyond = (y - goal) * math.copysign(1, move)
    peak = int(beyond.argmax())
    size = float(beyond[peak])
    least = max(
        _LEAST_OVERSHOOT * abs(move), 1.5 * leg.resolution, threshold(len(y), 60) * (scatter if settled else noise)
    )
    # Coming to rest beyond the setpoint is an offset; only a peak beyond that is an overshoot.
    if size - (max((final - goal) * math.copysign(1, move), 0) if settled else 0) < least:
        return Approach(settled, clean=least < abs(move) / 10 and (size < least or settled is not None))
    if target is None and size > abs(move):
        return Approach(settled)  # an excursion, which has little to do with where it ended
    overshoot = Event(kind="overshoot", at=leg.t[peak], size=math.copysign(size, move), level=y[peak])
    ringing = _ringing(leg.t[peak:], y[peak:] - final, least) if settled else None
    return Approach(settled, [overshoot, ringing] if ringing else [overshoot])


def _tail_scatter(leg: Series, y: Floats, noise: float) -> float:
    """The scatter of the smoothed readings near the end, which holds slow noise as well as fast."""
    tail = slice(-max(len(y) // 3, 3), None)
    fast = (leg.y - running_mean(leg.y, len(y) // 20 + 2))[tail]
    phi = min(correlation(fast), 0.6)
    # Averaging takes out less of correlated noise than of white.
    left = min(rms(fast), 2 * leg.noise) * min(noise / leg.noise * math.sqrt((1 + phi) / (1 - phi)) * 1.2, 1)
    return max(fit_line(leg.t[tail], y[tail]).scatter, noise, left)


def _settling_index(leg: Series, away: Floats, reach: float, band: float) -> int | None:
    """The index from which the signal stays in the band, or None if it may only be passing through."""
    outside, far = (away > band).nonzero()[0], (away >= reach / 2).nonzero()[0]
    rest, halfway = int(outside[-1]) + 1 if len(outside) else 0, int(far[-1]) if len(far) else 0
    if len(leg) - rest < 4:
        return None
    # It may slow down gradually. Test the later half of the time since halfway, where a ramp covers 1/4 of its move.
    tail = leg[-max((len(leg) - halfway) // 2, 4) :]
    line, span = fit_line(tail.t, tail.y), float(tail.t[-1] - tail.t[0])
    if abs(line.slope) * span <= max(1.4 * BAND * reach, min(2.5 * line.error * span, reach / 4)):
        return rest if 3 * (len(leg) - rest) >= rest - halfway else None
    # Or it may stop dead, as a volume does when the pump stops.
    tail = leg[-max((len(leg) - rest) // 2, 4) :]
    line, closing = fit_line(tail.t, tail.y), float(leg.t[rest] - leg.t[halfway])
    flat = rms(tail.y - line.level) < 1.5 * leg.noise and (abs(line.slope) + 2 * line.error) * closing < reach / 8
    return rest if flat and 5 * (len(leg) - rest) >= rest - halfway else None


def _ringing(t: Floats, error: Floats, least: float) -> Event | None:
    """A damped oscillation from the first peak on: at least three swings, to alternate sides, at an even pace."""
    outside = (np.abs(error) > least).nonzero()[0]
    swings = np.split(outside, (np.diff(np.sign(error[outside])) != 0).nonzero()[0] + 1)[:20]
    if len(swings) < 3:
        return None
    peaks = [int(swing[np.abs(error[swing]).argmax()]) for swing in swings]
    halves = [float(t[later] - t[earlier]) for earlier, later in pairwise(peaks)]
    even = next((count for count, half in enumerate(halves) if not 0.6 < half / halves[0] < 1.6), len(halves))
    if even < 2 or peaks[1] - peaks[0] < 2:
        return None
    duration = sum(halves[:even])
    amplitude = abs(float(error[peaks[0]] - error[peaks[1]])) / 2
    return Event(kind="oscillation", at=t[0], duration=duration, period=2 * duration / even, amplitude=amplitude)
