import asyncio
import math
from contextlib import suppress

from labd.actions.arguments import LARGEST, ChannelName, HeaterName, HeatingRate, Temperature
from labd.actions.base import Action
from labd.actions.context import NEEDLESS, Context
from labd.actions.rehearsal import Rehearsal
from labd.bench.gate import Rules
from labd.bench.outputs import output_of
from labd.core.errors import Failed, InputError, Replaced
from labd.core.text import figure, span

STRAYS = 3  # beats for which a ramp waits for a reading that it can start from


def _length(start: float, to: float, rate: float) -> float:
    """Of a ramp, in s."""
    if (seconds := abs(to - start) / rate * 60) > LARGEST["s"]:
        raise InputError(f"at {rate:g} K/min the ramp would take more than 90 days; give a faster `rate`")
    return seconds


class Heat(Action):
    """Set a heater's setpoint; returns at once, or after the ramp at `rate`.
    With `control`, that channel is steered to `to` instead.
    """

    kind = "heat"
    offered = {"heater": "", "to": "60 degC", "rate": "1 K/min", "control": ""}

    heater: HeaterName
    to: Temperature
    rate: HeatingRate | None = None
    control: ChannelName | None = None

    @classmethod
    def limits(cls, rules: Rules) -> str:
        def one(name: str) -> str:
            config, limits = rules.lab.instruments[name], rules.limits(name)
            low = "" if limits.min_temperature is None else f"from {limits.min_temperature:g} "
            on = f" heats {config.vessel}" if config.vessel else ""
            see = f" (see {config.sensor})" if config.sensor else ""
            return f"{name}{on}{see}, {low}up to {limits.temperature:g} degC"

        return "; ".join(map(one, rules.lab.having("heater")))

    async def perform(self, context: Context) -> str:
        to, outputs = self.to.of(context.scope), context.bench.outputs
        context.bench.gate.admit(context.session, self.heater).heat(self.heater, to)
        if self.control:
            context.scope.channel(self.control).to("degC")  # raises unless it is a temperature that can be read
        rate = self.rate.of(context.scope) if self.rate else None
        ramp = f" over {span(await self._ramp(context, to, rate))}" if rate else ""
        await outputs.heat(context.session, context.id, self.heater, to, self.control, rate)
        subject = f"steers {self.control} to" if self.control else "set to"
        return f"{self.heater} {subject} {figure(to)} degC{ramp}"

    async def _ramp(self, context: Context, to: float, rate: float) -> float:
        """A hold or an outage stops the ramp where it is; it never catches up. One that fails leaves the heat off."""
        session, output = context.session, output_of(self.heater, "heater")
        if "from" not in context.progress:
            start = await self._starting_point(context)
            _length(start, to, rate)
            context.bench.gate.admit(session, self.heater).heat(self.heater, round(start, 1))
            session.take(output, context.id)
            context.progress.update({"from": start, "elapsed": 0.0})
        try:
            return await self._follow_ramp(context, to, rate)
        except (Exception, asyncio.CancelledError) as error:
            kept = str(error) == NEEDLESS or (context.act.manual and not session.set_up)  # the run's, to be restored
            if not kept and session.attended and session.writes(output, context.id):
                with suppress(Failed):  # an instrument that does not confirm is reported, and tried again
                    await context.bench.outputs.heat_off(session, context.id, self.heater)
                context.aftermath = f"; {self.heater} was told to switch off"
                if context.act.manual and session.run:
                    reason = f"a ramp by hand did not finish, so {self.heater} is off"
                    session.hold(f"off/{self.heater}", reason, "Set it again, or `labd resume` goes on without heat.")
            raise

    async def _follow_ramp(self, context: Context, to: float, rate: float) -> float:
        progress, outputs, session = context.progress, context.bench.outputs, context.session
        start, length = progress["from"], _length(progress["from"], to, rate)

        def position() -> float:
            """Raises Replaced once another action has taken the heater."""
            celsius = float(round(start + math.copysign(min(progress["elapsed"], length) * rate / 60, to - start), 1))
            if not session.writes(output_of(self.heater, "heater"), context.id):
                raise Replaced(f"the ramp was ended at {figure(celsius)} degC by a later command to {self.heater}")
            return celsius

        await context.remember()
        await outputs.heat(session, context.id, self.heater, position(), self.control, rate)
        while progress["elapsed"] < length - 1e-6:
            progress["elapsed"] += await context.act.tick(length - progress["elapsed"])
            context.act.save()
            if not context.act.held:
                outputs.aim(session, self.heater, position())
        await context.act.ready()
        position()
        return length

    async def _starting_point(self, context: Context) -> float:
        output = context.session.outputs.get(self.heater)
        if output and output.to is not None and output.control == self.control:
            return output.to
        channel = self.control or f"{self.heater}.temperature"
        for _ in range(STRAYS):
            if (celsius := context.bench.channels.steady_celsius(channel)) is not None:
                return celsius
            await context.act.tick()
        return context.scope.channel(channel).to("degC")

    def rehearse(self, rehearsal: Rehearsal) -> None:
        to = math.nan
        with rehearsal.at("to"):
            rehearsal.rules.heat(self.heater, to := self.to.of(rehearsal))
        with rehearsal.at("control"):
            if self.control:
                rehearsal.channel(self.control).to("degC")
        with rehearsal.at("rate"):
            if self.rate:
                start = rehearsal.targets.get(self.heater, rehearsal.lab.instruments[self.heater].checks.room)
                rehearsal.spend(_length(start, to, self.rate.of(rehearsal)))
        rehearsal.targets[self.heater] = to


class HeatOff(Action):
    """Switch a heater off. Stirring goes on."""

    kind = "heat_off"
    offered = {"heater": ""}
    makes_safe = True

    heater: HeaterName

    async def perform(self, context: Context) -> str:
        await context.bench.outputs.heat_off(context.session, context.id, self.heater)
        return f"{self.heater} is off"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        rehearsal.targets.pop(self.heater, None)
