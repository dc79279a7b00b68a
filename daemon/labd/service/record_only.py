"""The page for a state folder that no daemon serves. It shows the record, takes no lock and reaches no instrument."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from labd.records.rendering import render
from labd.service import page
from labd.service.api.app import bare_app
from labd.service.api.server import listening
from labd.service.api.signin import SignIn
from labd.service.control.contact import read_contact
from labd.store.store import existing_store


@asynccontextmanager
async def record_served(folder: Path, actor: str) -> AsyncIterator[tuple[str, str]]:
    """Gives its address, and a sign-in code."""
    token, last_daemon = secrets.token_urlsafe(32), read_contact(folder)

    async def no_bench() -> bytes:
        return render("no_bench.html", page.__name__, started=read_contact(folder) not in (None, last_daemon))

    with existing_store(folder) as store:
        app, sign_in = bare_app(), SignIn(token)
        app.include_router(page.view_routes(store, "", no_bench), prefix="/api/v1")
        app.include_router(page.shell_routes())
        app.include_router(sign_in.routes())
        async with listening("127.0.0.1:0", app, token, None) as url:
            yield url, sign_in.code(actor)
