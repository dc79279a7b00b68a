import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from labd.actions.arguments import Condition, Count, Time
from labd.actions.base import Action, Procedure
from labd.actions.context import Context
from labd.actions.naming import Written, recalled, stored, worked_out
from labd.actions.profile import reading
from labd.actions.rehearsal import Rehearsal
from labd.bench.watches import present_values
from labd.config.instrument import Name
from labd.config.lab import Lab
from labd.core.errors import Failed, InputError
from labd.core.expression import Expression, Scope
from labd.core.text import counted, span
from labd.core.units import Quantity, unit

MAX_TIMES = 1_000_000
UNROLLED = 1000  # actions of a loop that a rehearsal goes through one by one
NUMBERED = 15_000  # the same, if they use $round and so may all differ
SHORTEST_ROUND = 1.0  # s, of a loop that goes by the clock


class Repeat(Action):
    """Do a list of actions, each {action: arguments}, `times` over or for `duration`;
    fewer if `until` holds after a round.
    """

    kind = "repeat"
    offered = {"times": "3", "duration": "", "do": "", "until": ""}

    times: Count | None = None  # the number of rounds
    duration: Time | None = None  # no round begins after this long
    # lists of values by name, one for each round
    each: dict[Name, Annotated[list[Written], Field(min_length=1, max_length=1000)]] = {}
    do: Procedure = Field(min_length=1)  # one round
    until: Condition | None = None  # a condition that ends it after a round

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not (self.times or self.duration or self.each):
            raise InputError("a loop needs a bound; give `times`, `duration` or `each`")
        if self.each and self.times:
            raise InputError("`each` sets the number of rounds; remove `times`")
        if len({len(values) for values in self.each.values()}) > 1:
            raise InputError("the lists under `each` are gone through side by side, so they need the same length")
        return self

    @property
    def lasts(self) -> bool:
        return True

    def report(self, context: Context) -> None:
        if self.duration:
            context.result(Quantity(context.progress.get("done", 0), unit("")), "rounds")

    def conditions(self, lab: Lab) -> list[Expression]:
        own = self.until and self.until.variables & {*self.each, "round"}  # these have no value outside a round
        return reading(self.until) if own else super().conditions(lab)

    def children(self) -> Iterator[Action]:
        return iter(self.do)

    def _rounds(self, scope: Scope) -> float:
        if not self.times:
            return len(next(iter(self.each.values()))) if self.each else MAX_TIMES
        times = self.times.of(scope)
        if not math.isnan(times) and (times > MAX_TIMES or not times.is_integer()):
            raise InputError(f"{self.times} has to come to a whole number of at most {MAX_TIMES}")
        return times

    def _names(self, index: int, scope: Scope) -> dict[str, Quantity | str]:
        return {name: worked_out(values[index], scope) for name, values in self.each.items()}

    async def perform(self, context: Context) -> str:
        """Whether a round takes place is on the disk before it begins, as `names`, so a restart finishes it."""
        progress = context.progress
        if "times" not in progress:
            limit = self.duration.of(context.scope) if self.duration else None
            progress.update(times=int(self._rounds(context.scope)), done=0, limit=limit)
        met, limit = False, progress.get("limit")
        with nullcontext() if limit is None else context.act.clocked():
            while not met and progress["done"] < progress["times"]:
                if "names" not in progress:
                    if limit is not None and progress["elapsed"] >= limit + context.act.extra - 1e-6:
                        break
                    progress["names"] = stored(self._names(progress["done"], context.scope))
                    context.act.save()
                number, began = progress["done"] + 1, context.bench.now()
                variables = context.frame.variables.within(recalled(progress["names"]), number)
                await context.perform_all(self.do, str(number), variables)
                if not (met := bool(self.until and await context.with_(variables).decide(self.until))):
                    while limit is not None and (rest := began + SHORTEST_ROUND - context.bench.now()) > 1e-6:
                        await context.act.tick(rest)
                    del progress["names"]
                    await context.remember(done=number)
        rounds = progress["done"] + met
        if self.until and not met and limit is None:
            values = present_values(self.until, context.scope)
            raise Failed(f"condition not met after {counted(rounds, 'round')}: {self.until}{values}")
        if self.duration:
            context.result(Quantity(rounds, unit("")), "rounds")
        if self.duration and self.until:
            context.met(met)
        if met:
            return f"{self.until} after round {rounds}"
        return f"did it {rounds} times" + (f" in {span(progress['elapsed'])}" if self.duration else "")

    def rehearse(self, rehearsal: Rehearsal) -> None:
        times, limit = 1.0, math.inf
        with rehearsal.at("times"):
            times = self._rounds(rehearsal)
        with rehearsal.at("duration"):
            limit = self.duration.of(rehearsal) if self.duration else math.inf
        rounds = 1 if math.isnan(times) or math.isnan(limit) else int(times)
        rounds = rounds if rehearsal.generous or not self.until else min(rounds, 1)
        if rehearsal.brief:
            with rehearsal.within(rehearsal.variables.within(self._names(0, rehearsal), math.nan)):
                rehearsal.run_once_for(self.do, "do", 1 if self.duration else rounds)
        else:
            counting, rehearsal.counting = (
                rehearsal.counting,
                rehearsal.counting and rounds == times and not self.duration,
            )
            self._rehearse_rounds(rehearsal, rounds, limit)
            rehearsal.counting = counting
        with rehearsal.within(rehearsal.variables.within(self._names(0, rehearsal), math.nan)):
            rehearsal.check(self, "until")
        for part in ("rounds", *(["met"] if self.until else [])) if self.duration else ():
            rehearsal.result(unit(""), part)

    def _rehearse_rounds(self, rehearsal: Rehearsal, rounds: int, limit: float) -> None:
        """By the clock, the least is used if every round is slow, and the most if every round is quick."""
        shortest, longest, count, done = rehearsal.shortest, rehearsal.longest, rehearsal.count, 0

        numbered = any("$round" in str(each.arguments()) for each in self.walk())

        def one(number: int) -> None:
            names: dict[str, Quantity | str] = {}
            with rehearsal.at("each"):
                names = self._names(number - 1, rehearsal)
            with rehearsal.within(rehearsal.variables.within(names, number)):
                rehearsal.run(self.do, "do")

        def spent() -> float:
            passed = rehearsal.shortest - shortest if rehearsal.generous else rehearsal.longest - longest
            return max(passed, done * SHORTEST_ROUND)

        while done < rounds and spent() < limit - 1e-6 and not rehearsal.exhausted:
            if rehearsal.count - count > UNROLLED and not self.each:
                last, each = int(min(rounds, (limit - 1e-6) * done / spent() + 1)), (rehearsal.count - count) / done
                if not (numbered and each * last <= NUMBERED):
                    done = self._rehearse_rest(rehearsal, one, done, last, int(UNROLLED / each) + 1 if numbered else 1)
                    break
            one(done := done + 1)
        if math.isfinite(limit) and done:
            a_round, cut_short = (rehearsal.longest - longest) / done, self.until or self.times or self.each
            rehearsal.longest = longest + min(
                limit + a_round, rehearsal.longest - longest if done >= rounds > 1 else math.inf
            )
            rehearsal.shortest = shortest + (min(rehearsal.shortest - shortest, limit) if cut_short else limit)

    def _rehearse_rest(self, rehearsal: Rehearsal, one: Callable[[int], None], done: int, last: int, parts: int) -> int:
        """The middle round of each of so many parts stands for that part. The last round stands for itself."""
        edges = sorted({done + (last - 1 - done) * part // parts for part in range(parts + 1)}) if last > done else []
        for before, end in pairwise(edges):
            rehearsal.run_alike(partial(one, (before + 1 + end) // 2), end - before)
        if last > done:
            one(last)
        if parts > 1:
            rehearsal.warn("do", "uses $round, and is checked and forecast from a sample of its rounds")
        return max(last, done)
