"""The live web page: a static shell without data, and HTML views that it fetches with the token and merges in."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import cache, partial
from importlib import resources
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from labd.actions.fitted import ModelName
from labd.config.lab import Lab
from labd.core.errors import NotFound
from labd.core.events import PAUSE, UNCERTAIN
from labd.records import report
from labd.records.comparison import TIME, Quantities, compare
from labd.records.rendering import render, style_sheet
from labd.records.run_context import foremost
from labd.records.run_view import RunView
from labd.service.service import Service
from labd.service.status import BenchStatus
from labd.store.store import Store

MAX_ENTRIES = 40  # the newest of each list; the report has them all
MAX_RUNS = 12  # on one page of the list
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Not from `mimetypes`, which on Windows reads the registry, where a script may be listed as plain text.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_Number = Annotated[int, Field(ge=0, lt=2**31)]
_Text = Annotated[str, Field(max_length=200)]
_Time = Annotated[float, Field(gt=0, lt=1e11)]


class Choice(BaseModel):
    """Which run to show, which part to plot (a trial, the last seconds, or `start` to `end`), and what to compare."""

    run: str | None = None
    trial: _Number | None = None
    last: _Time | None = None
    start: _Time | None = None
    end: _Time | None = None
    y: _Text = ""
    x: _Text = TIME
    fit: ModelName | None = None
    beside: _Text = ""  # other runs, with commas between them


class Search(BaseModel):
    find: _Text = ""
    before: _Number | None = None  # a run's number
    shown: str = ""  # the run to mark


async def _static_file(name: str) -> Response:
    if name not in _static():
        raise NotFound("file", name, _static())
    return _response(_static()[name], name.rpartition(".")[2])


def shell_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    router.add_api_route("/static/{name}", _static_file)

    @router.api_route("/", methods=["GET", "HEAD"])
    async def shell(request: Request) -> Response:
        """The page itself. A browser opens it without a token, so the 401 has the same body, which then signs in."""
        response = _response(_static()["index.html"])
        if not request.state.signed_in:
            response.status_code, response.headers["WWW-Authenticate"] = 401, "Bearer"
        return response

    return router


def bench_view(status: BenchStatus, lab: Lab) -> bytes:
    """Reads nothing from the disk, so it stays current when the disk fails."""
    return render("bench.html", __name__, status=status, lab=lab, uncertain_key=UNCERTAIN, pause_key=PAUSE)


def live_routes(service: Service) -> APIRouter:
    async def bench() -> bytes:
        return bench_view(await service.status(), service.lab)

    return view_routes(service.store, service.bench.name, bench)


def view_routes(store: Store, bench_name: str, bench: Callable[[], Awaitable[bytes]]) -> APIRouter:
    router = APIRouter(prefix="/page", include_in_schema=False)
    rendering = asyncio.Lock()

    async def rendered(view: Callable[[], bytes]) -> Response:
        async with rendering:  # one at a time, so that many browsers cannot take the CPU from the bench
            return _response(await asyncio.to_thread(view))

    @router.get("/bench")
    async def status() -> Response:
        return _response(await bench())

    @router.get("/run")
    async def run(choice: Annotated[Choice, Query()]) -> Response:
        return await rendered(lambda: run_view(store, bench_name, choice))

    @router.get("/runs")
    async def runs(search: Annotated[Search, Query()]) -> Response:
        return await rendered(lambda: runs_view(store, search))

    @router.get("/{document}/{run}")
    async def download(document: Literal["report", "sign"], run: str) -> Response:
        write = partial(report.report, store) if document == "report" else report.sign
        return await rendered(lambda: write(store.run(run)))

    return router


def run_view(store: Store, bench: str, choice: Choice) -> bytes:
    if not (run := store.run(choice.run) if choice.run else foremost(store, bench)):
        return render("run.html", __name__, run=None)
    view = RunView(store, run, MAX_ENTRIES)
    window = view.window(choice.trial, choice.last)
    if window and choice.start and choice.end and choice.start < choice.end:
        window = choice.start, choice.end
    others = [each.strip() for each in choice.beside.split(",") if each.strip()]
    return render(
        "run.html",
        __name__,
        run=run,
        account=view,
        window=window,
        offset=time.localtime(window[1] if window else None).tm_gmtoff,
        choice=choice,
        names=Quantities(store, run).names(),
        models=get_args(ModelName),
        compared=compare(store, run, others, choice.x, choice.y, choice.fit) if choice.y else None,
    )


def runs_view(store: Store, search: Search) -> bytes:
    found = store.runs.search(search.find.split()[:10], search.before, MAX_RUNS + 1)
    shown, exact = found[:MAX_RUNS], None if search.before else store.runs.get(search.find.strip().lower())
    shown = [exact, *shown] if exact and exact not in shown else shown  # or r2 would be behind r2999
    return render("runs.html", __name__, runs=shown, more=bool(found[MAX_RUNS:]), search=search)


def _response(body: bytes, kind: str = "html") -> Response:
    return Response(body, media_type=_TYPES[kind], headers={"Content-Security-Policy": POLICY})


@cache
def _static() -> dict[str, bytes]:
    files = {file.name: file.read_bytes() for file in (resources.files(__name__) / "static").iterdir()}
    return files | {"record.css": style_sheet().encode()}
