import math
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import model_validator

from labd.actions.arguments import (
    LARGEST,
    Amount,
    Condition,
    Interval,
    Volume,
    word_or_amount,
)
from labd.actions.context import Context
from labd.actions.metering import check_meter, give, meter, unless
from labd.actions.profile import TRIED, AtTime, reading
from labd.actions.pumping import Pumping
from labd.actions.rehearsal import Rehearsal
from labd.actions.verify import Verify
from labd.bench.gate import Rules
from labd.bench.liquid.dosing import BY_HAND_TIMEOUT
from labd.bench.liquid.stock import Bounds
from labd.bench.liquid.transfer import COUNTER_STEP
from labd.config.document import located
from labd.config.instrument import MANUAL
from labd.config.lab import Lab
from labd.config.limits import DUST
from labd.config.route import Route
from labd.core.errors import InputError
from labd.core.expression import Expression, Scope
from labd.core.quantity import Constants
from labd.core.text import figure
from labd.core.units import Quantity, unit

WITHIN = 0.02  # of its volume: a dose that may be further off is not the one that was asked for


class Dose(Pumping):
    """Pump a volume, or at `rate` for `duration`; returns when it is delivered."""

    kind = "dose"
    offered = {"pump": "", "volume": "0.5 mL", "rate": "2 mL/min", "duration": "", "until": ""}

    # such as 0.5 mL, or `all`
    volume: Annotated[Amount | Literal["all"], *word_or_amount("all", "mL", "not negative")] | None = None
    rate: Annotated[Amount, *word_or_amount(None, "mL/min", "not negative")] | None = None  # such as 2 mL/min
    duration: Interval | None = None  # goes with either `volume` or `rate`
    every: Interval | None = None  # `rate` is worked out again this often
    until: Condition | None = None  # ends it early
    extra: Volume | None = None  # pumped on top of `all`, to leave the line empty
    verify: Verify | None = None  # checks the dose with a balance

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not (self.volume or (self.rate and self.duration)):
            raise located([(("volume",), "is missing; add it, or give `rate` with `duration`")])
        if self.every and not self.rate:
            raise InputError("`every` works the `rate` out again; give one")
        if self.volume and self.rate and self.duration and not self.every:
            raise InputError("give two of `volume`, `rate` and `duration`; the third follows from them")
        if self.volume == "all" and (self.every or self.duration):
            raise InputError("`volume: all` goes with neither `every` nor `duration`")
        if self.rate and self.rate.expression.constant and not self.rate.of(Constants()):
            raise located([(("rate",), f"{self.rate} must be above zero")])
        if self.extra and self.volume != "all":
            raise InputError("`extra` goes only with `volume: all`")
        return self

    @classmethod
    def limits(cls, rules: Rules) -> str:
        def one(name: str) -> str:
            config, limits = rules.lab.instruments[name], rules.limits(name)
            wording = {"dose": "mL a dose", "per_hour": "mL an hour", "total": "mL in all"}
            most = [f"{value:g} {wording[key]}" for key, value in limits.given.items() if key in wording]
            if rate := rules.rate(name, None):
                most.append(f"{figure(rate)} mL/min")
            return f"{name}: {' or '.join(config.sources)} to {' or '.join(config.targets)}, at most {', '.join(most)}"

        return "; ".join(map(one, rules.lab.having("pump")))

    @property
    def lasts(self) -> bool:
        return self.every is not None

    def conditions(self, lab: Lab) -> list[Expression]:
        return super().conditions(lab) + (reading(self.rate.expression) if self.every and self.rate else [])

    def time_limit(self, scope: Scope, lab: Lab) -> float | None:
        """For a dose by hand, `timeout` is the question's deadline."""
        return None if lab.instruments[self.pump].driver == MANUAL else super().time_limit(scope, lab)

    def _volumes(self, scope: Scope, source: Bounds) -> tuple[float, Bounds]:
        """What the pump is asked for, and how much of that is liquid."""
        if self.volume == "all":
            return source.high + (self.extra.of(scope) if self.extra else 0.0), source
        if self.volume:
            volume = self.volume.of(scope)
        else:
            assert self.duration
            volume = (self._rate(scope) or 0.0) * self.duration.of(scope) / 60
        return volume, Bounds(volume, volume)

    def _rate(self, scope: Scope) -> float | None:
        if self.rate:
            return replace(self.rate, sign="positive").of(scope)
        if isinstance(self.volume, Amount) and self.duration:
            return self.volume.of(scope) / self.duration.of(scope) * 60 or None
        return None

    async def perform(self, context: Context) -> str:
        progress, route = context.progress, self.route(context.scope, context.lab)
        if "volume" not in progress:  # worked out once: levels and readings are different after a restart
            if self.every:
                volume = self.volume.of(context.scope) if isinstance(self.volume, Amount) else None
                self._check_whole(context, volume)
                progress.update(volume=volume, duration=self.duration and self.duration.of(context.scope))
            else:
                volume, liquid = self._volumes(context.scope, context.bench.inventory.levels()[route.source])
                progress.update(volume=volume, liquid=liquid, rate=self._rate(context.scope))
        if "mass" not in progress:
            progress["mass"] = await self.verify.weigh(context) if self.verify else None
        try:
            if "weighed" not in progress:
                progress["met"] = await unless(context, self.until, lambda: self._pump(context, route))
                if self.verify:
                    await self.verify.check(context, route, self._moved(context))
            if self.verify and not context.act.manual:
                await context.act.ready()
        finally:
            self.report(context)
        origin = f" from {route.source}" if route.valves else ""
        return f"{self.pump} moved {self._moved(context)}{origin} into {route.into}{self._remark(context)}"

    def _check_whole(self, context: Context, volume: float | None) -> None:
        """A profile that is known to pass the `dose` limit is refused before any of it is given."""
        if self.rate and self.duration and not self.rate.expression.channels:
            step = self.duration.of(context.scope) / TRIED
            whole = sum(self.rate.of(AtTime(context.scope, (n + 0.5) * step)) for n in range(TRIED)) * step / 60
            volume = min(whole, math.inf if volume is None else volume)
        context.rules.limits(self.pump).enforce(self.pump, "dose", round(volume or 0.0, 6))

    async def _pump(self, context: Context, route: Route) -> None:
        progress, rate = context.progress, self.rate
        if not (self.every and rate):
            timeout = self.timeout.of(context.scope) if self.timeout else None
            await give(
                context, route, progress["volume"], progress["rate"], emptying=self.volume == "all", timeout=timeout
            )
            return
        every = self.every.of(context.scope)

        async def rate_at(elapsed: float) -> float:
            return rate.of(AtTime(context.scope, elapsed))

        volume = math.inf if progress["volume"] is None else progress["volume"]
        await meter(context, route, rate_at, every, progress["duration"] or LARGEST["s"], volume)

    def _remark(self, context: Context) -> str:
        """Marks the trial if the dose is not the one that was asked for."""
        progress, moved = context.progress, self._moved(context)
        if self.until:
            context.met(progress["met"])
        if progress.get("met"):
            return f", until {self.until}"
        volume = progress["due"] if self.every else progress["volume"]
        if self.volume != "all" and max(volume - moved.low, moved.high - volume) > max(WITHIN * volume, COUNTER_STEP):
            context.session.miss(self.pump, f"{self.pump} moved {moved}, and not {figure(volume)} mL")
        short = (volume if self.every else progress["liquid"][1]) - moved.high
        return f"; {figure(short)} mL was too little to deliver" if short > 5e-7 and not self.verify else ""

    def report(self, context: Context) -> None:
        context.result(Quantity(sum(self._moved(context)) / 2, unit("mL")), "volume")

    def _moved(self, context: Context) -> Bounds:
        """Without the air that `all` draws at its end."""
        return context.bench.inventory.liquid(context.session.owner, context.id)

    def rehearse(self, rehearsal: Rehearsal) -> None:
        rehearsal.result(unit("mL"), "volume")
        route = self.route(rehearsal, rehearsal.lab)
        rehearsal.check(self, "until")
        if self.until:
            rehearsal.result(unit(""), "met")
        with rehearsal.at("verify"):
            if self.verify:
                rehearsal.channel(self.verify.channel).to("g")
                rehearsal.check(self.verify, "density", "within")
        if self.every:
            with rehearsal.at("rate"):
                self._rehearse_profile(rehearsal, route)
            return
        rate = None
        with rehearsal.at("rate" if self.rate or not self.duration else "duration"):
            rate = rehearsal.rules.rate(self.pump, self._rate(rehearsal))
            if self.rate and self.rate.expression.channels:
                rehearsal.warn("rate", "is worked out once, as the dose begins; add `every` to follow its channel")
        with rehearsal.at("volume" if self.volume else "duration"):
            self._rehearse_one(rehearsal, route, rate)

    def _rehearse_one(self, rehearsal: Rehearsal, route: Route, rate: float | None) -> None:
        (volume, _), used = self._volumes(rehearsal, rehearsal.levels[route.source]), rehearsal.used[self.pump]
        likely = rehearsal.estimate(self.volume) if math.isnan(volume) and isinstance(self.volume, Amount) else volume
        pace = rehearsal.estimate(self.rate) if self.rate and math.isnan(rate or 0) else rate
        if self.volume != "all" and not self.until:
            rehearsal.result(unit("mL"), "volume", value=volume)
        if self.until:
            rehearsal.may_dose(route, likely)
        elif math.isnan(volume) and not math.isnan(likely):
            rehearsal.move(route, min(likely, rehearsal.levels[route.source].high))
        else:
            rehearsal.dose(route, volume, emptying=self.volume == "all")
        if rehearsal.lab.instruments[self.pump].driver == MANUAL:
            if self.until or self.duration:
                raise InputError(f"{self.pump} is worked by hand, so `until` and `duration` do not apply")
            rehearsal.need_person(f"Move liquid from {route.source} into {route.into}")
            rehearsal.spend(0, self.timeout.of(rehearsal) if self.timeout else BY_HAND_TIMEOUT)
        elif rate:
            seconds = self.duration.of(rehearsal) if self.duration else likely / pace * 60 if pace else math.nan
            rehearsal.spend(0 if self.until else seconds, seconds)
        if isinstance(self.volume, Amount):
            rehearsal.note_dose(self.pump, volume, self.volume.expression.variables)
        if self.volume != "all":
            rehearsal.rules.smallest_dose(self.pump, volume)
        rehearsal.rules.dose(self.pump, volume, rate, total=0 if rehearsal.generous else used)

    def _rehearse_profile(self, rehearsal: Rehearsal, route: Route) -> None:
        """It is integrated in growing steps. Where a reading decides the rate, the limits bound it."""
        assert self.every and self.rate  # noqa: PT018
        every, used = self.every.of(rehearsal), rehearsal.used[self.pump]
        check_meter(rehearsal.lab, self.pump, every)
        length = self.duration.of(rehearsal) if self.duration else LARGEST["s"]
        most = self.volume.of(rehearsal) if isinstance(self.volume, Amount) else math.inf
        fastest, elapsed, volume = rehearsal.rules.rate(self.pump, None) or math.inf, 0.0, 0.0
        while elapsed < length - 1e-6 and volume < most - DUST:
            step = min(max(every, elapsed / TRIED), length - elapsed)
            self.rate.of(AtTime(rehearsal, elapsed + step / 2))  # for its errors
            rehearsal.used[self.pump] = used + volume
            rate, rehearsal.used[self.pump] = rehearsal.estimate(self.rate, elapsed + step / 2), used
            if rate > fastest:
                rehearsal.rules.rate(self.pump, rate)  # refuses it
            step = min(step, (most - volume) / rate * 60) if rate > 0 else step
            elapsed, volume = elapsed + step, round(volume + rate * step / 60, 12)
        if math.isnan(volume) or not elapsed:
            rehearsal.rules.dose(self.pump, most if most < math.inf else 0.0, None)
            rehearsal.may_dose(route, min(most, fastest * length / 60, rehearsal.rules.limits(self.pump).dose or 0.0))
            rehearsal.spend(
                0 if self.until else min(length, most / fastest * 60), length if self.duration else math.nan
            )
            return
        if not self.duration and volume < most - DUST:
            raise InputError("at this rate the dose would not end within 90 days; give it a `duration`")
        (rehearsal.may_dose if self.until else rehearsal.dose)(route, volume)
        rehearsal.spend(0 if self.until else elapsed, elapsed)
        rehearsal.rules.dose(self.pump, volume, volume / elapsed * 60, total=0 if rehearsal.generous else used)
