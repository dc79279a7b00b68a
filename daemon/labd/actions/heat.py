import math

from labd.actions.arguments import ChannelName, HeaterName, HeatingRate, Temperature
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.bench.gate import Rules
from labd.core.text import figure, span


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
        ramp = f" over {span(await self._ramp(context, to, self.rate.of(context.scope) / 60))}" if self.rate else ""
        await outputs.heat(context.session, self.heater, to, self.control)
        subject = f"steers {self.control} to" if self.control else "set to"
        return f"{self.heater} {subject} {figure(to)} degC{ramp}"

    async def _ramp(self, context: Context, to: float, per_second: float) -> float:
        """A hold or an outage stops the ramp where it is; it never catches up."""
        progress, outputs = context.progress, context.bench.outputs
        if "from" not in progress:
            await context.remember(**{"from": self._starting_point(context), "elapsed": 0.0})
        start, length = progress["from"], abs(to - progress["from"]) / per_second

        def position() -> float:
            return float(round(start + math.copysign(min(progress["elapsed"], length) * per_second, to - start), 1))

        await outputs.heat(context.session, self.heater, position(), self.control)
        while progress["elapsed"] < length - 1e-6:
            progress["elapsed"] += await context.act.tick(length - progress["elapsed"])
            context.act.save()
            if not context.act.held:
                outputs.aim(context.session, self.heater, position())
        return float(length)

    def _starting_point(self, context: Context) -> float:
        output = context.session.outputs.get(self.heater)
        if output and output.to is not None and output.control == self.control:
            return output.to
        return context.scope.channel(self.control or f"{self.heater}.temperature").to("degC")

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
                rehearsal.spend(abs(to - start) / self.rate.of(rehearsal) * 60)
        rehearsal.targets[self.heater] = to


class HeatOff(Action):
    """Switch a heater off. Stirring goes on."""

    kind = "heat_off"
    offered = {"heater": ""}
    makes_safe = True

    heater: HeaterName

    async def perform(self, context: Context) -> str:
        await context.bench.outputs.heat_off(context.session, self.heater)
        return f"{self.heater} is off"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        rehearsal.targets.pop(self.heater, None)
