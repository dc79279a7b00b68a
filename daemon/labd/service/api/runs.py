"""Routes for runs, the queue, and the questions that wait for a person."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request

from labd.core.errors import InputError
from labd.core.question import Question
from labd.core.status import Status
from labd.experiment.loading import parse_experiment
from labd.records.summary import headline, summarise
from labd.service.api.guard import Actor
from labd.service.api.models import Answer, Done, EventReply, Note, Resuming, RunReply, Summary, Which
from labd.service.service import Service
from labd.store.rows import Run

CURRENT = "current"  # in place of a run's id: the only one under way
Limit = Annotated[int, Query(ge=1, le=1000, description="How many of the newest.")]
FilePath = Annotated[str, Query(max_length=1000, description="Its path, for messages and `warm_start`.")]
Seed = Annotated[int, Query(ge=0, lt=2**32)]
_YAML = {"requestBody": {"required": True, "content": {"application/yaml": {"schema": {"type": "string"}}}}}


def record_routes(service: Service) -> APIRouter:
    router, store = APIRouter(tags=["runs"]), service.store

    def up_to_date(run: Run) -> Run:
        """The queue's copy of an unfinished run, since the store lags a moment behind."""
        return service.queue.runs.get(run.id, run)

    async def find(run: str) -> Run:
        return service.queue.find(None) if run == CURRENT else up_to_date(await asyncio.to_thread(store.run, run))

    @router.get("/runs", response_model=list[RunReply])
    async def runs(limit: Limit = 50) -> Any:
        """The runs on record, oldest first."""
        found = await asyncio.to_thread(store.runs.newest, limit)
        return [headline(up_to_date(run)) for run in reversed(found)]

    @router.get("/runs/{run}", response_model=Summary)
    async def summary(run: str) -> Any:
        """A run's summary, with its trials. `run` can be `last`."""
        return await asyncio.to_thread(summarise, store, await find(run))

    @router.get("/runs/{run}/events", response_model=list[EventReply])
    async def run_events(run: str, limit: Limit = 200) -> Any:
        """What happened in a run, and who did it, oldest first."""
        found = await find(run)
        await service.thread.call(service.bench.recorder.try_sync)
        return await asyncio.to_thread(store.events.of_run, found.id, limit)

    return router


def queue_routes(service: Service) -> APIRouter:
    router, queue = APIRouter(tags=["runs"]), service.queue
    checking = asyncio.Lock()  # one file at a time: each further thread takes the CPU from the bench, and from a stop

    def find(run: str) -> Run:
        return queue.find(None if run == CURRENT else run)

    @router.post("/runs", response_model=RunReply, status_code=201, openapi_extra=_YAML)
    async def submit(request: Request, actor: Actor, file: FilePath = "experiment.yaml", seed: Seed = 0) -> Any:
        """Queue a run. The body is the experiment file."""
        if service.mode != "daemon":
            raise InputError("this is `labd run`, which takes no further runs; use `labd serve` for a queue")
        try:
            text = (await request.body()).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{file}: this is not UTF-8 text; save the file as UTF-8") from None
        async with checking:
            experiment = await asyncio.to_thread(parse_experiment, text, service.lab, file)
        run = await queue.submit(experiment, actor, seed)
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
