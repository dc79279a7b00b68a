"""A column of setpoints, and the channel that follows it."""

import math
import re

import numpy as np

from labd.observe.dropouts import OVERRANGE
from labd.observe.log import Channel, Log
from labd.observe.robust import Floats
from labd.tables import cells

_NAMED = re.compile(r"\b(set|set ?points?|sp|sv|target|soll\w*|consigne)\d*\b")
_MAX_CHANNELS = 20  # channels; in a wider file two of them may well agree by chance
_MAX_POINTS = 10_000


def at_times_of(channel: Channel, setpoint: Channel) -> Floats:
    """The setpoint at each reading. In a long file it has rows of its own, and each holds until the next."""
    if np.array_equal(setpoint.times, channel.times):
        return setpoint.values
    return setpoint.values[np.maximum(np.searchsorted(setpoint.times, channel.times, "right") - 1, 0)]


def find_setpoints(log: Log) -> dict[str, Channel]:
    """The setpoint column of each channel that plainly follows one. A heading alone proves nothing."""
    if len(log.channels) > _MAX_CHANNELS:
        return {}
    held = [channel for channel in log.channels if _is_setpoint(channel)]
    measured = [channel for channel in log.channels if not any(channel is other for other in held)]
    found = {}
    for setpoint in held:
        candidates = [(*_tracking_error(channel, setpoint), channel.name) for channel in measured]
        error, scale, name = min(candidates, default=(0, 0, ""))
        if error < scale / 10:
            found[name] = setpoint
    return found


def _is_setpoint(channel: Channel) -> bool:
    """Whether a column is named like a setpoint or, if it has no name, holds a few levels for a long time each."""
    if not channel.name.startswith("column "):
        return _NAMED.search(cells.fold(channel.name)) is not None
    return bool(0 < np.count_nonzero(channel.values[1:] != channel.values[:-1]) < len(channel.values) / 50)


def _tracking_error(channel: Channel, setpoint: Channel) -> tuple[float, float]:
    """The 40th percentile of the channel's distance from the setpoint, and the scale to compare that with."""
    pair = np.array([channel.values, at_times_of(channel, setpoint)])[:, :: len(channel.values) // _MAX_POINTS + 1]
    pair = pair[:, (np.abs(pair) < OVERRANGE).all(axis=0)]
    if pair.shape[1] < 10 or not np.ptp(pair[0]):
        return math.inf, 0.0
    low, high = np.quantile(pair, [0.005, 0.995])
    return float(np.quantile(np.abs(pair[0] - pair[1]), 0.4)), float(max(high - low, np.abs(pair[1]).mean() / 10))
