"""The present value of every channel, and as much of its past as a condition looks back over."""

import asyncio
import math
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from labd.bench.recorder import Recorder
from labd.config.lab import ChannelInfo, Lab
from labd.core.errors import NotFound
from labd.core.expression import Expression, NoValue, Unreadable
from labd.core.reading import Reading
from labd.core.text import span
from labd.core.units import Quantity, per_second
from labd.observe import slope

STRAY, FASTEST = 2.0, 0.5  # K, and K/s: a temperature that jumps by more than both explain is not believed at once
SLOPE_POINTS = 600  # a longer window is thinned, so that a poll costs the same for any


class BrokenTrend(NoValue):
    """A measured channel's window would be full by now, but for a hold or an outage."""


@dataclass
class _Channel:
    info: ChannelInfo
    series: int
    latest: Reading | None = None
    good: Reading | None = None  # the latest that had a value
    previous: Reading | None = None  # the one with a value before that, unless there was an outage in between
    keep: float = 0.0  # s of good readings, in `times` and `values`
    times: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    collectors: list[list[Reading]] = field(default_factory=list)


class Channels:
    def __init__(self, lab: Lab, recorder: Recorder) -> None:
        self._recorder = recorder
        self._stale_after, self._outage = lab.stale_after, max(lab.stale_after, lab.grace)
        self.doubted: set[str] = set()  # instruments of which a second reading is wanted soon
        self._doubting = asyncio.Event()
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
        if isinstance(value, str):
            return
        channel.previous, channel.good = channel.good, channel.latest
        if channel.previous and now - channel.previous.at > self._outage and not channel.info.counted:
            channel.previous, channel.times, channel.values = None, [], []  # no trend spans an outage
        if channel.keep:
            channel.times.append(now)
            channel.values.append(value)
            if (old := bisect_left(channel.times, now - channel.keep) - 1) > len(channel.times) // 2:
                del channel.times[:old], channel.values[:old]

    def reading(self, name: str) -> Reading:
        """The latest reading, without its value if that is stale."""
        if name not in self._channels:
            raise NotFound("channel", name, self._channels)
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

    def previous(self, name: str) -> float:
        """The value before the present one. A counted channel has no stray readings, and gives the present one."""
        value, channel = self.value(name), self._channels[name]
        if channel.info.counted:
            return value
        if channel.previous is None or channel.previous.value is None:
            raise NoValue(f"{name} has been read only once")
        return channel.previous.value

    def doubt(self, names: Iterable[str]) -> None:
        """Ask for these channels to be read again soon, however slow the lab's `poll` is."""
        self.doubted.update(name.partition(".")[0] for name in names)
        self._doubting.set()
        self._doubting.clear()

    async def doubt_of(self, instruments: Sequence[str]) -> None:
        while self.doubted.isdisjoint(instruments):
            await self._doubting.wait()

    def steady_celsius(self, name: str) -> float | None:
        """`celsius`, but None too if it is so far from the reading before that either may be a stray one."""
        celsius = self.celsius(name)
        if celsius is None or (previous := self._channels[name].previous) is None or previous.value is None:
            return celsius
        moved = abs(celsius - Quantity(previous.value, self.info(name).unit).base)
        return celsius if moved <= STRAY + FASTEST * (self.reading(name).at - previous.at) else None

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
        self.reading(name)  # raises if there is no such channel
        channel, start = self._channels[name], self.now() - seconds
        if not channel.keep and channel.latest and channel.latest.value is not None:
            channel.times.append(channel.latest.at)
            channel.values.append(channel.latest.value)
        channel.keep = max(channel.keep, seconds)
        self.value(name)  # raises if the channel is unreadable now
        first = bisect_right(channel.times, start) - 1
        if not channel.info.counted:
            first = max(first, bisect_left(channel.times, max(since, start - self._stale_after)))
        covered = channel.info.counted or (len(channel.times) - first >= 2 and channel.times[0] <= start + self._outage)
        if start < since or first < 0 or not covered:
            raise NoValue(f"{name} has not yet been watched for {span(seconds)}")
        stride = (len(channel.times) - first) // SLOPE_POINTS + 1
        kept = slice(first + (len(channel.times) - 1 - first) % stride * (not channel.info.counted), None, stride)
        return channel.times[kept], channel.values[kept]  # the latest reading is among them


class LiveScope:
    """Gives expressions the live readings.

    `slope` and `change` never look back before this scope was made, nor before the time that `unbroken_since` gives.
    """

    def __init__(
        self,
        channels: Channels,
        variable: Callable[[str], Quantity | str],
        unbroken_since: Callable[[], float] = lambda: -math.inf,
    ) -> None:
        self._channels, self.variable, self._unbroken_since = channels, variable, unbroken_since
        self.made = channels.now()
        self._stepped_back = False

    @property
    def since(self) -> float:
        return max(self.made, self._unbroken_since())

    def agreed(self, condition: Expression, latest: bool) -> bool:
        """Whether the readings before the latest say the same of this condition. One alone may be a stray."""
        if not condition.channels:
            return True
        self._stepped_back = True
        try:
            same = condition.truth(self).holds == latest
        except NoValue:
            same = False
        finally:
            self._stepped_back = False
        if not same:
            self._channels.doubt(condition.channels)
        return same

    def verdict(self, condition: Expression, after: float = -math.inf) -> bool | None:
        """What two readings in a row say of a condition, or None while they differ. Raises NoValue.

        It is None too until each channel has been read `after` that time, as after a dose that it has to show.
        """
        latest, channels = condition.truth(self).holds, self._channels
        readings = {name: channels.reading(name) for name in condition.channels if not channels.info(name).counted}
        if old := [name for name, each in readings.items() if each.value is not None and each.at < after]:
            channels.doubt(old)
            return None
        return latest if self.agreed(condition, latest) else None

    def _value(self, name: str) -> float:
        return self._channels.previous(name) if self._stepped_back else self._channels.value(name)

    def channel(self, name: str) -> Quantity:
        return Quantity(self._value(name), self._channels.info(name).unit)

    def _window(self, name: str, seconds: float) -> tuple[list[float], list[float]]:
        """A stray reading stays in a trend for a whole window, so the step back leaves out the likeliest one."""
        try:
            times, values = self._channels.window(name, seconds, self.since)
        except NoValue as error:
            was_full = self._channels.now() - seconds >= self.made and not self._channels.info(name).counted
            raise BrokenTrend(str(error)) if was_full and not isinstance(error, Unreadable) else error from None
        if self._channels.info(name).counted:
            return times, [*values, self._channels.value(name)]
        if self._stepped_back and len(values) > 2:
            middle = statistics.median(values)
            stray = max(range(len(values)), key=lambda index: abs(values[index] - middle))
            return times[:stray] + times[stray + 1 :], values[:stray] + values[stray + 1 :]
        return times, values

    def change(self, name: str, seconds: float) -> Quantity:
        _, values = self._window(name, seconds)
        unit = self._channels.info(name).unit
        return Quantity((values[-1] - values[0]) * unit.step, unit.difference)

    def slope(self, name: str, seconds: float) -> Quantity:
        times, values = self._window(name, seconds)
        info = self._channels.info(name)
        rate = (values[-1] - values[0]) / seconds if info.counted else slope(times, values)
        if rate is None:
            raise NoValue(f"{name} has too few readings for a slope")
        return per_second(rate, info.unit)


def no_variables(name: str) -> Quantity:
    raise NoValue(f"${name} has no value outside an experiment")
