from typing import Annotated, Literal

from pydantic import Field

from labd.actions.arguments import Amount, Condition, Interval, Portion, Time, amount, word_or_amount
from labd.actions.context import Context
from labd.actions.curve import Point, cautious_step, crossing, inflection, next_step, passed_over
from labd.actions.feedback import Feedback
from labd.actions.fitted import Points, label
from labd.actions.rehearsal import Rehearsal
from labd.config.document import Section
from labd.core.errors import Failed, InputError
from labd.core.text import figure
from labd.core.units import Quantity, unit

WRONG_WAY = 0.2  # decades
JUMPS = ("first", "second", "third", "fourth")
MAX_POINTS = 2000
KEPT = 300  # points, for its plot
NEAR_ENDPOINT = 30  # steps that it takes to grow to the largest and to shrink to the smallest, with some to spare


class Accept(Section):
    """After each step the reading is taken `when` it is steady, and at the latest after `timeout`."""

    when: Condition | None = None
    timeout: Interval = amount("15 s", "s")


class Titrate(Feedback):
    """Dose in shrinking steps to an endpoint, and get its volume. Reaching `volume` is a failure."""

    kind = "titrate"
    offered = {**Feedback.offered, "to": "8.2 pH, or inflection", "volume": "10 mL", "step": "min 10 uL, max 0.5 mL"}

    # the endpoint, such as 8.2 pH, or `inflection`
    to: Annotated[Amount | Literal["inflection"], *word_or_amount("inflection", None)]
    volume: Portion  # the most that it may give
    lasting: Time | None = Field(None, alias="for")  # how long the endpoint has to last
    accept: Accept = Accept()  # when a reading is taken after each step
    jumps: int = Field(1, ge=1, le=4)  # endpoints to find with `to: inflection`

    async def perform(self, context: Context) -> str:
        progress, (least, most) = context.progress, self.steps(context.scope, context.rules)
        stop, level = self.volume.of(context.scope), self._level(context)
        if "before" not in progress:
            progress["before"] = await self._given_before(context)
        while True:
            if "spoiled" in progress:
                await context.act.ready()
                raise Failed("no endpoint: doses had no effect on the reading, so the curve cannot be trusted")
            points = await self._next_point(context, least)
            found = progress.setdefault("found", [])  # each endpoint, with the number of points when it was found
            if (endpoint := self._endpoint(context, points[found[-1][1] - 3 if found else 0 :], level)) is not None:
                found.append((endpoint, len(points)))
                if len(found) >= self.jumps:
                    return self._found(context, [volume for volume, _ in found], points)
            added, reading = points[-1]
            value = self._sign(context) * reading * self.decade(context.lab)
            if stop - added < least - 1e-9 or len(points) >= MAX_POINTS:
                only = f"only {len(found)} of {self.jumps} endpoints" if found else "no endpoint"
                raise Failed(f"{only} within {figure(added)} mL; {self.channel} is {self.shown(context, value)}")
            if self.locked_out(context, value, reading - points[0][1]):
                await context.remember(spoiled=True)
            else:
                await self.give(context, min(max(self._step(context, points, level), least), most, stop - added))

    def _level(self, context: Context) -> float | None:
        """The endpoint's reading, in decades."""
        if not isinstance(self.to, Amount):
            return None
        return self.to.of(context.scope, context.lab.channels[self.channel].unit) / self.decade(context.lab)

    def _sign(self, context: Context) -> int:
        """Without `direction`: towards the value or, for an inflection, the way that the curve has gone so far."""
        if self.direction:
            return 1 if self.direction == "up" else -1
        points, level = context.progress["points"], self._level(context)
        return 1 if (points[-1][1] if level is None else level) >= points[0][1] else -1

    async def _next_point(self, context: Context, least: float) -> list[Point]:
        """Add the reading for what has gone in so far, and return the curve, turned so that it rises."""
        value, _ = await self.read(context, self.accept.timeout.of(context.scope), self.accept.when)
        added, points = self.added(context), context.progress.setdefault("points", [])
        if added.high - added.low > least:
            raise Failed("no endpoint: it is not known how much has gone in")
        reading, level = value / self.decade(context.lab), self._level(context)
        if points and added.high - points[-1][0] < 1e-9:  # nothing has gone in since: a restart, or a refill
            points.pop()
        points.append((added.high, reading))
        sign = self._sign(context)
        if level is not None and self.lasting and sign * reading >= sign * level:
            value, _ = await self.read(context, self.lasting.of(context.scope))
            if sign * (later := value / self.decade(context.lab)) < sign * level:  # it has faded
                points[-1] = (added.high, later)
        self._draw(context, [])
        context.act.save()
        return [(volume, sign * each) for volume, each in points]

    def _draw(self, context: Context, endpoints: list[float]) -> None:
        """The curve so far, against all the titrant that has gone in."""
        basis, before, decade = context.act.entry.basis, context.progress["before"], self.decade(context.lab)
        volumes, readings = zip(*context.progress["points"], strict=True)
        points = Points(
            [before + each for each in volumes], [decade * each for each in readings], [None] * len(volumes)
        )
        basis.curve = points.curve("titrant (mL)", label(self.channel, context.lab.channels[self.channel].unit), KEPT)
        basis.curve.endpoints = [before + each for each in endpoints]
        found = " and ".join(f"{each:.4f}" for each in basis.curve.endpoints)
        basis.summary = {
            "titre": f"{found} mL" if found else "no endpoint",
            "given in all": f"{figure(points.x[-1])} mL",
        }

    def _endpoint(self, context: Context, points: list[Point], level: float | None) -> float | None:
        if level is None:
            return inflection(points)
        level *= self._sign(context)
        if points[-1][1] < points[0][1] - WRONG_WAY:
            causes = "it started past it, or this is the wrong bottle"
            raise Failed(f"no endpoint: {self.channel} moves away from {self.to}; {causes}")
        if points[-1][1] < level:
            return None
        if len(points) < 2:
            raise Failed(f"no endpoint: {self.channel} was past {self.to} before the first step")
        return crossing(points, level)

    def _step(self, context: Context, points: list[Point], level: float | None) -> float:
        if len(points) < 2:
            return 0.0
        step = cautious_step(points)
        if level is None:
            return step
        (volume_before, before), (volume, reading) = points[-2:]
        level *= self._sign(context)
        return min(step, next_step(volume - volume_before, level - before, level - reading))

    async def _given_before(self, context: Context) -> float:
        """mL of the same titrant that this trial, setup or task has put into the vessel since that was last drained."""
        bench, route = context.bench, self.route(context.scope, context.lab)
        await bench.recorder.sync()
        whole_run = context.frame.actor == "model" and context.frame.trial is None  # a task's steps share the vessel
        place, total = "/".join(context.id.split("/")[: 1 if whole_run else 2]) + "/", 0.0
        for each in await bench.recorder.read(lambda: bench.store.transfers.beginning_with(place)):
            if each.source == route.into:
                total = 0.0
            elif (each.source, each.target) == (route.source, route.into) and each.action != context.id:
                total += each.liquid
        return total

    def _found(self, context: Context, endpoints: list[float], points: list[Point]) -> str:
        before, last = context.progress["before"], endpoints[-1]
        self._draw(context, endpoints)
        context.result(Quantity(last, unit("mL")), "volume")
        context.result(Quantity(before + last, unit("mL")), "titre")
        for part, volume in zip(JUMPS, endpoints, strict=False) if self.jumps > 1 else ():
            context.result(Quantity(before + volume, unit("mL")), part)
        at = " and ".join(f"{each:.4f}" for each in endpoints)
        whole = f", a titre of {before + last:.4f} mL with what went in before" if before else ""
        passed = passed_over(points, endpoints)
        missed = f"; the curve also had a jump at {passed:.3g} mL, which is not this endpoint" if passed else ""
        gave = f"{self.pump} gave {self.added(context)} in {len(points) - 1} steps"
        return f"endpoint ({self.to}) at {at} mL{whole}; {gave}{missed}"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        least, most = self.rehearse_feedback(rehearsal)
        for part in ("titre", *(JUMPS[: self.jumps] if self.jumps > 1 else ())):
            rehearsal.result(unit("mL"), part)
        if self.jumps > 1 and self.to != "inflection":
            raise InputError("`jumps` goes only with `to: inflection`")
        rehearsal.check(self, "to", unit=rehearsal.channel(self.channel).unit)
        with rehearsal.at("accept"):
            rehearsal.check(self.accept, "when")
        with rehearsal.at("volume"):
            stop, lasting = self.volume.of(rehearsal), self.lasting.of(rehearsal) if self.lasting else 0.0
            rehearsal.may_dose(self.route(rehearsal, rehearsal.lab), stop)
            if rate := least and rehearsal.rules.rate(self.pump, self.rate.of(rehearsal) if self.rate else None):
                steps = min(stop / least, stop / most + NEAR_ENDPOINT) + 1
                rehearsal.spend(lasting, lasting + steps * self.accept.timeout.of(rehearsal) + stop / rate * 60)
