import asyncio
import math

import numpy as np

from labd.actions.arguments import ChannelName, Time
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.bench.gate import Rules
from labd.core.errors import Failed
from labd.core.units import Quantity
from labd.observe import observe
from labd.observe.fitting import mean_error


class Measure(Action):
    """Read a channel for some time and get its value."""

    kind = "measure"
    offered = {"channel": "", "duration": "30 s"}

    channel: ChannelName  # such as probe.temperature
    duration: Time  # over which its readings are averaged

    @classmethod
    def limits(cls, rules: Rules) -> str:
        channels = (f"{name} ({info.unit.text})" for name, info in rules.lab.channels.items() if not info.counted)
        return f"Channels: {', '.join(channels)}"

    async def perform(self, context: Context) -> str:
        with context.bench.channels.collecting(self.channel) as readings:
            value, text = await measure(context, self.channel, self.duration.of(context.scope))
        good = np.array([each.value for each in readings if each.value is not None])
        error = await asyncio.get_running_loop().run_in_executor(None, mean_error, good)
        context.result(value, error=error or None, called=self.channel)
        return f"{self.channel} = {value} ({text})"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        rehearsal.result(rehearsal.channel(self.channel).unit)
        with rehearsal.at("duration"):
            rehearsal.spend(self.duration.of(rehearsal))


async def measure(context: Context, channel: str, seconds: float) -> tuple[Quantity, str]:
    """The observer's value for the next `seconds`, and its line of text. After a restart it starts again."""
    info, elapsed = context.lab.channels[channel], 0.0
    with context.bench.channels.collecting(channel) as readings:
        while elapsed < seconds or not (readings or info.counted or elapsed > context.lab.stale_after):
            elapsed += await context.act.tick(seconds - elapsed if elapsed < seconds else math.inf)
    if info.counted:
        return context.scope.channel(channel), "by the inventory"
    bad = [reading.reason for reading in readings if reading.value is None]
    times = [each.at for each in readings]
    values = [math.nan if each.value is None else each.value for each in readings]
    # Off the loop: a long window takes the observer longer than the supervisor may wait.
    seen = await asyncio.get_running_loop().run_in_executor(None, lambda: observe(times, values, unit=info.unit.text))
    if seen.value is None or 2 * seen.invalid > len(readings):
        why = f"{seen.invalid} of {len(readings)} readings were bad ({bad[-1]})" if bad else seen.text
        raise Failed(f"{channel} gave no value: {why}")
    return Quantity(seen.value, info.unit), seen.text
