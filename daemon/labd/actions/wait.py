import math
from collections.abc import Callable
from typing import Self

from pydantic import Field, model_validator

from labd.actions.arguments import ChannelName, Condition, Time, Tolerance
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.bench.watches import present_values
from labd.config.lab import Lab
from labd.core.errors import InputError
from labd.core.expression import Expression, NoValue, parse
from labd.core.text import span
from labd.core.units import Quantity, unit
from labd.observe import is_stable


class Wait(Action):
    """Wait for a `duration`; or `until` a condition; or until channel `stable` stays `within` a band for `duration`.
    The last two need a `timeout`; `until` with `duration` ends at whichever comes first.
    """

    kind = "wait"
    offered = {
        "duration": "5 min",
        "until": "probe.temperature > 44 degC",
        "stable": "",
        "within": "0.5 K",
        "timeout": "1 h",
    }

    duration: Time | None = None  # such as 5 min
    until: Condition | None = None  # a condition
    lasting: Time | None = Field(None, alias="for")  # how long `until` has to hold
    stable: ChannelName | None = None  # a channel that has to stay `within` a band for `duration`
    within: Tolerance | None = None  # the width of that band

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.stable:
            needed, barred = ["within", "duration", "timeout"], ["until", "for"]
        elif self.until:
            if not (self.duration or self.timeout):
                raise InputError("`until` also needs `timeout`, to fail after that long, or `duration`, to go on")
            needed, barred = [], ["within"]
        elif self.duration:
            needed, barred = [], ["for", "within"]
        else:
            raise InputError("give `duration`, `until` or `stable`")
        given, main = self.arguments(), "stable" if self.stable else "until" if self.until else "duration"
        if missing := [key for key in needed if given.get(key) is None]:
            raise InputError(f"`{main}` also needs `{'` and `'.join(missing)}`")
        if extra := [key for key in barred if given.get(key) is not None]:
            raise InputError(f"`{extra[0]}` does not go with `{main}`")
        return self

    @property
    def lasts(self) -> bool:
        return True

    def report(self, context: Context) -> None:
        context.result(Quantity(context.bench.now() - context.act.entry.started, unit("s")), "duration")

    def conditions(self, lab: Lab) -> list[Expression]:
        return [parse(f"{self.stable} == {self.stable}")] if self.stable else super().conditions(lab)

    async def perform(self, context: Context) -> str:
        if self.stable:
            await self._wait_for(context, lambda: self._is_stable(context), 0.0)
            what = f"{self.stable} was stable at {context.scope.channel(self.stable)} after"
        elif until := self.until:
            lasting = self.lasting.of(context.scope) if self.lasting else 0.0
            longest = self.duration.of(context.scope) if self.duration else math.inf
            met = await self._wait_for(context, lambda: context.verdict(until), lasting, longest)
            what = f"{until} after" if met else f"{until} was not met in"
            if self.duration:
                context.met(met)
        else:
            assert self.duration
            await context.act.elapse(self.duration.of(context.scope))
            what = "waited"
        self.report(context)
        return f"{what} {span(context.bench.now() - context.act.entry.started)}"

    async def _wait_for(
        self, context: Context, met: Callable[[], bool | None], lasting: float, longest: float = math.inf
    ) -> bool:
        """A gap in the readings neither counts towards `lasting` nor starts it again. A hold starts it again."""
        counted: float | None = None
        passed = 0.0
        try:
            while True:
                if (now_met := met()) is not None:
                    counted = None if not now_met else 0.0 if counted is None else counted + passed
                    if counted is not None and counted >= lasting - 1e-6:
                        return True
                if (left := longest + context.act.extra - context.progress.get("elapsed", 0.0)) <= 1e-6:
                    return False
                since, passed = context.scope.since, await context.act.tick(left)
                if longest < math.inf:
                    context.progress["elapsed"] = context.progress.get("elapsed", 0.0) + passed
                    context.act.save()
                counted = counted if context.scope.since == since else None
        finally:
            detail = present_values(self.until, context.scope) if self.until else " to settle"
            context.awaited = f" waiting for {self.until or self.stable}{detail}"

    def _is_stable(self, context: Context) -> bool | None:
        assert self.stable and self.within and self.duration  # noqa: PT018
        channel_unit = context.lab.channels[self.stable].unit
        band = self.within.of(context.scope, channel_unit.difference)
        seconds = max(self.duration.of(context.scope), 2 * context.lab.poll)
        try:
            times, values = context.bench.channels.window(self.stable, seconds, context.scope.since)
        except NoValue:
            return None
        return is_stable(times, values, band / channel_unit.step)

    def rehearse(self, rehearsal: Rehearsal) -> None:
        rehearsal.result(unit("s"), "duration")
        rehearsal.check(self, "until")
        if self.stable:
            rehearsal.check(self, "within", unit=rehearsal.channel(self.stable).unit.difference)
        if self.until and self.duration:
            rehearsal.result(unit(""), "met")
            with rehearsal.at("duration"):
                longest = self.duration.of(rehearsal)
                rehearsal.spend(min(self.lasting.of(rehearsal), longest) if self.lasting else 0.0, longest)
            return
        with rehearsal.at("for" if self.lasting else "duration"):
            least = length.of(rehearsal) if (length := self.duration or self.lasting) else 0.0
            limit = self.time_limit(rehearsal, rehearsal.lab)
            if limit is not None and limit <= least:
                raise InputError(f"{length} does not fit within the `timeout` of {self.timeout}")
            rehearsal.spend(least, limit if self.until or self.stable else None)
