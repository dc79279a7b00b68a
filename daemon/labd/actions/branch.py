import math
from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from labd.actions.arguments import Condition
from labd.actions.base import Action, Procedure
from labd.actions.context import Context
from labd.actions.profile import lacking_a_value
from labd.actions.rehearsal import Rehearsal
from labd.config.lab import Lab
from labd.core.errors import InputError
from labd.core.expression import Expression


class If(Action):
    """Do the actions in `do` if `when` holds, and otherwise those in `else`. Each is {action: arguments}."""

    kind = "if"
    offered = {"when": "probe.temperature > 44 degC", "do": "", "else": ""}

    when: Condition  # a condition
    do: Procedure = []  # if it holds
    otherwise: Procedure = Field([], alias="else")  # if it does not

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.do or self.otherwise):
            raise InputError("give `do`, `else` or both")
        return self

    def children(self) -> Iterator[Action]:
        return iter((*self.do, *self.otherwise))

    def conditions(self, lab: Lab) -> list[Expression]:
        """None, since `when` matters only until it is decided."""
        return []

    async def perform(self, context: Context) -> str:
        if "holds" not in context.progress:
            await context.remember(holds=await self._decide(context))
        holds = context.progress["holds"]
        await context.perform_all(self.do if holds else self.otherwise, "do" if holds else "else")
        return f"{self.when} was {'true' if holds else 'false'}"

    async def _decide(self, context: Context) -> bool:
        """A channel that cannot be read, or a trend that is not yet known, is waited for: it is neither yes nor no."""
        if not self.when.channels:
            return self.when.truth(context.scope).holds
        for name in self.when.variables:
            context.scope.variable(name)  # raises if it has no value, which no waiting would mend
        bench, manual = context.bench, context.act.manual
        async with bench.interlocks.guarding(
            context.session, {}, context.scope, context.id, [self.when], manual=manual
        ):
            while True:
                with lacking_a_value():
                    if (holds := context.scope.verdict(self.when, context.scope.made)) is not None:
                        return holds
                await context.act.tick()

    def rehearse(self, rehearsal: Rehearsal) -> None:
        """Where a measurement decides, the forecast takes the way that asks the least, or else the most."""
        ways, holds = {True: (self.do, "do"), False: (self.otherwise, "else")}, None
        with rehearsal.at("when"):
            truth = self.when.truth(rehearsal)
            holds = None if math.isnan(truth.margin) else truth.holds
        if holds is not None:
            rehearsal.aside(*ways[not holds], possible=False)
            rehearsal.run(*ways[holds])
            return
        takes, costs, times = [rehearsal.aside(*way, possible=True) for way in ways.values()], [], []
        for take in takes:
            times.append(take())
            costs.append((rehearsal.moved(), rehearsal.longest))
        takes[costs.index(max(costs) if rehearsal.generous else min(costs))]()
        rehearsal.shortest, rehearsal.longest = min(each[0] for each in times), max(each[1] for each in times)
