"""Requests and replies in the two forms that a server can be asked for: tool calls, or JSON that fits a schema."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from langchain_core.utils.json import parse_json_markdown

from labd.agent.state import Call
from labd.agent.tools import Tool
from labd.core.errors import InputError, NotFound
from labd.core.text import clip

MOST_CALLS = 8  # in one reply
LONGEST_CALL, LONGEST_WHY = 4000, 600  # characters


class NoReply(Exception):
    """The server did not answer. If the failure is `transient`, a retry may succeed."""

    def __init__(self, message: str, *, transient: bool = True, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.transient, self.retry_after = transient, retry_after


class Unavailable(Exception):
    """The LLM gave no valid reply, even after retries. The message is for a person."""

    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused  # the server turned the request down


class Prompt(NamedTuple):
    system: str  # the same at every step, so that a provider's cache hits
    user: str
    example: Call | None = None  # an earlier call, for a model that has to be shown what one looks like


class Reply(NamedTuple):
    calls: list[Call]
    why: str


def request(prompt: Prompt, tools: Sequence[Tool], *, as_json: bool) -> dict[str, Any]:
    system, user = {"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}
    if as_json:
        return _json_request(system, user, tools)
    shown: list[dict[str, Any]] = []
    if prompt.example:
        arguments = json.dumps(prompt.example["arguments"], ensure_ascii=False)
        function = {"name": prompt.example["name"], "arguments": arguments}
        call = {"id": "earlier01", "type": "function", "function": function}
        shown = [
            {"role": "user", "content": "Choose the next step."},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "earlier01", "content": "See the notebook."},
        ]
    functions = [{"name": each.name, "description": each.description, "parameters": each.args_schema} for each in tools]
    return {"messages": [system, *shown, user], "tools": [{"type": "function", "function": each} for each in functions]}


def _json_request(system: dict[str, str], user: dict[str, str], tools: Sequence[Tool]) -> dict[str, Any]:
    """A server holds the reply to the schema but does not show it to the model, so the prompt lists the tools."""
    listed = (f"- {each.name} {json.dumps(each.args, ensure_ascii=False)}: {each.description}" for each in tools)
    form = 'Reply with JSON only: {"call": {"name": TOOL, "arguments": {...}}}. Tools:'
    options = [_object(name={"type": "string", "enum": [each.name]}, arguments=each.args_schema) for each in tools]
    schema = {"name": "decision", "schema": _object(call={"anyOf": options}), "strict": False}
    with suppress(KeyError):  # strict mode has no place for the free-form actions of `repeat` or `together`
        schema |= {"schema": _object(call={"anyOf": [*map(_strict, options)]}), "strict": True}
    return {
        "messages": [system | {"content": "\n".join([system["content"], form, *listed])}, user],
        "response_format": {"type": "json_schema", "json_schema": schema},
    }


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _strict(schema: dict[str, Any]) -> dict[str, Any]:
    """In OpenAI's strict mode every key is required, so an optional one may be null instead."""
    if schema["type"] == "array":
        return schema | {"items": _strict(schema["items"])}
    if schema["type"] != "object":
        return schema
    inner, required = {key: _strict(each) for key, each in schema["properties"].items()}, schema.get("required", ())
    return _object(
        **{key: each if key in required else {"anyOf": [each, {"type": "null"}]} for key, each in inner.items()}
    )


def unpack(reply: Mapping[str, Any], *, as_json: bool) -> Reply:
    """The calls in a reply, not yet checked. Raises InputError with a correction for the model."""
    calls, content = reply["calls"], reply["content"].rpartition("</think>")[2]
    if reply.get("declined"):
        raise InputError(reply["declined"])
    if reply["cut_off"]:  # any calls in it may be only the first of those that were meant
        raise InputError("it was cut off at the limit of tokens for a reply")
    if as_json and not calls:
        call = _loads(content, "the reply", fenced=True)
        call = call.get("call", call) if isinstance(call, dict) else None
        if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
            raise InputError('the reply must have the form {"call": {"name": ..., "arguments": {...}}}')
        calls, content = [{"arguments": {}} | call], ""
    if not calls:
        raise InputError("it was prose, not a tool call")
    unpacked: dict[str, Call] = {}
    for call in calls:
        name, arguments = clip(call["name"], 60), call["arguments"]
        arguments = _loads(arguments, f"{name}: the arguments") if isinstance(arguments, str) else arguments
        if not isinstance(arguments, dict):
            raise InputError(f"{name}: the arguments must be a JSON object")
        # Some servers repeat a call. Its id tells that from a second one that is meant.
        if (key := json.dumps([call.get("id"), name, arguments], sort_keys=True)) in unpacked:
            unpacked[key]["copies"] = unpacked[key].get("copies", 1) + 1
        else:
            unpacked[key] = Call(name=name, arguments=arguments)
    if len(unpacked) > MOST_CALLS:
        raise InputError(f"make at most {MOST_CALLS} calls at a time")
    return Reply(list(unpacked.values()), content)


def check(reply: Reply, tools: Sequence[Tool]) -> Reply:
    """Every call is checked before any is carried out. Raises InputError with a correction for the model."""
    by_name, calls, why = {tool.name: tool for tool in tools}, list[Call](), []
    for call in reply.calls:
        if (tool := by_name.get(call["name"])) is None:
            raise NotFound("tool", call["name"], by_name)
        arguments = dict(call["arguments"])
        if "hypothesis" not in tool.required and (hypothesis := arguments.pop("hypothesis", None)):
            why.append(str(hypothesis))
        try:
            if len(json.dumps(arguments, ensure_ascii=False)) > LONGEST_CALL:
                raise InputError(f"the arguments may have {LONGEST_CALL} characters at most")
            calls.append(call | {"name": tool.name, "arguments": tool.check(arguments)})
        except InputError as error:
            raise InputError(f"{tool.name}: {error}") from None
    return Reply(calls, clip(" ".join(dict.fromkeys(why)) or reply.why, LONGEST_WHY))


def _loads(text: str, what: str, *, fenced: bool = False) -> Any:
    """LangChain's own parser is not used, since it mends JSON that was cut short."""
    loads = partial(json.loads, parse_int=lambda digits: int(digits) if len(digits) < 18 else float(digits))
    try:
        return storable(parse_json_markdown(text, parser=loads) if fenced else loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} must be valid JSON ({clip(str(error), 80)})") from None


def storable(data: Any) -> Any:
    """Python's JSON lets NaN and half a surrogate pair through, and the record can hold neither."""
    return json.loads(json.dumps(data, ensure_ascii=False, allow_nan=False).encode(errors="replace"))
