import math

from labd.actions.arguments import Speed, StirrerName
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.bench.gate import Rules


class Stir(Action):
    """Set the stirring speed; 0 rpm stops it."""

    kind = "stir"
    offered = {"stirrer": "", "speed": "400 rpm"}

    stirrer: StirrerName  # its name
    speed: Speed  # such as 400 rpm

    @classmethod
    def limits(cls, rules: Rules) -> str:
        speeds = {name: rules.span(f"{name}.speed").high for name in rules.lab.having("stirrer")}
        return "; ".join(f"{name} up to {speed:g} rpm" for name, speed in speeds.items() if speed < math.inf)

    async def perform(self, context: Context) -> str:
        speed = self.speed.of(context.scope)
        await context.bench.outputs.set(context.session, context.id, f"{self.stirrer}.speed", speed)
        return f"{self.stirrer} stirs at {speed:g} rpm"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        with rehearsal.at("speed"):
            rehearsal.rules.set(f"{self.stirrer}.speed", self.speed.of(rehearsal))
