import math
from collections.abc import Iterator

from pydantic import Field

from labd.actions.arguments import Condition, Count
from labd.actions.base import Action, Procedure
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.bench.watches import present_values
from labd.core.errors import Failed, InputError
from labd.core.expression import Scope
from labd.core.text import counted

MAX_TIMES = 10_000


class Repeat(Action):
    """Do a list of actions, each {action: arguments}, `times` over, or fewer if `until` holds after a round."""

    kind = "repeat"
    offered = {"times": "3", "do": "", "until": ""}

    times: Count
    do: Procedure = Field(min_length=1)
    until: Condition | None = None

    def children(self) -> Iterator[Action]:
        return iter(self.do)

    def _rounds(self, scope: Scope) -> float:
        times = self.times.of(scope)
        if not math.isnan(times) and (times > MAX_TIMES or not times.is_integer()):
            raise InputError(f"{self.times} has to come to a whole number of at most {MAX_TIMES}")
        return times

    async def perform(self, context: Context) -> str:
        progress = context.progress
        if "times" not in progress:
            await context.remember(times=int(self._rounds(context.scope)), done=0)
        met = False
        while not met and progress["done"] < progress["times"]:
            await context.perform_all(self.do, str(progress["done"] + 1))
            if not (met := bool(self.until and await context.decide(self.until))):
                await context.remember(done=progress["done"] + 1)
        if self.until and not met:
            values = present_values(self.until, context.scope)
            raise Failed(f"condition not met after {counted(progress['done'], 'round')}: {self.until}{values}")
        return f"{self.until} after round {progress['done'] + 1}" if met else f"did it {progress['done']} times"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        times = 1.0
        with rehearsal.at("times"):
            times = self._rounds(rehearsal)
        rounds = 1 if math.isnan(times) else int(times)
        sure = rounds if rehearsal.generous or not self.until else min(rounds, 1)
        if rehearsal.brief:
            rehearsal.run_once_for(self.do, "do", rounds if not self.until else 1)
        for _ in range(0 if rehearsal.brief else sure):
            rehearsal.run(self.do, "do")
            if rehearsal.exhausted:
                return
        rehearsal.check(self, "until")
