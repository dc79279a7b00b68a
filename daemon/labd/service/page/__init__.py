"""The live web page: a static shell without data, and HTML views that it fetches with the token and merges in."""

import asyncio
import time
from collections.abc import Callable
from functools import cache, partial
from importlib import resources
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from labd.core.errors import NotFound
from labd.core.events import UNCERTAIN
from labd.records import report
from labd.records.rendering import render, style_sheet
from labd.records.run_context import foremost
from labd.records.run_view import RunView
from labd.service.service import Service
from labd.store.store import Store

MAX_ENTRIES = 40  # the newest of each list; the report has them all
MAX_RUNS = 12
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Not from `mimetypes`, which on Windows reads the registry, where a script may be listed as plain text.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_Time = Annotated[float, Field(gt=0, lt=1e11)]


class Choice(BaseModel):
    """Which run to show, and which part of it to plot: a trial, the last seconds, or from `start` to `end`."""

    run: str | None = None
    trial: int | None = None
    last: _Time | None = None
    start: _Time | None = None
    end: _Time | None = None


def shell(signed_in: bool) -> Response:
    """The page itself. A browser opens it without a token, so the 401 has the same body, which then signs in."""
    response = _response(_static()["index.html"])
    if not signed_in:
        response.status_code, response.headers["WWW-Authenticate"] = 401, "Bearer"
    return response


async def static_file(name: str) -> Response:
    if name not in _static():
        raise NotFound("file", name, _static())
    return _response(_static()[name], name.rpartition(".")[2])


def view_routes(service: Service) -> APIRouter:
    store = service.store
    router = APIRouter(prefix="/page", include_in_schema=False)
    rendering = asyncio.Lock()

    async def rendered(view: Callable[[], bytes]) -> Response:
        async with rendering:  # one at a time, so that many browsers cannot take the CPU from the bench
            return _response(await asyncio.to_thread(view))

    @router.get("/bench")
    async def bench() -> Response:
        """Reads nothing from the disk, so it stays current when the disk fails."""
        status = await service.status()
        return _response(render("bench.html", __name__, status=status, lab=service.lab, uncertain_key=UNCERTAIN))

    @router.get("/run")
    async def run(choice: Annotated[Choice, Query()]) -> Response:
        return await rendered(lambda: _run_view(store, service.bench.name, choice))

    @router.get("/{document}/{run}")
    async def download(document: Literal["report", "sign"], run: str) -> Response:
        write = partial(report.report, store) if document == "report" else report.sign
        return await rendered(lambda: write(store.run(run)))

    return router


def _run_view(store: Store, bench: str, choice: Choice) -> bytes:
    runs = store.runs.newest(MAX_RUNS)
    run = store.run(choice.run) if choice.run else foremost(store, bench)
    view = run and RunView(store, run, MAX_ENTRIES)
    window = view and view.window(choice.trial, choice.last)
    if window and choice.start and choice.end and choice.start < choice.end:
        window = choice.start, choice.end
    offset = time.localtime(window[1] if window else None).tm_gmtoff
    return render("run.html", __name__, run=run, account=view, window=window, offset=offset, choice=choice, runs=runs)


def _response(body: bytes, kind: str = "html") -> Response:
    return Response(body, media_type=_TYPES[kind], headers={"Content-Security-Policy": POLICY})


@cache
def _static() -> dict[str, bytes]:
    files = {file.name: file.read_bytes() for file in (resources.files(__name__) / "static").iterdir()}
    return files | {"record.css": style_sheet().encode()}
