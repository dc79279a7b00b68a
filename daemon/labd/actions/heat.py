from labd.actions.arguments import ChannelName, HeaterName, HeatingRate, Temperature
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.actions.steering import Steering
from labd.bench.gate import Rules
from labd.bench.outputs import output_of
from labd.config.lab import Lab
from labd.core.expression import Expression, Scope
from labd.core.text import figure


class Heat(Steering):
    """Set a heater's setpoint; returns at once, or after the ramp at `rate`.
    With `control`, that channel is steered to `to` instead.
    """

    kind = "heat"
    offered = {"heater": "", "to": "60 degC", "rate": "1 K/min", "control": ""}

    heater: HeaterName  # its name
    to: Temperature  # such as 60 degC
    rate: HeatingRate | None = None  # makes it a ramp, such as 1 K/min
    control: ChannelName | None = None  # a channel to bring to `to`, in place of the heater's own

    @classmethod
    def limits(cls, rules: Rules) -> str:
        def one(name: str) -> str:
            config, limits = rules.lab.instruments[name], rules.limits(name)
            low = "" if limits.min_temperature is None else f"from {limits.min_temperature:g} "
            on = f" heats {config.vessel}" if config.vessel else ""
            see = f" (see {config.sensor})" if config.sensor else ""
            return f"{name}{on}{see}, {low}up to {limits.temperature:g} degC"

        return "; ".join(map(one, rules.lab.having("heater")))

    @property
    def output(self) -> str:
        return output_of(self.heater, "heater")

    @property
    def steered(self) -> str | None:
        return self.control

    def expressions(self) -> tuple[Expression | None, Expression | None]:
        return self.to.expression, self.rate.expression if self.rate else None

    def target(self, scope: Scope, lab: Lab) -> float:
        return self.to.of(scope)

    def pace(self, scope: Scope, lab: Lab) -> float | None:
        return self.rate.of(scope) if self.rate else None

    def said(self, lab: Lab, value: float) -> str:
        return f"{self.heater} {f'steers {self.control} to' if self.control else 'set to'} {figure(value)} degC"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        with rehearsal.at("control"):
            if self.control:
                rehearsal.channel(self.control).to("degC")
        super().rehearse(rehearsal)


class HeatOff(Action):
    """Switch a heater off. Stirring goes on."""

    kind = "heat_off"
    offered = {"heater": ""}
    makes_safe = True

    heater: HeaterName  # its name

    async def perform(self, context: Context) -> str:
        await context.bench.outputs.off(context.session, context.id, output_of(self.heater, "heater"))
        return f"{self.heater} is off"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        rehearsal.targets.pop(output_of(self.heater, "heater"), None)
