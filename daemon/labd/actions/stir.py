from labd.actions.arguments import Speed, StirrerName
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.bench.gate import Rules


class Stir(Action):
    """Set the stirring speed; 0 rpm stops it."""

    kind = "stir"
    offered = {"stirrer": "", "speed": "400 rpm"}

    stirrer: StirrerName
    speed: Speed

    @classmethod
    def limits(cls, rules: Rules) -> str:
        speeds = {name: rules.limits(name).speed for name in rules.lab.having("stirrer")}
        return "; ".join(f"{name} up to {speed:g} rpm" for name, speed in speeds.items() if speed is not None)

    async def perform(self, context: Context) -> str:
        speed = self.speed.of(context.scope)
        await context.bench.outputs.stir(context.session, context.id, self.stirrer, speed)
        return f"{self.stirrer} stirs at {speed:g} rpm"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        with rehearsal.at("speed"):
            rehearsal.rules.stir(self.stirrer, self.speed.of(rehearsal))
