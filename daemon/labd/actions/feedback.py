"""What `ph_stat` and `titrate` share: small doses, each chosen from what an electrode made of those before."""

import statistics
from collections.abc import Mapping
from typing import Literal

from labd.actions.arguments import ChannelName, Flow, Portion
from labd.actions.context import Context
from labd.actions.pumping import Pumping
from labd.actions.rehearsal import Rehearsal
from labd.bench.gate import Rules
from labd.bench.liquid.stock import Bounds, Shortage
from labd.bench.session import STOCK
from labd.config.document import Section
from labd.config.interlock import Interlock
from labd.config.lab import Lab
from labd.core.errors import Failed, InputError
from labd.core.expression import Expression, Scope
from labd.core.text import figure
from labd.core.units import Quantity, unit

# What a tenfold change in concentration does to an electrode's reading (Nernst), and a reading that none gives.
ELECTRODES = {"pH": (1.0, 20), "mV": (59.2, 5000)}
EFFECT = 0.02  # decades: the least change that is not noise
LOCKOUT_STEPS = 5  # of the largest size
AVERAGED = 3  # readings
AGREEING = 0.1  # decades


class Step(Section):
    min: Portion
    max: Portion


class Feedback(Pumping):
    """No dose is ever taken up again: after a restart the next one, with a new id, follows from a new reading."""

    offered = {"pump": "", "channel": ""}

    channel: ChannelName  # the electrode's, in pH or mV
    step: Step  # the smallest and the largest dose
    direction: Literal["up", "down"] | None = None  # in which the reagent moves the reading
    rate: Flow | None = None  # of the pump
    lockout: Portion | None = None  # this much without an effect holds the run

    def _electrode(self, lab: Lab) -> str:
        measures = lab.channel(self.channel).unit
        for name in ELECTRODES:
            if unit(name).dimensions == measures.dimensions:
                return name
        raise InputError(f"{self.channel} is {measures.kind}; {self.kind} needs an electrode's reading, in pH or mV")

    def decade(self, lab: Lab) -> float:
        """In the channel's unit."""
        name = self._electrode(lab)
        return Quantity(ELECTRODES[name][0], unit(name)).to(lab.channel(self.channel).unit)

    def guards(self, lab: Lab) -> Mapping[str, Interlock]:
        """Like any interlock, this one also holds while its channel cannot be read."""
        name = self._electrode(lab)
        size, bound = f"abs({self.channel})", f"{ELECTRODES[name][1]} {name}"
        own = Interlock.model_validate({"when": f"{size} > {bound}", "then": "hold", "until": f"{size} < {bound}"})
        return {"electrode": own, **self.interlocks}

    def steps(self, scope: Scope, rules: Rules) -> tuple[float, float]:
        """The smallest and the largest dose, if the pump can give both."""
        least, most = self.step.min.of(scope), self.step.max.of(scope)
        if (pump_range := rules.lab.instruments[self.pump].pump_range) is None:
            raise InputError(f"{self.kind} needs a pump that labd drives, and {self.pump} is worked by hand")
        if least > most:
            raise InputError("the step's `min` is above its `max`")
        if least < (smallest := pump_range.min_volume):
            raise InputError(f"{self.pump} cannot deliver less than {figure(smallest)} mL; raise the step's `min`")
        rules.limits(self.pump).enforce(self.pump, "dose", most)
        return least, most

    def added(self, context: Context) -> Bounds:
        return context.bench.inventory.moved(context.session.owner, context.id)

    async def read(self, context: Context, seconds: float, accept: Expression | None = None) -> tuple[float, float]:
        """The reading after `seconds`, or as soon as `accept` holds; and the time that counted meanwhile."""
        scope, passed = context.frame.unbroken_scope(), 0.0  # a scope of its own, whose slopes begin after the dose
        agreeing = AGREEING * self.decade(context.lab)
        with context.bench.channels.collecting(self.channel) as readings:
            while True:
                passed += await context.act.tick(seconds - passed if passed < seconds - 1e-6 else context.lab.poll)
                last = [each.value for each in readings[-2 * AVERAGED :] if each.value is not None][-AVERAGED:]
                fresh = last and readings[-1].value is not None and not context.act.held
                if fresh and (passed >= seconds - 1e-6 or (accept and context.verdict(accept, scope))):
                    # One reading may be a stray, and so may either of two that differ.
                    if len(last) == AVERAGED or (len(last) > 1 and abs(last[0] - last[1]) <= agreeing):
                        return statistics.median(last), passed
                    context.bench.channels.doubt([self.channel])

    async def give(self, context: Context, volume: float) -> None:
        """One more dose. If the stock or the room has run out, it holds for a refill instead."""
        number = context.progress["doses"] = context.progress.get("doses", 0) + 1
        rate = self.rate.of(context.scope) if self.rate else None
        try:
            dose, route = f"{context.id}/{number}", self.route(context.scope, context.lab)
            if not (await context.bench.dosing.deliver(context.act, route, volume, rate, dose=dose)).high:
                raise Failed(f"{figure(volume)} mL is too little for {self.pump} to deliver; raise the step's `min`")
        except Shortage as refusal:
            if context.act.manual:
                raise
            context.session.hold(STOCK, f"{self.kind}: {refusal}", refusal.remedy, container=refusal.container)

    def locked_out(self, context: Context, value: float, ahead: float, *, in_band: bool = False) -> bool:
        """Hold for a person once `lockout` has gone in to no effect. Tells whether it did.

        `ahead` is the reading in decades, growing the right way. Within the band a flat reading is what is wanted,
        unless it repeats itself to the last digit.
        """
        added = self.added(context).high
        since, worst, last = context.progress.get("effect", (added, ahead, None))
        if ahead >= worst + EFFECT or (in_band and ahead != last):
            since, worst = added, ahead
        limit = self.lockout.of(context.scope) if self.lockout else LOCKOUT_STEPS * self.step.max.of(context.scope)
        locked = bool(added - since >= limit - 1e-6)
        context.progress["effect"] = (added, ahead, ahead) if locked else (since, min(worst, ahead), ahead)
        if locked:
            dosed, reading = f"{figure(added - since)} mL from {self.pump}", self.shown(context, value)
            reason = f"{dosed} has not moved {self.channel} the right way; it reads {reading}"
            remedy = "Check the probe, the line, the bottle and the stirring, then run `labd resume` (or `labd clear`)."
            context.act.save()
            context.session.hold(f"no_effect/{self.pump}", reason, remedy)
            if context.act.manual:
                raise Failed(f"{reason}. {remedy}")
        return locked

    def shown(self, context: Context, value: float) -> Quantity:
        return Quantity(value, context.lab.channels[self.channel].unit)

    def rehearse_feedback(self, rehearsal: Rehearsal) -> tuple[float, float]:
        """Check the shared arguments, and return the smallest and the largest dose."""
        rehearsal.result(unit("mL"), "volume")
        rehearsal.channel(self.channel)
        self.route(rehearsal, rehearsal.lab)
        with rehearsal.at("channel"):
            self._electrode(rehearsal.lab)
        with rehearsal.at("rate"):
            rehearsal.rules.rate(self.pump, self.rate.of(rehearsal) if self.rate else None)
        rehearsal.check(self, "lockout")
        with rehearsal.at("step"):
            return self.steps(rehearsal, rehearsal.rules)
        return 0.0, 0.0
