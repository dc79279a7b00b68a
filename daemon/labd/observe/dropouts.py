"""Finds invalid readings: missing values, a logger's error codes, and drops to a fixed value."""

import re

import numpy as np

from labd.observe.findings import Findings
from labd.observe.robust import Floats, Mask, runs
from labd.observe.series import find_noise, find_resolution
from labd.observe.timing import Timeline

OVERRANGE = 1e30  # SCPI instruments send 9.9e37

# Rows of nines, the ends of integer registers, and the codes of common loggers and probes.
_NINES = re.compile(r"-99+(\.9+)?|9{4,}(\.9+)?|9{3,}\.9+")
_CODES = {-127, -273.15, -999.25, -6999, 6999, -7999, 7999, 65535, 6553.5, 655.35, 2**31 - 1, -(2**31), 2**32 - 1}
_CODES |= {32767, -32767, -32768, 3276.7, -3276.8, 327.67, -327.68}

_STOPS_AT_ZERO = re.compile(r"rpm|%|[mk]?[WAV]|Hz|.*/(s|min|h)", re.IGNORECASE)  # speeds, flows and outputs
_CONTINUOUS_UNITS = re.compile(r"(°|deg ?)?[CF]|K|℃|pH")
_FAR = 8  # times the noise
_BRIEF = 3  # readings


def is_code(value: float) -> bool:
    return value in _CODES or (abs(value) >= 99 and _NINES.fullmatch(f"{value:.12g}") is not None)


def find_invalid(values: Floats, unit: str) -> Mask:
    """Which readings to keep out of the statistics."""
    invalid = ~((values > -OVERRANGE) & (values < OVERRANGE))
    coded = False
    for _ in range(4):  # one fault value can hide another behind it
        y = values[~invalid] if invalid.any() else values
        if not len(y):
            break
        low, high = float(y.min()), float(y.max())
        if coded and low == high == 0 and 2 * len(y) < len(values):
            return np.ones_like(invalid)  # nothing but error codes and a few zeros: the instrument is dead
        suspects = dict.fromkeys((low, high, 0.0) if low < 0 < high else (low, high))
        fault = next((value for value in suspects if _is_fault(y, value, unit)), None)
        if fault is None:
            break
        coded |= is_code(fault)
        invalid |= values == fault
    return invalid


def _is_fault(y: Floats, value: float, unit: str) -> bool:
    hits = y == value
    count = np.count_nonzero(hits)
    if is_code(value):
        others = y[~hits]
        return not len(others) or float(np.abs(others - value).min()) > 0.2 * abs(value)
    if count < (3 if value else 1) or len(y) - count < 4:
        return False
    if value == 0 and _CONTINUOUS_UNITS.fullmatch(unit):
        return _leaps_to_zero(y, hits, unit)
    return bool(4 * count <= len(y)) and _interrupts(y, hits, value, unit)


def _leaps_to_zero(y: Floats, hits: Mask, unit: str) -> bool:
    """Whether the signal jumps to zero, as a failed probe does.

    So does a probe that is put into ice, or a setpoint. A zero that lasts is therefore a fault only in the midst of
    a live signal, or where it is no temperature.
    """
    edges = (hits[1:] != hits[:-1]).nonzero()[0]
    others, (starts, stops) = y[~hits], runs(hits)
    alive = np.count_nonzero(np.diff(others)) > max(2 * len(starts), len(others) / 10)
    inner = bool(((starts > 0) & (stops < len(y))).any())
    if unit not in ("K", "pH") and np.median(stops - starts) > _BRIEF and not (alive and inner):
        return False
    usual = max(float(np.median(np.abs(np.diff(others)))), 0.25)  # in degrees or pH
    return float(np.median(np.abs(y[edges] + y[edges + 1]))) > _FAR * usual


def _interrupts(y: Floats, hits: Mask, value: float, unit: str) -> bool:
    """Whether a live signal leaps to this exact value, briefly, and then carries on where it left off."""
    starts, stops = runs(hits)
    inner = (starts > 0) & (stops < len(y))
    before, after = y[starts[inner] - 1] - value, y[stops[inner]] - value
    leap = np.minimum(np.abs(before), np.abs(after))
    resumes = np.abs(after - before) < leap / 2
    if 2 * np.count_nonzero(resumes) <= len(leap):
        return False
    others = y[~hits]
    repeats = np.count_nonzero(others[1:] == others[:-1]) / (len(others) - 1)
    brief = 2 if _STOPS_AT_ZERO.fullmatch(unit) else max(10, len(y) / 10)
    if repeats > 0.95 or np.median(stops - starts) > brief:
        return False  # a setpoint, a valve's state, or something that was really switched off
    if value:
        # Any other value must lie far outside the signal, and recur more exactly than a real level would.
        apart = np.abs(others - value).min() > others.max() - others.min()
        if not apart or repeats ** (np.count_nonzero(hits) - 1) > 1e-3:
            return False
    resolution = find_resolution(others)
    far = leap > _FAR * max(find_noise(others, resolution), resolution / 2)
    return bool(2 * np.count_nonzero(resumes & far) > len(leap))


def find_dropouts(timeline: Timeline, values: Floats, invalid: Mask) -> Findings:
    """One event for each run of invalid readings."""
    starts, stops = runs(invalid)
    durations = timeline.t[stops - 1] - timeline.t[starts] + timeline.interval
    found = Findings.of(
        "dropout", stops - starts, at=timeline.t[starts], duration=durations, count=stops - starts, level=values[starts]
    )
    for event in found.events:
        if event.level is not None and not np.isfinite(event.level):
            event.level = None
    return found
