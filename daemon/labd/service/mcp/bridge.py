"""MCP on standard input and output. Each request is forwarded to the daemon, so there is one gate and one journal."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import httpx2
import mcp
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.server.stdio import stdio_server

from labd.core.errors import LabdError
from labd.core.secrets import scrub
from labd.service.control.client import Client, NoAnswer

T = TypeVar("T")

INSTRUCTIONS = (
    "These tools drive a wet-lab bench. Write every quantity with its unit. A call beyond a limit is refused, and so "
    "is one for an instrument that a run owns. Heat started here has a lease, which every action renews: when it ends, "
    "the heat goes off. If a call gets no answer, repeat it with the same `key`. Only a person can clear a trip. "
    "To write an experiment, read `lab` and `schema`, then `check`, `simulate` and `submit` it."
)
make_server = partial(Server[Any], "labd", version=version("labd"), instructions=INSTRUCTIONS)


def client_name(context: ServerRequestContext[Any]) -> str:
    params = context.session.client_params
    return params.client_info.name if params else "a client"


def failure(error: LabdError) -> types.CallToolResult:
    """An error as a tool result, not a protocol error, so that the model sees it."""
    message = scrub(str(error))
    return types.CallToolResult(
        content=[types.TextContent(text=message)],
        structured_content={"error": {"code": error.code, "message": message}},
        is_error=True,
    )


async def _forward(folder: Path, actor: str, request: Callable[[mcp.Client], Awaitable[T]]) -> T:
    """The daemon is looked up each time, since it may have been restarted on another port."""
    daemon = Client(folder, actor)
    try:
        async with (
            httpx2.AsyncClient(headers=daemon.headers, trust_env=False, timeout=None) as http,
            mcp.Client(streamable_http_client(f"{daemon.url}/mcp", http_client=http)) as client,
        ):
            return await request(client)
    except* (httpx2.HTTPError, mcp.MCPError) as errors:
        cause: BaseException = errors
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
    raise NoAnswer(f"labd gave no answer ({cause}). Repeat the call with the same `key` to get its outcome")


async def bridge(folder: Path) -> None:
    """Serve MCP until standard input ends."""

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        try:
            listed = await _forward(folder, client_name(context), lambda client: client.list_tools())
        except LabdError as error:
            raise mcp.MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(tools=listed.tools)

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return await _forward(folder, client_name(context), lambda to: to.call_tool(call.name, call.arguments))
        except LabdError as error:
            return failure(error)

    server = make_server(on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
