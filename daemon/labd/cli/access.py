"""`labd page` and `labd mcp`: reaching the daemon from a browser or an assistant."""

import sys
from typing import Annotated

import typer

from labd.cli.common import STATE, JsonOption, StateOption, actor, show_result
from labd.service.control.client import Client


def page(
    token: Annotated[bool, typer.Option("--token", help="Print the token instead, for any client.")] = False,
    browser: Annotated[bool, typer.Option(help="On a terminal, open the link as well.")] = True,
    state: StateOption = STATE,
    as_json: JsonOption = False,
) -> None:
    """Open the live page, by a link that signs the browser in."""
    client = Client(state, actor())
    if token:
        return show_result(as_json, {"url": client.url, "token": client.token}, client.token)
    link = f"{client.url}/#code={client.post('sign-in-codes')['code']}"
    how = f"That link signs one browser in, within five minutes. From then on the page is at {client.url}/"
    show_result(as_json, {"url": client.url, "link": link}, f"{link}\n{how}")
    if browser and sys.stdout.isatty() and not as_json:
        typer.launch(link)
    return None


def mcp(state: StateOption = STATE) -> None:
    """Serve MCP on standard input and output, as a bridge to the daemon."""
    Client(state, actor())  # fail at once without a daemon: MCP hosts show a failed start, but hide later errors

    import asyncio

    from labd.service import logs
    from labd.service.mcp.bridge import bridge

    logs.configure(quiet=True)
    asyncio.run(bridge(state))
