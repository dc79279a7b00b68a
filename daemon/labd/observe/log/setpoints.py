"""A column of setpoints, and the channel that follows it."""

import math
import re

import numpy as np

from labd.observe.dropouts import OVERRANGE
from labd.observe.log import Channel, Log
from labd.observe.robust import Floats
from labd.tables import cells

_NAMED = re.compile(r"\b(set|set ?points?|sp|sv|target|soll\w*|consigne)\d*\b")
_MOST = 20  # channels; in a wider file two of them may well agree by chance
_POINTS = 10_000


def at_times_of(channel: Channel, setpoint: Channel) -> Floats:
    """The setpoint at each reading. In a long file it has rows of its own, and each holds until the next."""
    if np.array_equal(setpoint.times, channel.times):
        return setpoint.values
    return setpoint.values[np.maximum(np.searchsorted(setpoint.times, channel.times, "right") - 1, 0)]


def find_setpoints(log: Log) -> dict[str, Channel]:
    """The setpoint column of each channel that plainly follows one. A heading alone proves nothing."""
    if len(log.channels) > _MOST:
        return {}
    held = [channel for channel in log.channels if _is_setpoint(channel)]
    measured = [channel for channel in log.channels if not any(channel is other for other in held)]
    found = {}
    for setpoint in held:
        miss, scale, name = min(((*_miss(channel, setpoint), channel.name) for channel in measured), default=(0, 0, ""))
        if miss < scale / 10:
            found[name] = setpoint
    return found


def _is_setpoint(channel: Channel) -> bool:
    """Named like one; or, without a name, a few levels that are each held for long."""
    if not channel.name.startswith("column "):
        return _NAMED.search(cells.fold(channel.name)) is not None
    return bool(0 < np.count_nonzero(channel.values[1:] != channel.values[:-1]) < len(channel.values) / 50)


def _miss(channel: Channel, setpoint: Channel) -> tuple[float, float]:
    """How near it stays to the setpoint for two fifths of the log, and the scale by which to judge that."""
    pair = np.array([channel.values, at_times_of(channel, setpoint)])[:, :: len(channel.values) // _POINTS + 1]
    pair = pair[:, (np.abs(pair) < OVERRANGE).all(axis=0)]
    if pair.shape[1] < 10 or not np.ptp(pair[0]):
        return math.inf, 0.0
    low, high = np.quantile(pair, [0.005, 0.995])
    return float(np.quantile(np.abs(pair[0] - pair[1]), 0.4)), float(max(high - low, np.abs(pair[1]).mean() / 10))
