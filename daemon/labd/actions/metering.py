"""A pump that follows a rate which keeps changing, by a small dose in each interval.

What is due so far is on the disk, and each dose is that less what has moved. So a restart gives nothing twice, and a
rate that is too low for the pump adds up until it can be given.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from labd.actions.context import Context
from labd.actions.profile import lacking_a_value
from labd.bench.liquid.stock import Shortage
from labd.bench.session import STOCK
from labd.config.lab import Lab
from labd.config.route import Route
from labd.core.errors import InputError
from labd.core.expression import Expression

BRISK = 0.9  # of its interval that a dose takes, which leaves time to prepare the next
SHORTEST = 2.0  # s


async def meter(
    context: Context,
    route: Route,
    rate_at: Callable[[float], Awaitable[float]],
    every: float,
    duration: float = math.inf,
    volume: float = math.inf,
    most: float = math.inf,
) -> None:
    """Until `duration` or `volume` is reached. `rate_at` gives mL/min for the middle of an interval.

    The pump never runs faster than `most`, and all of it counts as one dose for the `dose` limit.
    """
    progress, act, rules = context.progress, context.act, context.rules
    pump_range, owner = context.lab.instruments[route.pump].pump_range, context.session.owner
    assert pump_range
    factor = context.bench.instruments[route.pump].factor
    slowest, fastest = pump_range.min_rate * factor, rules.rate(route.pump, None, factor) or math.inf
    smallest = pump_range.min_volume * factor
    progress.update({key: progress.get(key, 0.0) for key in ("due", "up_to")})
    with act.clocked():
        while True:
            left = progress["due"] - context.bench.inventory.moved(owner, context.id).high
            last = progress["due"] >= volume or progress["up_to"] >= duration + act.extra - 1e-6
            # Never leave a tail that is too small to deliver.
            if left >= smallest and (last or volume - progress["due"] >= smallest):
                number = progress["doses"] = progress.get("doses", 0) + 1
                pace = left / max(BRISK * progress["step"], 1.0) * 60
                await give(context, route, left, max(min(pace, most, fastest), slowest), f"{context.id}/{number}")
            if progress["due"] >= volume:
                return
            while (wait := progress["up_to"] - progress["elapsed"]) > 1e-6:
                await act.tick(wait)
            if progress["up_to"] >= duration + act.extra - 1e-6:
                return
            await act.ready()
            step, rate = min(every, duration + act.extra - progress["up_to"]), 0.0
            with lacking_a_value():
                rate = await rate_at(progress["up_to"] + step / 2)
            if rate > fastest:
                rules.rate(route.pump, rate, factor)  # refuses it
            due = min(progress["due"] + rate * step / 60, volume)
            rules.limits(route.pump).enforce(route.pump, "dose", due)
            step = step if due < volume else (due - progress["due"]) / rate * 60
            await context.remember(due=due, up_to=progress["up_to"] + step, step=step)


async def give(context: Context, route: Route, volume: float, rate: float | None, dose: str = "", **how: Any) -> None:
    """One dose. In a file's procedure, a stock or the room that runs out holds the run for a refill."""
    while True:
        try:
            await context.bench.dosing.deliver(context.act, route, volume, rate, dose=dose, **how)
            return
        except Shortage as refusal:
            planned = context.frame.trial is not None or context.frame.actor == "fixed"
            if context.act.manual or not planned or volume > context.lab.containers[refusal.container].capacity:
                raise
            context.session.hold(
                STOCK, f"{route.pump} cannot go on: {refusal}", refusal.remedy, container=refusal.container
            )


def check_meter(lab: Lab, pump: str, every: float) -> None:
    if lab.instruments[pump].pump_range is None:
        raise InputError(f"{pump} is worked by hand, and cannot follow a rate")
    if every < SHORTEST:
        raise InputError(f"a pump's rate can change at most every {SHORTEST:g} s")


async def unless(context: Context, until: Expression | None, work: Callable[[], Coroutine[Any, Any, None]]) -> bool:
    """Do the work, and stop it once `until` holds. Tells whether it did."""
    if until is None:
        await work()
        return False
    if not (context.progress.get("met") or await context.decide(until)):
        task = asyncio.create_task(work())
        try:
            while not (await asyncio.wait([task], timeout=context.bench.beat.period / 2))[0]:
                if not context.act.held and context.verdict(until):
                    break
            else:
                task.result()
                return False
            context.progress["met"] = True
            context.act.save()
        finally:
            task.cancel()
            await asyncio.wait([task])
    await context.bench.dosing.finish()
    await context.bench.safe.confirm([name for name in context.session.claims if name in context.bench.safe.pending])
    return True
