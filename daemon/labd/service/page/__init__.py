"""The live page: a shell with no data in it, and the views that it fetches with the token."""

import asyncio
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from labd.core.errors import NotFound
from labd.records import report
from labd.records.rendering import style_sheet
from labd.service.page.views import Choice, bench_view, run_view
from labd.service.service import Service

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Spelt out, since Windows takes them from its registry, where a script may be plain text.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def routes(service: Service) -> tuple[APIRouter, APIRouter]:
    """The files, which anyone may have, and the views, which belong behind the token."""
    return _files(), _views(service)


def shell(signed_in: bool) -> Response:
    """A browser sends no token when it opens an address, so the answer to that is the same page, and it signs in."""
    response = _response(_static()["index.html"])
    if not signed_in:
        response.status_code, response.headers["WWW-Authenticate"] = 401, "Bearer"
    return response


def _response(body: bytes, kind: str = "html") -> Response:
    return Response(body, media_type=_TYPES[kind], headers={"Content-Security-Policy": POLICY})


@cache
def _static() -> dict[str, bytes]:
    files = {file.name: file.read_bytes() for file in (resources.files(__name__) / "static").iterdir()}
    return files | {"record.css": style_sheet().encode()}


def _files() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in _static():
            raise NotFound("file", name, _static())
        return _response(_static()[name], name.rpartition(".")[2])

    return router


def _views(service: Service) -> APIRouter:
    store = service.store
    router = APIRouter(prefix="/page", include_in_schema=False)
    drawing = asyncio.Lock()

    async def drawn(view: Callable[[], bytes]) -> Response:
        async with drawing:  # one at a time, however many browsers there are: it must not crowd out the bench
            return _response(await asyncio.to_thread(view))

    @router.get("/bench")
    async def bench() -> Response:
        return _response(bench_view(await service.status(), service.lab))

    @router.get("/run")
    async def run(choice: Annotated[Choice, Query()]) -> Response:
        return await drawn(lambda: run_view(store, service.bench.name, choice))

    @router.get("/{document}/{run}")
    async def download(document: Literal["report", "sign"], run: str) -> Response:
        return await drawn(
            lambda: report.report(store, store.run(run)) if document == "report" else report.sign(store.run(run))
        )

    return router
