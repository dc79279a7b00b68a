"""What `heat` and `set` share: a setpoint is taken to a value at once, along a ramp, or along a profile."""

import asyncio
import math
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, Self

from pydantic import model_validator

from labd.actions.arguments import LARGEST, Condition, Interval, Time
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.profile import AtTime, lacking_a_value, moments, reading
from labd.actions.rehearsal import Rehearsal
from labd.bench.runtime.beat import STALL
from labd.bench.session import NEEDLESS
from labd.config.lab import Lab
from labd.core.errors import Failed, InputError, Replaced
from labd.core.expression import Expression, Scope
from labd.core.text import span
from labd.core.units import Quantity, per_minute, unit

STRAYS = 3  # beats for which a ramp waits for a reading that it can start from
SLACK = 1e-6  # s


class Aim(NamedTuple):
    to: float
    rate: float | None  # per minute

    def seconds_from(self, start: float) -> float:
        return abs(self.to - start) / self.rate * 60 if self.rate else 0.0

    def after(self, start: float, seconds: float) -> float:
        if not self.rate or seconds >= self.seconds_from(start) - SLACK:
            return self.to
        return start + math.copysign(seconds * self.rate / 60, self.to - start)


class Steering(Action):
    """A hold or an outage stops it where it is, and it never catches up. One that fails leaves its setpoint safe."""

    until: Condition | None = None  # ends it early, where it has got to
    every: Interval | None = None  # `to` and `rate` are worked out again this often
    duration: Time | None = None  # how long it goes on

    @property
    @abstractmethod
    def output(self) -> str:
        """The name of its setpoint."""

    @property
    def steered(self) -> str | None:
        """The channel that a heater steers, in place of its own."""
        return None

    @abstractmethod
    def expressions(self) -> tuple[Expression | None, Expression | None]:
        """Those of `to` and of `rate`."""

    @abstractmethod
    def target(self, scope: Scope, lab: Lab) -> float: ...

    @abstractmethod
    def pace(self, scope: Scope, lab: Lab) -> float | None: ...

    @abstractmethod
    def said(self, lab: Lab, value: float) -> str: ...

    @property
    def _arrives(self) -> bool:
        """Whether it is a ramp that ends at its target. A target that keeps moving is never arrived at."""
        to, rate = self.expressions()
        moves = self.every and to and (to.channels or "elapsed" in to.variables)
        return rate is not None and not moves

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if (self.until or self.every) and not (self._arrives or self.duration or (self.until and self.timeout)):
            raise InputError("nothing would end this; give `duration`, or `until` with a `timeout`")
        return self

    @property
    def lasts(self) -> bool:
        return bool(self.expressions()[1] or self.until or self.duration)

    def report(self, context: Context) -> None:
        if "elapsed" in context.progress:
            context.result(Quantity(context.progress["elapsed"], unit("s")), "duration")

    def conditions(self, lab: Lab) -> list[Expression]:
        return super().conditions(lab) + (reading(*self.expressions()) if self.every else [])

    def _aim(self, scope: Scope, lab: Lab, elapsed: float) -> Aim:
        scope = AtTime(scope, elapsed) if self.every else scope
        return Aim(self.target(scope, lab), self.pace(scope, lab))

    def _check_length(self, aim: Aim, start: float, lab: Lab) -> float:
        if (seconds := aim.seconds_from(start)) > LARGEST["s"]:
            rate = f"{aim.rate:g} {per_minute(unit(lab.setpoint(self.output).unit)).text}"
            raise InputError(f"at {rate} the ramp would take more than 90 days; give a faster `rate`")
        return seconds

    async def perform(self, context: Context) -> str:
        session, outputs, progress = context.session, context.bench.outputs, context.progress
        instrument = self.output.partition(".")[0]
        aim = Aim(*progress["aim"]) if "aim" in progress else self._aim(context.scope, context.lab, 0.0)
        context.bench.gate.admit(session, instrument).set(self.output, aim.to)
        if self.steered:
            context.scope.channel(self.steered).to("degC")  # raises unless it is a temperature that can be read
        if not (aim.rate or self.until or self.every or self.duration):
            await outputs.set(session, context.id, self.output, aim.to, control=self.steered)
            return self.said(context.lab, aim.to)
        if "from" not in progress:
            start = await self._starting_point(context) if aim.rate else aim.to
            self._check_length(aim, start, context.lab)
            context.bench.gate.admit(session, instrument).set(self.output, start)
            outputs.take(session, context.id, self.output)
            progress.update({"from": start, "elapsed": 0.0, "aim": aim})
        async with leaving_safe(context, self.output):
            value, why = await self._follow(context, aim)
        self.report(context)
        return f"{self.said(context.lab, value)} over {span(progress['elapsed'])}{why}"

    async def _follow(self, context: Context, aim: Aim) -> tuple[float, str]:
        """Returns the last value, and why it ended there if that is news. `since` is when `aim` was worked out."""
        progress, outputs, session, act = context.progress, context.bench.outputs, context.session, context.act
        setpoint = context.lab.setpoint(self.output)
        duration = self.duration.of(context.scope) if self.duration else math.inf
        every = self.every.of(context.scope) if self.every else math.inf

        def position() -> float:
            """Raises Replaced once another action has taken the setpoint."""
            value = aim.after(progress["from"], progress["elapsed"] - progress.get("since", 0.0))
            value = value if value == aim.to else self._rounded(context, value)
            if not session.writes(self.output, context.id):
                name = self.output.partition(".")[0]
                raise Replaced(f"the ramp was ended at {setpoint.show(value)} by a later command to {name}")
            return value

        def left() -> float:
            arrival = progress.get("since", 0.0) + aim.seconds_from(progress["from"]) if self._arrives else math.inf
            return float(min(arrival, duration + act.extra) - progress["elapsed"])

        await context.remember()
        await outputs.set(session, context.id, self.output, position(), rate=aim.rate, control=self.steered)
        met, commanding = False, 0.0  # the time that a step takes on the wire counts too
        while left() > SLACK and not (met := bool(self.until and context.verdict(self.until))):
            due = progress.get("since", 0.0) + every - progress["elapsed"]
            passed = await act.tick(max(min(left(), due if due > SLACK else math.inf) - commanding, SLACK))
            passed, commanding, began = passed + min(commanding, STALL), 0.0, context.bench.now()
            if act.held:
                continue
            position()
            if not await outputs.steady(session, self.output):
                continue
            progress["elapsed"] += passed
            if progress["elapsed"] >= progress.get("since", 0.0) + every - SLACK:
                with lacking_a_value():  # it stays as it is
                    here = aim.after(progress["from"], progress["elapsed"] - progress.get("since", 0.0))
                    aim = self._aim(context.scope, context.lab, since := (progress["elapsed"] + SLACK) // every * every)
                    progress.update({"from": here, "since": since, "aim": aim})
            act.save()
            if not act.held:
                await outputs.aim(session, context.id, self.output, position())
                commanding = context.bench.now() - began
        await act.ready()
        await outputs.set(session, context.id, self.output, value := position(), rate=aim.rate, control=self.steered)
        if self.until:
            context.met(met)
        return value, f", until {self.until}" if met else f"; {self.until} was not met" if self.until else ""

    def _rounded(self, context: Context, value: float) -> float:
        """Heaters and stirrers are given no more digits than they take."""
        digits = 1 if context.lab.setpoint(self.output).unit == "degC" else 0
        built_in = context.lab.setpoint(self.output).confirms_itself
        return context.rules.span(self.output).nearest(round(value, digits)) if built_in else value

    async def _starting_point(self, context: Context) -> float:
        outputs, (instrument, _, key) = context.bench.outputs, self.output.partition(".")
        if (wanted := outputs.wanted(context.session, self.output, self.steered)) is not None:
            return wanted
        if not context.lab.instruments[instrument].heats_with(key):
            return context.rules.span(self.output).nearest(await outputs.present(self.output))
        channel = self.steered or self.output
        for _ in range(STRAYS):
            if (celsius := context.bench.channels.steady_celsius(channel)) is not None:
                return celsius
            await context.act.tick()
        return context.scope.channel(channel).to("degC")

    def rehearse(self, rehearsal: Rehearsal) -> None:
        lab, (instrument, _, key) = rehearsal.lab, self.output.partition(".")
        config, to, longest = lab.instruments[instrument], math.nan, math.inf
        rehearsal.check(self, "until", "every")
        with rehearsal.at("duration"):
            if length := self.duration or (None if self._arrives else self.until and self.timeout):
                longest = length.of(rehearsal)
        with rehearsal.at("to"):
            for elapsed in moments(self.every, longest, rehearsal):
                to = self.target(AtTime(rehearsal, elapsed) if self.every else rehearsal, lab)
                rehearsal.rules.set(self.output, to)
                rehearsal.note_value(self.output, to)
        with rehearsal.at("rate"):
            rate = self.pace(AtTime(rehearsal, 0.0) if self.every else rehearsal, lab)
            at_rest = config.checks.room if config.heats_with(key) else config.safe_values.get(key, 0.0)
            if self._arrives:
                longest = min(
                    self._check_length(Aim(to, rate), rehearsal.targets.get(self.output, at_rest), lab), longest
                )
        if self.lasts:
            rehearsal.result(unit("s"), "duration")
        if self.until:
            rehearsal.result(unit(""), "met")
        if not math.isinf(longest):
            rehearsal.spend(0 if self.until else longest, longest)
        rehearsal.targets[self.output] = to


@asynccontextmanager
async def leaving_safe(context: Context, output: str) -> AsyncIterator[None]:
    """A block that drives this setpoint and fails leaves it at its safe value, unless another has taken it."""
    session = context.session
    try:
        yield
    except (Exception, asyncio.CancelledError) as error:
        kept = str(error) == NEEDLESS or (context.act.manual and not session.set_up)  # the run's, to be restored
        if not kept and session.attended and session.writes(output, context.id):
            await _leave_safe(context, output)
        raise


async def _leave_safe(context: Context, output: str) -> None:
    instrument, _, key = output.partition(".")
    config = context.lab.instruments[instrument]
    if config.heats_with(key):
        name, told, now = instrument, "told to switch off", "off"
    elif key in config.safe_values:
        name, told, now = output, "sent its safe value", "at its safe value"
    else:
        return
    try:
        await context.bench.outputs.off(context.session, context.id, output)
    except Failed:  # it is reported, and tried again
        told, now = f"{told}, and has not confirmed that", "being made safe"
    context.aftermath = f"; {name} was {told}"
    if context.act.manual and context.session.run:
        reason = f"a ramp by hand did not finish, so {name} is {now}"
        context.session.hold(f"off/{name}", reason, "Set it again, or `labd resume` goes on without it.")
