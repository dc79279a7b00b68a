from typing import Literal

from labd.actions.arguments import SwitchName
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal


class Switch(Action):
    """Switch a valve or relay on or off."""

    kind = "switch"
    offered = {"switch": "", "to": ""}

    switch: SwitchName  # its name
    to: Literal["on", "off"]  # its position

    async def perform(self, context: Context) -> str:
        await context.bench.outputs.set(context.session, context.id, f"{self.switch}.position", float(self.to == "on"))
        return f"{self.switch} is {self.to}"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        """It uses nothing, and takes no time."""
