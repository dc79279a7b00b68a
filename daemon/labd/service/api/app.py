"""All routes in one application."""

import asyncio
from functools import partial
from importlib import import_module
from importlib.metadata import version

from fastapi import Depends, FastAPI, Response, Security
from fastapi.security import HTTPBearer
from starlette.types import Receive, Scope, Send

from labd.core.errors import Closing
from labd.service import page
from labd.service.api.bench import bench_routes, urgent_routes
from labd.service.api.errors import HANDLERS, ErrorReply
from labd.service.api.events import Broadcast
from labd.service.api.models import Health
from labd.service.api.runs import change_routes, people_routes, queue_routes, record_routes
from labd.service.api.signin import SignIn
from labd.service.metrics import Metrics
from labd.service.service import Service

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


async def _wait_until_ready(service: Service) -> None:
    await service.ready.wait()
    if service.bench.closing:
        raise Closing("labd is shutting down")


def _health(service: Service) -> str:
    if service.bench.closing:
        return "closing"
    return "ok" if service.healthy() else "stalled" if service.ready.is_set() else "starting"


class _Mcp:
    """The ASGI app for /mcp. The MCP library costs a second and tens of megabytes, so the first request imports it."""

    def __init__(self, service: Service) -> None:
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        mcp = await asyncio.to_thread(import_module, "labd.service.mcp.server")
        await _wait_until_ready(self._service)
        await mcp.answer(self._service, scope, receive, send)


def bare_app() -> FastAPI:
    return FastAPI(
        title="labd",
        version=version("labd"),
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # both viewers load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=HANDLERS,
        responses={"default": {"model": ErrorReply, "description": "An error"}},
    )


def make_app(service: Service, metrics: Metrics, events: Broadcast, token: str) -> FastAPI:
    """The application, without authentication: `Guard` wraps it and checks the token."""
    app = bare_app()
    bearer = Security(HTTPBearer(auto_error=False))  # only for the OpenAPI schema
    ready = Depends(partial(_wait_until_ready, service))
    app.include_router(urgent_routes(service, events), prefix="/api/v1", dependencies=[bearer])
    for routes in (bench_routes, record_routes, change_routes, queue_routes, people_routes, page.live_routes):
        app.include_router(routes(service), prefix="/api/v1", dependencies=[bearer, ready])
    app.include_router(SignIn(token).routes(), dependencies=[bearer])
    app.include_router(page.shell_routes())
    app.router.add_route("/mcp", _Mcp(service))  # type: ignore[arg-type]

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", tags=["open"], responses={503: {"model": Health}})
    async def healthz(response: Response) -> Health:
        """Whether the supervisor is watching the bench. A tripped bench is still watched, and so is healthy."""
        found = Health(status=_health(service))
        response.status_code = 200 if found.status == "ok" else 503
        return found

    @app.get("/metrics", tags=["open"], response_class=Response, name="metrics")
    async def scrape() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(await metrics.render(), media_type=PROMETHEUS_TEXT)

    return app
