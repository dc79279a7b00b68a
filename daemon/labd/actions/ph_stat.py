import math
from typing import Self

from pydantic import model_validator

from labd.actions.arguments import Condition, Interval, Level, Time, Tolerance, amount
from labd.actions.context import Context
from labd.actions.curve import next_step
from labd.actions.feedback import Feedback
from labd.actions.rehearsal import Rehearsal
from labd.bench.runtime.beat import STALL
from labd.core.errors import InputError
from labd.core.text import figure, span
from labd.core.units import Quantity, unit

BAND = 0.05  # decades


class PhStat(Feedback):
    """Keep a pH at `to` with small doses, for `duration` or `until` a condition. For acid, `direction` is down."""

    kind = "ph_stat"
    offered = {
        **Feedback.offered,
        "to": "7.5 pH",
        "step": "min 10 uL, max 0.2 mL",
        "direction": "",
        "duration": "1 h",
        "until": "",
    }

    to: Level  # such as 7.5 pH
    every: Interval = amount("15 s", "s")  # the time between two doses, at the least
    within: Tolerance | None = None  # the band for which time is counted; by default 0.05 pH
    duration: Time | None = None  # how long to keep it
    until: Condition | None = None  # a condition that ends it

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if not (self.duration or (self.until and self.timeout)):
            raise InputError("give `duration`, or `until` with a `timeout`")
        return self

    @property
    def lasts(self) -> bool:
        return True

    async def perform(self, context: Context) -> str:
        scope, progress, measures = context.scope, context.progress, context.lab.channels[self.channel].unit
        to, every, (least, most) = self.to.of(scope, measures), self.every.of(scope), self.steps(scope, context.rules)
        decade = self.decade(context.lab)
        band = self.within.of(scope, measures) if self.within else BAND * decade
        duration, sign = self.duration.of(scope) if self.duration else math.inf, -1 if self.direction == "down" else 1
        progress.setdefault("elapsed", 0.0)
        progress.setdefault("in_band", 0.0)
        progress["band"] = f"{figure(band)} of {self.shown(context, to)}"
        step, before, dosing = least, None, 0.0  # `before` is the gap at which the last dose was given
        self.report(context)
        while progress["elapsed"] < duration + context.act.extra - 1e-6:
            # The liquid always gets half of the interval to mix, however long the dose took.
            mixing = max(every - dosing, every / 2)
            value, waited = await self.read(context, min(mixing, duration + context.act.extra - progress["elapsed"]))
            gap = sign * (to - value)
            progress["elapsed"] += dosing + waited
            progress["in_band"] += dosing + waited if abs(gap) <= band else 0.0
            self.report(context)
            if self.until and await context.decide(self.until, afresh=False):
                return self._summary(context, f"until {self.until}")
            if before is not None:
                step = min(max(next_step(step, before, gap), step / 2, least), most)
            before, dosing = None, 0.0
            if self.locked_out(context, value, -gap / decade, in_band=gap <= band):
                step = least
            elif gap > 0 and progress["elapsed"] < duration + context.act.extra - 1e-6:
                began, before = context.bench.now(), gap
                try:
                    await self.give(context, step)
                finally:
                    self.report(context)
                dosing = min(context.bench.now() - began, self._pumping_time(context, step) + STALL)
        return self._summary(context, "for the whole `duration`")

    def _pumping_time(self, context: Context, volume: float) -> float:
        rate = context.rules.rate(self.pump, self.rate.of(context.scope) if self.rate else None)
        return volume / rate * 60 if rate else 0.0

    def report(self, context: Context) -> None:
        """The results are kept up to date, so that `until`, an interlock or another branch can use them."""
        context.result(Quantity(sum(self.added(context)) / 2, unit("mL")), "volume")
        context.result(Quantity(context.bench.now() - context.act.entry.started, unit("s")), "duration")
        if (elapsed := context.progress.get("elapsed")) and "band" in context.progress:
            context.act.entry.basis.summary = {
                "reagent used": f"{self.added(context)} from {self.pump}",
                "mean rate": f"{sum(self.added(context)) / 2 / elapsed * 3600:.3g} mL/h",
                f"within {context.progress['band']}": f"for {_share(context):.1f} % of {span(elapsed)}",
            }
        context.act.save()

    def _summary(self, context: Context, why: str) -> str:
        return (
            f"{self.pump} gave {self.added(context)} in {span(context.progress['elapsed'])}, {why}; {self.channel} was"
            f" within {context.progress['band']} for {_share(context):.1f} % of the time"
        )

    def rehearse(self, rehearsal: Rehearsal) -> None:
        _, most = self.rehearse_feedback(rehearsal)
        rehearsal.result(unit("s"), "duration")
        rehearsal.check(self, "to", "within", unit=rehearsal.channel(self.channel).unit)
        rehearsal.check(self, "until")
        with rehearsal.at("duration"):
            length = self.duration or self.timeout
            assert length
            longest, every = length.of(rehearsal), self.every.of(rehearsal)
            rehearsal.spend(0 if self.until else longest, longest)
            per_hour = rehearsal.rules.limits(self.pump).per_hour
            allowed = math.inf if per_hour is None else per_hour * (longest // 3600 + 1)
            rehearsal.may_dose(self.route(rehearsal, rehearsal.lab), min(most * longest / every, allowed))


def _share(context: Context) -> float:
    """Of the time in the band, in per cent."""
    return float(100 * context.progress["in_band"] / (context.progress["elapsed"] or 1))
