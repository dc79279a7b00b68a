"""The present value of every channel, and as much of its past as a condition looks back over."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from labd.bench.recorder import Recorder
from labd.config.lab import ChannelInfo, Lab, per_second
from labd.core.expression import NoValue, Unreadable
from labd.core.reading import Reading
from labd.core.text import span
from labd.core.units import Quantity
from labd.observe import slope

SLOPE_POINTS = 600  # a longer window is thinned, so that a poll costs the same for any


@dataclass
class _Channel:
    info: ChannelInfo
    series: int
    latest: Reading | None = None
    keep: float = 0.0  # s of good readings, in `times` and `values`
    times: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    collectors: list[list[Reading]] = field(default_factory=list)


class Channels:
    def __init__(self, lab: Lab, recorder: Recorder) -> None:
        self._recorder = recorder
        self._stale_after = lab.stale_after
        with recorder.store.database.transaction():
            self._channels = {
                name: _Channel(info, recorder.store.readings.register(recorder.bench, name, info.unit.text).id)
                for name, info in lab.channels.items()
            }

    def now(self) -> float:
        return self._recorder.now()

    def put(self, name: str, value: float | str) -> None:
        """Take a new reading: a number, or the reason why there is none."""
        channel = self._channels[name]
        now = self._recorder.note_reading(channel.series, value)
        channel.latest = Reading(now, None, value) if isinstance(value, str) else Reading(now, value)
        for collector in channel.collectors:
            collector.append(channel.latest)
        if channel.keep and not isinstance(value, str):
            channel.times.append(now)
            channel.values.append(value)
            if (old := bisect_left(channel.times, now - channel.keep) - 1) > len(channel.times) // 2:
                del channel.times[:old], channel.values[:old]

    def reading(self, name: str) -> Reading:
        """The latest reading, without its value if that is stale."""
        latest = self._channels[name].latest
        if latest is None:
            return Reading(self.now(), None, "never read")
        if self.stale(name):
            return Reading(latest.at, None, f"stale for {span(self.now() - latest.at)}")
        return latest

    def stale(self, name: str) -> bool:
        """Whether the latest reading was good, but is too old to say anything about the present."""
        latest, counted = self._channels[name].latest, self.info(name).counted
        return bool(latest and latest.value is not None and not counted and self.now() - latest.at > self._stale_after)

    def value(self, name: str) -> float:
        reading = self.reading(name)
        if reading.value is None:
            raise Unreadable(f"{name} cannot be read ({reading.reason})")
        return reading.value

    def celsius(self, name: str) -> float | None:
        """The latest value of a temperature channel in °C, or None if it has no good reading."""
        value = self.reading(name).value
        return None if value is None else Quantity(value, self.info(name).unit).base

    def info(self, name: str) -> ChannelInfo:
        return self._channels[name].info

    @contextmanager
    def collecting(self, name: str) -> Iterator[list[Reading]]:
        """A list that gains each new reading of the channel."""
        collectors, readings = self._channels[name].collectors, list[Reading]()
        collectors.append(readings)
        try:
            yield readings
        finally:
            collectors[:] = [each for each in collectors if each is not readings]

    def window(self, name: str, seconds: float, since: float) -> tuple[list[float], list[float]]:
        """Times and values of the last `seconds`, plus the reading just before them. None is older than `since`."""
        channel, start = self._channels[name], self.now() - seconds
        if not channel.keep and channel.latest and channel.latest.value is not None:
            channel.times.append(channel.latest.at)
            channel.values.append(channel.latest.value)
        channel.keep = max(channel.keep, seconds)
        self.value(name)  # raises if the channel is unreadable now
        first = bisect_right(channel.times, start) - 1
        if not channel.info.counted:
            first = max(first, bisect_left(channel.times, max(since, start - self._stale_after)))
        if start < since or first < 0 or (not channel.info.counted and len(channel.times) - first < 2):
            raise NoValue(f"{name} has not yet been watched for {span(seconds)}")
        stride = (len(channel.times) - first) // SLOPE_POINTS + 1
        return channel.times[first::stride], channel.values[first::stride]


class LiveScope:
    """Gives expressions the live readings. `slope` and `change` never look back before this scope was made."""

    def __init__(self, channels: Channels, variable: Callable[[str], Quantity | str]) -> None:
        self._channels, self.variable = channels, variable
        self.since = channels.now()

    def channel(self, name: str) -> Quantity:
        return Quantity(self._channels.value(name), self._channels.info(name).unit)

    def change(self, name: str, seconds: float) -> Quantity:
        _, values = self._channels.window(name, seconds, self.since)
        unit = self._channels.info(name).unit
        return Quantity((self._channels.value(name) - values[0]) * unit.scale / unit.difference.scale, unit.difference)

    def slope(self, name: str, seconds: float) -> Quantity:
        times, values = self._channels.window(name, seconds, self.since)
        info = self._channels.info(name)
        rate = (self._channels.value(name) - values[0]) / seconds if info.counted else slope(times, values)
        if rate is None:
            raise NoValue(f"{name} has too few readings for a slope")
        return per_second(rate, info.unit)


def no_variables(name: str) -> Quantity:
    raise NoValue(f"${name} has no value outside an experiment")
