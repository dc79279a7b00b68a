"""Routes of the bench."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request
from starlette.responses import StreamingResponse

from labd.actions.tools import Tool
from labd.calibration.steps import Overview, Progress, Step, overview
from labd.runs.manual_actions import Outcome
from labd.service.api.events import Broadcast
from labd.service.api.guard import Actor
from labd.service.api.models import Cleared, Clearing, Refill, Refilled, Stopped
from labd.service.recent_readings import WINDOW, Recent, recent
from labd.service.service import Service
from labd.service.status import BenchStatus

Arguments = Annotated[dict[str, Any], Body(examples=[{"pump": "feed", "volume": "0.5 mL", "key": "a1"}])]
ByModel = Annotated[bool, Query(description="An LLM asks, so it may do only what an MCP client may.")]


class _EventStream(StreamingResponse):
    media_type = "text/event-stream"


def urgent_routes(service: Service, broadcast: Broadcast) -> APIRouter:
    """Routes that also answer while labd starts or shuts down. None of them waits for the disk."""
    router = APIRouter(tags=["bench"])

    @router.post("/stop")
    async def stop(request: Request) -> Stopped:
        """The emergency stop. The bench stays tripped until a person clears it."""
        return Stopped(**(await request.state.stopping)._asdict())  # `Guard` began it, ahead of all other requests

    @router.get("/status")
    async def status() -> BenchStatus:
        """The bench at a glance."""
        return await service.status()

    @router.get("/events", response_class=_EventStream)
    async def events(run: str | None = None) -> _EventStream:
        """Events as they happen, each as `data:` with the JSON that /runs/{run}/events lists."""
        return _EventStream(broadcast.stream(run))

    return router


def bench_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["bench"])

    @router.post("/clear")
    async def clear(actor: Actor, body: Clearing | None = None) -> Cleared:
        """Clear a trip, an uncertain dose, a vessel or a hold, once a person has checked it."""
        body = body or Clearing()
        return Cleared(cleared=await service.clear(actor, body.id or body.pump, body.delivered, everything=body.all))

    @router.post("/refill")
    async def refill(body: Refill, actor: Actor) -> Refilled:
        """Set the volume that a container holds now."""
        return Refilled(container=body.container, volume=await service.refill(actor, body.container, body.volume))

    @router.get("/actions")
    async def actions() -> list[Tool]:
        """The actions that this lab can do, with their limits and the schemas of their arguments."""
        return service.manual.tools()

    @router.post("/actions/{action}")
    async def act(action: str, arguments: Arguments, actor: Actor, by_model: ByModel = False) -> Outcome:
        """Do one action, through the gate, and answer when it has ended. The same `key` returns the first outcome."""
        return await service.manual.call(actor, action, arguments, by_person=not by_model)

    @router.get("/channels/{channel}")
    async def observe(channel: str, over: str = WINDOW) -> Recent:
        """The observer's summary of a channel's latest readings."""
        return await recent(service, channel, over)

    @router.get("/calibrations")
    async def calibrations() -> Overview:
        """This bench's calibrations, and what can be calibrated."""
        bench = service.bench
        return await service.thread.do(lambda: overview(service.lab, bench.calibrations.records, bench.now()))

    @router.post("/calibrations")  # calibrating is for people, so it is no LLM or MCP tool
    async def calibrate(step: Step, actor: Actor) -> Progress:
        """Do one step of a calibration, and answer when its dose is over and its reading has settled."""
        return await service.calibrate(actor, step)

    return router
