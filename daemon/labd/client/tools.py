"""The bench as LangChain tools."""

import json
import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from labd.client.connection import Connection
from labd.core.errors import LabdError
from labd.service.control.client import NoAnswer, segment

_NOTHING = {"type": "object", "properties": {}}


def tools(person: Connection) -> list[BaseTool]:
    connection = replace(person, actor=f"{person.actor} (agent)")

    def act(kind: str, /, **arguments: Any) -> str:
        body = {"key": secrets.token_hex(8), **arguments}
        return str(connection.post(f"actions/{segment(kind)}", body, patient=True, by_model=True)["message"])

    def observe(channel: str = "", over: str | None = None, **_: Any) -> str:
        return str(connection.get(f"channels/{segment(str(channel) or '?')}", over=over)["text"])

    found = []
    for each in connection.get("actions"):
        parameters = each["parameters"]
        del parameters["properties"]["key"]
        parameters["required"] = [name for name in parameters["required"] if name != "key"]
        found.append(_tool(each["name"], each["description"], parameters, partial(act, each["name"])))
    instruments = connection.get("status")["instruments"].items()
    channel = {"type": "string", "enum": [f"{name}.{key}" for name, each in instruments for key in each["channels"]]}
    window = {"type": "object", "properties": {"channel": channel, "over": {"type": "string"}}, "required": ["channel"]}
    return [
        *found,
        _tool("observe", "What a channel has done lately, by default `over` 5 min.", window, observe),
        _tool(
            "status", "Readings, levels, runs and trips.", _NOTHING, lambda **_: json.dumps(connection.get("status"))
        ),
        _tool(
            "stop",
            "Emergency stop. Only a person can clear it.",
            _NOTHING,
            lambda **_: json.dumps(connection.post("stop")),
        ),
    ]


def _tool(name: str, description: str, parameters: dict[str, Any], work: Callable[..., str]) -> BaseTool:
    def call(**arguments: Any) -> str:
        try:
            return work(**arguments)
        except NoAnswer:  # it may have been done, so the model must not simply try again
            raise
        except LabdError as error:
            raise ToolException(str(error)) from None

    return StructuredTool(name=name, description=description, args_schema=parameters, func=call, handle_tool_error=True)
