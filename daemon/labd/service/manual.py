"""Actions and observations for callers outside a run, in the one form that the API and MCP share."""

import asyncio
import math
from typing import Any

from pydantic import BaseModel

from labd.actions.tools import Tool, tool
from labd.bench.gate import Rules
from labd.core.errors import Failed, InputError, Refused
from labd.core.observation import Observation
from labd.core.quantity import convert
from labd.observe import observe
from labd.service.service import Service

WINDOW, LONGEST_WINDOW = "5 min", 24 * 3600
MOST_READINGS = 100_000  # in one observation
_KEY = {"type": "string", "description": "new for each action you mean; the same key again returns the first outcome"}


class Value(BaseModel):
    value: float
    unit: str


class Outcome(BaseModel):
    """Of an action that reached its end."""

    action: str
    message: str
    results: dict[str, Value]
    started: float
    ended: float | None


class Recent(Observation):
    channel: str
    unit: str


def tools(service: Service) -> list[Tool]:
    """The tools that a run's model has, each with a `key`."""
    found = [tool(kind, Rules(service.lab, {})) for kind in service.tools]
    for each in found:
        each.parameters["properties"]["key"] = _KEY
        if "pump" in each.parameters["properties"]:
            each.parameters["required"].append("key")
    return found


async def perform(service: Service, actor: str, kind: str, arguments: dict[str, Any], *, by_person: bool) -> Outcome:
    """Raises Refused or Failed unless the action was done."""
    arguments = dict(arguments)
    if not isinstance(key := arguments.pop("key", None), str | None):
        raise InputError("a `key` is text")
    entry = await service.act(actor, kind, arguments, key, by_person=by_person)
    if entry.status != "done":
        said = f"{entry.kind} {entry.status}: {entry.message}"
        raise Refused("gate", said) if entry.status == "refused" else Failed(said)
    results = {name: Value(value=value, unit=unit) for name, (value, unit) in entry.results.items()}
    return Outcome(action=entry.kind, message=entry.message, results=results, started=entry.started, ended=entry.ended)


async def recent(service: Service, channel: str, over: str) -> Recent:
    """What the observer makes of a channel's latest readings."""
    bench, info, seconds = service.bench, service.lab.channel(channel), convert(over, "s")
    longest = min(LONGEST_WINDOW, MOST_READINGS * service.lab.poll)
    if not 0 < seconds <= longest:
        raise InputError(f"an observation looks back over more than 0 s and at most {longest:g} s")
    await service.thread.call(bench.recorder.try_sync)
    now, latest = await service.thread.do(lambda: (bench.now(), bench.channels.reading(channel)))

    def look() -> Observation:
        series = service.store.readings.register(bench.name, channel, info.unit.text)
        readings = list(service.store.readings.between(series, now - seconds, now))
        if info.counted and not readings:  # a count is stored only when it changes
            readings = [latest]
        values = [math.nan if each.value is None else each.value for each in readings]
        return observe([each.at for each in readings], values, unit=info.unit.text)

    return Recent(**dict(await asyncio.to_thread(look)), channel=channel, unit=info.unit.text)
