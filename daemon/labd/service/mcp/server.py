"""The bench as MCP tools. Clearing, refilling, approving and answering are for people, and are not among them."""

from typing import Any
from urllib.parse import unquote

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from labd.actions.tools import correction, terse_schema, without_blanks
from labd.core.errors import LabdError, NotFound
from labd.core.text import plain
from labd.service.api.guard import MAX_ACTOR
from labd.service.control.client import ACTOR_HEADER
from labd.service.mcp.authoring import TOOLS
from labd.service.mcp.bridge import client_name, failure, make_server
from labd.service.recent_readings import WINDOW, recent
from labd.service.service import Service

_NO_ARGUMENTS = {"type": "object", "properties": {}}
_READ_ONLY = types.ToolAnnotations(read_only_hint=True)
_STATUS = "Readings, levels, runs, who owns which instrument, trips and when the lease ends."
_OBSERVE = "What a channel has done lately, in one line and a few facts. Returns at once."
_STOP = "Emergency stop of the whole bench. It ends every run that has begun, and only a person can clear it."


def _tools(service: Service) -> list[types.Tool]:
    actions = [each for each in service.manual.tools() if each.name not in TOOLS]
    channel = {"type": "string", "enum": list(service.lab.channels)}
    over = {"type": "string", "description": f"e.g. {WINDOW}"}
    window = {"type": "object", "properties": {"channel": channel, "over": over}, "required": ["channel"]}
    return [
        *(types.Tool(name=each.name, description=each.description, input_schema=each.parameters) for each in actions),
        types.Tool(name="status", description=_STATUS, input_schema=_NO_ARGUMENTS, annotations=_READ_ONLY),
        types.Tool(name="observe", description=_OBSERVE, input_schema=window, annotations=_READ_ONLY),
        types.Tool(name="stop", description=_STOP, input_schema=_NO_ARGUMENTS),
        *(
            types.Tool(
                name=name,
                description=each.__doc__,
                input_schema=_NO_ARGUMENTS | terse_schema(each),
                annotations=_READ_ONLY if each.read_only else None,
            )
            for name, each in TOOLS.items()
        ),
    ]


async def _call(service: Service, actor: str, name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Returns text for the model, and the facts behind it."""
    if name == "stop":
        stopped = await service.stop(actor)
        wrong = [f"NOT confirmed safe: {', '.join(stopped.unconfirmed)}"] if stopped.unconfirmed else []
        said = "; ".join(wrong + stopped.dangers) or "every instrument is confirmed safe"
        return f"stopped; {said}{'' if stopped.lasting else '; the stop is NOT on the disk'}", stopped._asdict()
    if name == "status":
        status = await service.status()
        return status.model_dump_json(exclude_none=True), status.model_dump(mode="json")
    if name == "observe":
        for key in arguments.keys() - {"channel", "over"}:
            raise NotFound("argument", key, ("channel", "over"))
        seen = await recent(service, str(arguments.get("channel")), str(arguments.get("over") or WINDOW))
        return f"{seen.channel}: {seen.text}", seen.model_dump(mode="json")
    if name in TOOLS:
        try:
            tool = TOOLS[name].model_validate(without_blanks(arguments))
        except ValidationError as error:
            raise correction(error, list(TOOLS[name].model_fields)) from None
        return await tool.perform(service, actor)
    outcome = await service.manual.call(actor, name, arguments, by_person=False)
    return outcome.message, outcome.model_dump(mode="json")


async def answer(service: Service, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer one request to /mcp. The server is stateless, so a client notices no restart."""

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_tools(service))

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        name = unquote(Headers(scope=scope).get(ACTOR_HEADER, "")) or client_name(context)
        try:
            text, facts = await _call(service, plain(f"{name} (MCP)", MAX_ACTOR), call.name, call.arguments or {})
        except LabdError as error:
            return failure(error)
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=facts)

    server = make_server(on_list_tools=list_tools, on_call_tool=call_tool)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, receive, send)
