"""`labd page` and `labd mcp`: reaching the daemon from a browser or an assistant."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from labd.cli.common import JsonOption, StateOption, show_result
from labd.service.control.client import Client, NoDaemon, actor
from labd.store.folder import STATE


def page(
    token: Annotated[bool, typer.Option("--token", help="Print the token instead, for any client.")] = False,
    browser: Annotated[bool, typer.Option(help="On a terminal, open the link as well.")] = True,
    state: StateOption = STATE,
    as_json: JsonOption = False,
) -> None:
    """Open the live page, by a link that signs the browser in. With no daemon, it shows the record."""

    def offer(url: str, code: str, afterwards: str) -> None:
        link = f"{url}/#code={code}"
        how = f"That link signs one browser in, within five minutes. {afterwards}"
        show_result(as_json, {"url": url, "link": link}, f"{link}\n{how}")
        if browser and sys.stdout.isatty() and not as_json:
            typer.launch(link)

    try:
        client = Client(state, actor())
    except NoDaemon:
        if token:
            raise
        return _show_the_record(state, offer)
    if token:
        return show_result(as_json, {"url": client.url, "token": client.token}, client.token)
    return offer(client.url, client.post("sign-in-codes")["code"], f"From then on the page is at {client.url}/")


def _show_the_record(state: Path, offer: Callable[[str, str, str], None]) -> None:
    import asyncio

    from labd.service import logs
    from labd.service.record_only import record_served

    async def serve() -> None:
        async with record_served(state, actor()) as (url, code):
            offer(url, code, "No labd is running, so it shows only the record, until you press Ctrl-C here.")
            await asyncio.Event().wait()

    logs.configure(quiet=True)
    with suppress(KeyboardInterrupt):
        asyncio.run(serve())


def mcp(state: StateOption = STATE) -> None:
    """Serve MCP on standard input and output, as a bridge to the daemon."""
    Client(state, actor())  # fail at once without a daemon: MCP hosts show a failed start, but hide later errors

    import asyncio

    from labd.service import logs
    from labd.service.mcp.bridge import bridge

    logs.configure(quiet=True)
    asyncio.run(bridge(state))
