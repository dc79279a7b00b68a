import asyncio
from collections.abc import Coroutine, Iterator
from typing import Any, Self

from pydantic import Field, model_validator

from labd.actions.base import Action, Procedure
from labd.actions.context import GOES_ON, Context, failure
from labd.actions.rehearsal import Rehearsal
from labd.bench.session import NEEDLESS
from labd.core.errors import Failed, InputError
from labd.core.text import span
from labd.store.rows import Entry


class Together(Action):
    """Run all `background` actions at once until the `do` list is done. Each entry is {action: arguments}."""

    kind = "together"
    offered = {"background": "", "do": ""}

    background: Procedure = Field(min_length=1, max_length=16)  # actions that all run at the same time
    do: Procedure = []  # without it, each of the others runs to its own end

    @model_validator(mode="after")
    def _a_pump_has_one_owner(self) -> Self:
        return self._one_owner()

    def _one_owner(self) -> Self:
        taken: set[str] = set()
        for branch in (self.do, *([each] for each in self.background)):
            pumps = {name for each in branch for role, name in each.commanded() if role == "pump" and name[0] != "$"}
            if twice := pumps & taken:
                raise InputError(f"{min(twice)} cannot do two things at once; use it in one branch only")
            taken |= pumps
        return self

    def children(self) -> Iterator[Action]:
        return iter((*self.background, *self.do))

    async def perform(self, context: Context) -> str:
        """The journal says whether it is over, so a restart never starts a branch that was about to be stopped."""
        if await self._over(context):
            await self._account_for_cut_off(context)
        else:
            with context.act.waiting():
                await self._run(context)
            await context.bench.recorder.sync()
            await self._over(context)
        return "; ".join(f"{each.kind}: {each.message}" for each in await self._entries(context, "background"))

    async def _account_for_cut_off(self, context: Context) -> None:
        """Branches that a crash caught just before they were stopped."""
        await context.bench.dosing.finish()
        for entry in await self._entries(context, "background"):
            if entry.status == "open":
                action = self.background[int(entry.id.rpartition("/")[2]) - 1]
                act = context.bench.running_action(context.session, entry, context.act.manual)
                part = Context(context.frame, act, action.name)
                action.report(part)
                context.frame.finish(act, "stopped", f"{NEEDLESS}{part.so_far()}")
                context.adopt(entry.results)
        await context.bench.recorder.sync()

    async def _entries(self, context: Context, branch: str) -> list[Entry]:
        keys = [f"{context.id}/{branch}/{number + 1}" for number in range(len(getattr(self, branch)))]
        journal = context.bench.store.journal
        return await context.bench.recorder.read(lambda: [entry for key in keys if (entry := journal.get(key))])

    async def _over(self, context: Context) -> bool:
        """Whether it has succeeded. Raises Failed if it has failed."""
        background, do = await self._entries(context, "background"), await self._entries(context, "do")
        for entry in (*background, *do):
            context.adopt(entry.results)
        if sum(each.status in GOES_ON for each in (do if self.do else background)) == len(self.do or self.background):
            return True
        ended = [each for each in (*background, *do) if each.status not in ("open", *GOES_ON)]
        if cause := next((each for each in ended if each.status != "stopped"), None):
            raise failure(cause)
        if self.do and (early := next((each for each in background if each.status == "done"), None)):
            raise Failed(f"{early.kind} in the background ended before the `do` list: {early.message}")
        if ended:
            raise failure(ended[0])
        return False

    async def _run(self, context: Context) -> None:
        async def branch(action: Action, number: int) -> None:
            entry = await context.inner.perform(action, f"{context.id}/background/{number}", beside=True)
            if entry.status not in GOES_ON:
                raise failure(entry)
            if entry.status == "replaced" and self.do:  # as when `do` ends a ramp with `heat_off`
                await asyncio.Future()

        work: list[Coroutine[Any, Any, None]] = [branch(each, number) for number, each in enumerate(self.background, 1)]
        work += [context.perform_all(self.do, "do")] if self.do else []
        tasks, why = [asyncio.create_task(each) for each in work], NEEDLESS
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED if self.do else asyncio.FIRST_EXCEPTION)
        except asyncio.CancelledError as error:
            why = str(error)
            raise
        finally:
            for task in tasks:
                task.cancel(why)
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, Exception) and not isinstance(outcome, Failed):  # the journal tells of a failure
                raise outcome

    def rehearse(self, rehearsal: Rehearsal) -> None:
        self._one_owner()  # again, now that the procedures which it calls are known
        branches, problems = [], len(rehearsal.problems)
        for index, action in enumerate(self.background):
            with rehearsal.beside() as branch:
                rehearsal.one(action, "background", index, action.kind)
            branches.append(branch)
        shortest, longest = rehearsal.shortest, rehearsal.longest
        rehearsal.run(self.do, "do")
        if not self.do:
            rehearsal.spend(max(each.shortest for each in branches), max(each.longest for each in branches))
        shortest, longest = rehearsal.shortest - shortest, rehearsal.longest - longest
        sound = len(rehearsal.problems) == problems  # else the times mean nothing
        shares = []
        for index, branch in enumerate(branches):
            if branch.known and branch.longest < shortest and self.do and sound:
                problem = f"comes to an end after {span(branch.longest)}, but `do` takes {span(shortest)}"
                with rehearsal.at("background", index):
                    raise InputError(f"{problem}; make it last longer, or put it before `together`")
            lasts = longest if rehearsal.generous else shortest
            share = min(lasts / branch.shortest, 1.0) if self.do and branch.shortest else 1.0
            shares.append((branch, share))
        rehearsal.take_in(shares)
