"""One tool call on the model, with the lab file's settings, for `labd check --connect`."""

from typing import NamedTuple

from labd.agent.model import protocol
from labd.agent.model.server import connected
from labd.agent.tools import arguments, make_tool
from labd.config.model import ModelConfig
from labd.core.errors import InputError
from labd.core.text import clip

_PROMPT = protocol.Prompt("Reply only with tool calls.", "Call `note` with the text: ready")


class Tried(NamedTuple):
    ok: bool
    reached: bool  # the server is there, and is not just busy
    message: str


async def try_model(config: ModelConfig) -> Tried:
    tools, as_json = [make_tool("note", "Keep a conclusion.", arguments(text=str))], config.output == "json"
    async with connected(config) as server:
        while True:
            limit = server.limit(config.max_tokens) if config.max_tokens else {}
            try:
                reply, _ = await server.complete(
                    protocol.request(_PROMPT, tools, as_json=as_json) | limit, config.timeout
                )
                protocol.check(protocol.unpack(reply, as_json=as_json), tools)
                api = "the Responses API" if server.responses else "chat completions"
                return Tried(True, True, f"it made a tool call, through {api}")
            except protocol.NoReply as error:
                if not server.adapt(error):
                    return Tried(False, not error.transient, str(error))
            except InputError as error:
                advice = "" if as_json or "prose" not in str(error) else "; try `output: json` under `model:`"
                return Tried(False, True, f"its reply cannot be used: {clip(str(error), 300)}{advice}")
