import math
import statistics
from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, SerializationInfo, ValidationInfo, field_validator, model_validator

from labd.actions.arguments import ChannelName, Condition, Interval, Level, Portion, amount, check_role
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.metering import check_meter, meter, unless
from labd.actions.profile import AtTime, reading
from labd.actions.rehearsal import Rehearsal
from labd.actions.steering import leaving_safe
from labd.config.instrument import Role
from labd.config.lab import Lab
from labd.core.errors import InputError, Replaced
from labd.core.expression import Expression, Scope, parse
from labd.core.reading import Reading
from labd.core.text import span
from labd.core.units import Quantity, Unit, multiply, unit

AVERAGED = 3  # readings, so that a stray one moves nothing


def _commanded(name: str, info: SerializationInfo) -> str:
    """See `Action.commanded`."""
    return str(info.context("setpoint" if "." in name else "pump", name)) if callable(info.context) else name


class Control(Action):
    """Hold `channel` at `to` with a PI loop that moves a setpoint, or a pump's rate, between `min` and `max`."""

    kind = "control"
    offered = dict.fromkeys(("channel", "to", "with", "min", "max", "gain", "integral", "duration", "until"), "")

    channel: ChannelName  # the one to hold
    to: Level  # where to hold it
    output: Annotated[str, PlainSerializer(_commanded)] = Field(alias="with")  # a setpoint, or a pump
    min: Level  # the least output
    max: Level  # the most output
    gain: Level  # output for each unit that the channel is below `to`; negative if more output lowers it
    integral: Interval | None = None  # the integral time
    every: Interval = amount("10 s", "s")  # the time between two corrections
    duration: Interval | None = None  # how long to hold it
    until: Condition | None = None  # a condition that ends it
    volume: Portion | None = None  # ends a pump's loop

    @field_validator("output")
    @classmethod
    def _setpoint_or_pump(cls, name: str, info: ValidationInfo) -> str:
        if info.context and not name.startswith("$"):
            lab: Lab = info.context["lab"]
            name = name.removesuffix(".rate") if name.removesuffix(".rate") in lab.having("pump") else name
            check_role(lab, "setpoint" if "." in name else "pump", name)
        return name

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if not (self.duration or ((self.until or self.volume) and self.timeout)):
            raise InputError("give `duration`; or `until` or `volume`, with a `timeout`")
        if self.volume and not self.pumps:
            raise InputError("`volume` goes only with a pump")
        return self

    @property
    def pumps(self) -> bool:
        return "." not in self.output

    @classmethod
    def roles(cls, *, optional: bool = True) -> set[Role]:
        return {"setpoint", "pump"} if optional else set()

    @property
    def lasts(self) -> bool:
        return True

    def conditions(self, lab: Lab) -> list[Expression]:
        """While its channel cannot be read, a setpoint stays as it is and a pump stands still."""
        return super().conditions(lab) + reading(parse(self.channel), self.to.expression)

    def _unit(self, lab: Lab) -> Unit:
        if not self.pumps and lab.setpoint(self.output).positions:
            raise InputError(f"{self.output} has positions; a loop needs a quantity to move")
        return unit("mL/min" if self.pumps else lab.setpoint(self.output).unit)

    def gain_in(self, scope: Scope, lab: Lab) -> float:
        """In the output's unit, for each of the channel's."""
        gain, out, measured = self.gain.expression.quantity(scope), self._unit(lab), lab.channel(self.channel).unit
        if (
            gain.unit.dimensions != multiply(out.difference.dimensions, measured.difference.dimensions, -1)
            or not gain.value
        ):
            per = f"(1 {measured.difference.text})" if measured.text else "1"
            raise InputError(f"write it as so much output for so much error, such as 0.1 {out.difference.text} / {per}")
        return gain.base * measured.scale / out.scale

    async def perform(self, context: Context) -> str:
        scope, lab, progress = context.scope, context.lab, context.progress
        low, high = self.min.of(scope, self._unit(lab)), self.max.of(scope, self._unit(lab))
        every, duration = self.every.of(scope), self.duration.of(scope) if self.duration else math.inf
        volume = self.volume.of(scope) if self.volume else math.inf
        if "output" not in progress:
            outputs = context.bench.outputs
            present = 0.0 if self.pumps else outputs.wanted(context.session, self.output)
            present = await outputs.present(self.output) if present is None else present
            progress.update(output=min(max(present, low), high), saturated=0.0, steps=0)
        with context.bench.channels.collecting(self.channel) as readings:
            loop = _Loop(self, context, readings, (low, high), every)
            if self.pumps:
                met = await unless(
                    context,
                    self.until,
                    lambda: meter(context, lab.route(self.output), loop.step, every, duration, volume, high),
                )
            else:
                async with leaving_safe(context, self.output):
                    met = await self._steer(context, loop, every, duration)
        self.report(context)
        if self.until:
            context.met(met)
        at_a_limit = 100 * progress["saturated"] / max(progress["steps"], 1)
        ending = f"until {self.until}" if met else f"for {span(progress.get('elapsed', 0.0))}"
        return (
            f"{self.output} steered {self.channel} {ending}, and was at `min` or `max` for {at_a_limit:.0f} % of that"
        )

    def report(self, context: Context) -> None:
        if self.pumps:
            moved = context.bench.inventory.liquid(context.session.owner, context.id)
            context.result(Quantity(sum(moved) / 2, unit("mL")), "volume")

    async def _steer(self, context: Context, loop: "_Loop", every: float, duration: float) -> bool:
        outputs, session, progress = context.bench.outputs, context.session, context.progress
        if "elapsed" not in progress:
            outputs.take(session, context.id, self.output)

        def still_ours() -> None:
            if not session.writes(self.output, context.id):
                raise Replaced(f"the loop was ended by a later command to {self.output.partition('.')[0]}")

        with context.act.clocked():
            await context.remember()
            still_ours()
            await outputs.set(session, context.id, self.output, progress["output"])
            due = progress["elapsed"]
            while (left := duration + context.act.extra - progress["elapsed"]) > 1e-6:
                await context.act.tick(min(left, every))
                still_ours()
                if self.until and context.verdict(self.until):
                    return True
                if (
                    progress["elapsed"] >= due - 1e-6
                    and not context.act.held
                    and await outputs.steady(session, self.output)
                ):
                    due, value = max(due + every, progress["elapsed"]), await loop.step(progress["elapsed"])
                    still_ours()
                    await outputs.aim(session, context.id, self.output, value)
        return False

    def rehearse(self, rehearsal: Rehearsal) -> None:
        lab, ends = rehearsal.lab, [0.0, 0.0]
        out, measured = self._unit(lab), rehearsal.channel(self.channel).unit
        rehearsal.check(self, "until", "integral")
        with rehearsal.at("to"):
            self.to.of(AtTime(rehearsal, 0.0), measured)
        with rehearsal.at("gain"):
            self.gain_in(rehearsal, lab)
        for index, key in enumerate(("min", "max")):
            with rehearsal.at(key):
                ends[index] = end = getattr(self, key).of(rehearsal, out)
                if not self.pumps:
                    rehearsal.rules.set(self.output, end)
                    rehearsal.note_value(self.output, end)
                elif end < 0 or index:
                    rehearsal.rules.rate(self.output, end)
                if index and ends[0] >= end:
                    raise InputError("must be above `min`")
        if self.until:
            rehearsal.result(unit(""), "met")
        with rehearsal.at("duration"):
            length: Any = self.duration or self.timeout
            longest = length.of(rehearsal)
            rehearsal.spend(0 if self.until or self.volume else longest, longest)
            if self.pumps:
                check_meter(lab, self.output, self.every.of(rehearsal))
                rehearsal.result(unit("mL"), "volume")
                most = self.volume.of(rehearsal) if self.volume else rehearsal.rules.limits(self.output).dose or 0.0
                rehearsal.rules.limits(self.output).enforce(self.output, "dose", most)
                rehearsal.may_dose(lab.route(self.output), min(ends[1] * longest / 60, most))


class _Loop:
    """The integral stands still while the output is at a limit (anti-windup). After a start, a hold or an outage it is
    chosen so that the output goes on from where it was (bumpless).
    """

    def __init__(
        self, action: Control, context: Context, readings: list[Reading], ends: tuple[float, float], every: float
    ) -> None:
        self._action, self._context, self._readings, self._ends, self._every = action, context, readings, ends, every
        self._integral: float | None = None
        self._since = -math.inf

    async def step(self, elapsed: float) -> float:
        action, context, (low, high) = self._action, self._context, self._ends
        del self._readings[:-AVERAGED]
        progress, values = context.progress, [each.value for each in self._readings if each.value is not None]
        if len(values) < AVERAGED:
            return float(progress["output"])
        gain, to = (
            action.gain_in(context.scope, context.lab),
            action.to.of(AtTime(context.scope, elapsed), context.lab.channel(action.channel).unit),
        )
        push = gain * (to - statistics.median(values))
        if self._integral is None or self._since != context.scope.since:
            # Without an integral nothing would ever work off a bias, so it is the first output alone.
            fresh = action.pumps and not progress["steps"]  # a pump at rest has no rate to go on from
            self._integral = (
                progress["output"] - push
                if action.integral and not fresh
                else progress.setdefault("bias", progress["output"])
            )
            self._since = context.scope.since
        assert self._integral is not None
        if action.integral:
            more = push * self._every / action.integral.of(context.scope)
            room = (high if more > 0 else low) - push - self._integral
            self._integral += more if abs(more) <= abs(room) and more * room > 0 else room if more * room > 0 else 0.0
        output = min(max(push + self._integral, low), high)
        progress.update(
            output=output, steps=progress["steps"] + 1, saturated=progress["saturated"] + (output in (low, high))
        )
        context.act.save()
        return output
