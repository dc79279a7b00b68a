"""Routes for runs, the queue, and the questions that wait for a person."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from labd.core.errors import InputError
from labd.core.question import Question
from labd.core.status import Status
from labd.experiment.loading import parse_experiment
from labd.experiment.options import Options
from labd.records import tables
from labd.records.summary import headline, summarise
from labd.service import changing, proposing
from labd.service.api.guard import Actor
from labd.service.api.models import (
    Amended,
    Answer,
    Done,
    EventReply,
    Extending,
    Note,
    Proposal,
    Resuming,
    RunReply,
    SearchSpace,
    Skipping,
    Summary,
    TableReply,
    Which,
)
from labd.service.service import Service
from labd.store.rows import Run

CURRENT = "current"  # in place of a run's id: the only one under way
Limit = Annotated[int, Query(ge=1, le=1000, description="How many of the newest.")]
FilePath = Annotated[str, Query(max_length=1000, description="Its path, for messages and `warm_start`.")]
Seed = Annotated[int, Query(ge=0, lt=2**32)]
_YAML = {"requestBody": {"required": True, "content": {"application/yaml": {"schema": {"type": "string"}}}}}


async def _text(request: Request, file: str) -> str:
    try:
        return (await request.body()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file}: this is not UTF-8 text; save the file as UTF-8") from None


async def _encoded(read: Callable[[], object]) -> Response:
    """Off the event loop, and without pydantic, which is slow for thousands of rows."""
    return Response(await asyncio.to_thread(lambda: json.dumps(read())), media_type="application/json")


def _unfinished(service: Service, run: str) -> Run:
    return service.queue.find(None if run == CURRENT else run)


async def _on_record(service: Service, run: str) -> Run:
    if run == CURRENT:
        return _unfinished(service, run)
    return service.queue.up_to_date(await asyncio.to_thread(service.store.run, run))


def change_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["runs"])
    find, on_record = partial(_unfinished, service), partial(_on_record, service)

    @router.post("/runs/{run}/skip")
    async def skip(run: str, actor: Actor, body: Skipping | None = None) -> Done:
        """End its present wait, ramp or loop now."""
        return Done(message=await changing.skip(service, find(run), actor, body.action if body else None))

    @router.post("/runs/{run}/extend")
    async def extend(run: str, actor: Actor, body: Extending) -> Done:
        """Give its present wait, ramp or loop longer."""
        return Done(message=await changing.extend(service, find(run), actor, body.by, body.action))

    @router.post("/runs/{run}/amend", openapi_extra=_YAML)
    async def amend(
        run: str, request: Request, actor: Actor, file: FilePath = "experiment.yaml", check_only: bool = False
    ) -> Amended:
        """Replace what has not begun. The body is the whole experiment file."""
        async with service.checking:
            shown = await changing.amend(
                service, find(run), actor, await _text(request, file), file, apply=not check_only
            )
        return Amended(difference=shown, applied=bool(shown) and not check_only)

    @router.get("/runs/{run}/space", response_model=SearchSpace)
    async def space(run: str) -> Any:
        """For an external decider: what it may propose, and whether a trial is awaited."""
        return proposing.search_space(service, await on_record(run))

    @router.post("/runs/{run}/trials")
    async def propose(run: str, body: Proposal, actor: Actor) -> Proposal:
        """Propose the trial that is awaited. Sending the same again runs it once."""
        found = await proposing.propose(service, find(run), actor, body.step, body.parameters)
        return Proposal(step=body.step, parameters=found)

    @router.post("/runs/{run}/note")
    async def note(run: str, body: Note, actor: Actor) -> Done:
        """Put a remark on its record, also after it has ended."""
        found = await on_record(run)
        await changing.note(service, found, actor, body.text)
        return Done(message=f"Noted for {found.id}")

    return router


def record_routes(service: Service) -> APIRouter:
    router, store = APIRouter(tags=["runs"]), service.store
    find = partial(_on_record, service)

    @router.get("/runs", response_model=list[RunReply])
    async def runs(limit: Limit = 50) -> Any:
        """The runs on record, oldest first."""
        found = await asyncio.to_thread(store.runs.newest, limit)
        return [headline(service.queue.up_to_date(run)) for run in reversed(found)]

    @router.get("/runs/{run}", response_model=Summary)
    async def summary(run: str) -> Any:
        """A run's summary, with its trials. `run` can be `last`."""
        return await asyncio.to_thread(summarise, store, await find(run))

    @router.get("/runs/{run}/tables/{name}", response_model=TableReply)
    async def table(run: str, name: str) -> Response:
        """One table of its export."""
        found = await find(run)
        return await _encoded(lambda: tables.as_json(tables.table_named(store, found, name)))

    @router.get("/runs/{run}/readings")
    async def channels(run: str) -> dict[str, str]:
        """The channels that were read during it, each with its unit."""
        return await asyncio.to_thread(tables.channels_of, store, await find(run))

    @router.get("/runs/{run}/readings/{channel}", response_model=list[tuple[float, float | None, str]])
    async def readings(run: str, channel: str, after: Annotated[float, Query(ge=0, lt=1e11)] = 0) -> Response:
        """Up to 10,000 after that time, each as its time, its value, and the reason if it has none."""
        found = await find(run)
        return await _encoded(lambda: tables.readings_after(store, found, channel, after))

    @router.get("/runs/{run}/events", response_model=list[EventReply])
    async def run_events(run: str, limit: Limit = 200) -> Any:
        """What happened in a run, and who did it, oldest first."""
        found = await find(run)
        await service.thread.call(service.bench.recorder.try_sync)
        return await asyncio.to_thread(store.events.of_run, found.id, limit)

    return router


def queue_routes(service: Service) -> APIRouter:
    router, queue = APIRouter(tags=["runs"]), service.queue
    find = partial(_unfinished, service)

    @router.post("/runs", response_model=RunReply, status_code=201, openapi_extra=_YAML)
    async def submit(
        request: Request,
        actor: Actor,
        file: FilePath = "experiment.yaml",
        seed: Seed = 0,
        station: str | None = None,
        settings: Annotated[list[str] | None, Query(alias="set", description="NAME=VALUE fixes a parameter.")] = None,
        at: Annotated[float | None, Query(gt=0, lt=1e10, description="Start no sooner: UTC, in seconds.")] = None,
        after: Annotated[str | None, Query(description="Start once this run has completed.")] = None,
        carry_on: Annotated[str | None, Query(description="Go on from this finished campaign.")] = None,
        more: Annotated[int | None, Query(ge=1, description="With so many steps.")] = None,
        check_only: bool = False,
    ) -> Any:
        """Queue a run. The body is the experiment file."""
        service.refuse_further_runs()
        text = Options.typed(station, settings or (), carry_on, more).added_to(await _text(request, file))
        async with service.checking:
            experiment = await asyncio.to_thread(parse_experiment, text, service.lab, file)
        if check_only:
            return JSONResponse({"name": experiment.name})
        run = await queue.submit(experiment, actor, seed, at, after)
        trip = service.bench.trip if run.status == Status.QUEUED else None
        return headline(run) | ({"reason": f"the bench is tripped: {trip.reason}. {trip.remedy}"} if trip else {})

    @router.post("/runs/{run}/pause", response_model=RunReply)
    async def pause(run: str, actor: Actor) -> Any:
        """Stop its doses and freeze its clocks. Heat and stirring stay as they are."""
        await queue.pause(found := find(run), actor)
        return headline(found)

    @router.post("/runs/{run}/resume", response_model=RunReply)
    async def resume(run: str, actor: Actor, body: Resuming | None = None) -> Any:
        """Lift a pause, and the holds that wait for a person."""
        await queue.resume(found := find(run), actor, body.hold if body else None)
        return headline(found)

    @router.post("/runs/{run}/abort", response_model=RunReply)
    async def abort(run: str, actor: Actor) -> Any:
        """End it in the safe state, without its cleanup."""
        await queue.abort(found := find(run), actor)
        return headline(found)

    @router.post("/runs/{run}/tell", response_model=RunReply)
    async def tell(run: str, note: Note, actor: Actor) -> Any:
        """Give its agent a note, which it keeps."""
        await service.tell(actor, (found := find(run)).id, note.text)
        return headline(found)

    return router


def people_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["people"])

    @router.get("/questions")
    async def questions() -> list[Question]:
        """What is waiting for a person: confirmations, values, approvals and late results."""
        return (await service.status()).questions

    @router.post("/questions/answer")
    async def answer(actor: Actor, body: Answer | None = None) -> Question:
        """Confirm, with every value that the question wants."""
        return await service.answer(actor, body.question if body else None, body.values if body else {})

    @router.post("/questions/approve")
    async def approve(actor: Actor, body: Which | None = None) -> Question:
        """Allow exactly what was asked for, once."""
        return await service.decide(actor, body.question if body else None, approve=True)

    @router.post("/questions/reject")
    async def reject(actor: Actor, body: Which | None = None) -> Question:
        """Say no to an approval or to any other question."""
        return await service.decide(actor, body.question if body else None, approve=False)

    @router.post("/acknowledge")
    async def acknowledge(actor: Actor) -> Done:
        """Stop the escalation of the alerts so far. Trips and holds stay in place."""
        await service.acknowledge(actor)
        return Done(message="alerts acknowledged")

    return router
