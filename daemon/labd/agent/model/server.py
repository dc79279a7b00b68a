"""The wire to an OpenAI-compatible server. Importing this takes two seconds, so only a run with a model does."""

import asyncio
import json
import math
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import urlsplit

import openai
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI
from pydantic import SecretStr, ValidationError

from labd.agent.model.protocol import MOST_CALLS, NoReply, storable
from labd.config.model import ModelConfig
from labd.core.errors import InputError
from labd.core.secrets import scrub, secret
from labd.core.text import clip, span

MAX_BYTES = 16_000_000  # of one reply; a batch of embeddings is the largest
LONGEST_REPLY = 20_000  # characters that are kept of its prose, and of each call
MOST_KEPT = 50  # calls of one reply
SHORT_REPLY = 4096  # tokens, for a server that refuses to allow as many as the budget does
_CHECK = {401: "OPENAI_API_KEY", 403: "OPENAI_API_KEY", 404: "`base_url` and `name`"}  # by HTTP status


class _Chat(ChatOpenAI):
    """LangChain reads only OpenAI's own dialect. Other servers give arguments as an object, or an error with a 200."""

    def _create_chat_result(self, response: Any, generation_info: dict[str, Any] | None = None) -> ChatResult:
        answer = response.model_dump(warnings=False)
        if answer.get("error"):
            raise NoReply(f"the server reports an error: {_said(answer['error'])}")
        for choice in answer["choices"]:
            choice["message"] = (choice.get("message") or {}) | {"role": "assistant"}
            for call in choice["message"].get("tool_calls") or ():
                call["id"] = str(call.get("id"))
                if isinstance(arguments := call["function"].get("arguments"), dict):
                    call["function"]["arguments"] = json.dumps(arguments)
        return super()._create_chat_result(answer, generation_info)


class Server:
    """Servers differ in what they take. Where one refuses a request and names the remedy, that is kept from then on."""

    def __init__(self, config: ModelConfig, chat: BaseChatModel, client: openai.AsyncOpenAI) -> None:
        self._config, self._chat, self._client = config, chat, client
        self.responses = config.api == "responses"  # OpenAI's Responses API, and not chat completions
        self._limit_key, self._longest = "max_tokens", math.inf  # Ollama ignores the newer key, and Mistral refuses it

    def limit(self, tokens: int) -> dict[str, int]:
        """The part of a request that limits the reply."""
        return {self._limit_key: int(min(tokens, self._longest))}

    def adapt(self, refusal: NoReply) -> bool:
        """Returns whether the next request will be different."""
        said, before = str(refusal), (self.responses, self._limit_key, self._longest)
        if refusal.transient:
            return False
        if "/responses" in said and self._config.api is None and not self.responses:
            self.responses, self._chat = True, self._chat.model_copy(update={"use_responses_api": True})
        elif "max_completion_tokens" in said and "unsupported" in said.lower():
            self._limit_key = "max_completion_tokens"
        elif re.search(r"max_\w*tokens|maximum context", said) and not self._config.max_tokens:
            self._longest = SHORT_REPLY
        return before != (self.responses, self._limit_key, self._longest)

    async def complete(self, request: Mapping[str, Any], timeout: float) -> tuple[dict[str, Any], tuple[int, int]]:
        """The reply, and the tokens in and out, which are zero where the server gave none. It is never streamed,
        since LangChain would mend a call that was cut short.
        """
        rest = {key: value for key, value in request.items() if key != "messages"}
        # LangChain puts a request into the form of the Responses API, which would keep it unless told not to.
        # As `extra_body` it is sent as it is, and the SDK does not try to parse the reply for us.
        options: dict[str, Any] = rest | {"store": False} if self.responses else {"extra_body": rest}
        with _failures(timeout):
            try:
                async with asyncio.timeout(timeout):
                    message = await self._chat.ainvoke(request["messages"], **options)
            except ValidationError:
                raise InputError("the arguments of a call must be a JSON object") from None
            return _reply(message), _usage(message)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        with _failures(self._config.timeout):
            async with asyncio.timeout(self._config.timeout):
                answer = await self._client.embeddings.create(
                    input=list(texts), model=str(self._config.embeddings), encoding_format="float"
                )
            return [each.embedding for each in answer.data]


async def _bound(response: Any) -> None:
    """Stop reading a reply that does not end. It is counted after any decompression."""
    chunks = response.aiter_bytes

    async def bounded(*arguments: Any) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in chunks(*arguments):
            if (size := size + len(chunk)) > MAX_BYTES:
                raise NoReply(f"the reply is longer than {MAX_BYTES // 10**6} MB")
            yield chunk

    response.aiter_bytes = bounded


@asynccontextmanager
async def connected(config: ModelConfig) -> AsyncIterator[Server]:
    # What is meant for this machine goes through no proxy. Both are made on a thread, as they load certificates.
    remote = urlsplit(config.base_url).hostname not in ("localhost", "127.0.0.1", "::1")
    async with await asyncio.to_thread(
        openai.DefaultAsyncHttpxClient, trust_env=remote, event_hooks={"response": [_bound]}
    ) as http:
        chat = await asyncio.to_thread(
            _Chat,
            model=config.name,
            base_url=config.base_url,
            api_key=SecretStr(secret("OPENAI_API_KEY") or "none"),
            temperature=config.temperature,
            timeout=config.timeout,
            max_retries=0,
            use_responses_api=config.api == "responses",
            reasoning_effort=config.reasoning_effort,
            disable_streaming=True,
            openai_proxy=None,
            http_async_client=http,
        )
        yield Server(config, chat, chat.root_async_client)


@contextmanager
def _failures(timeout: float) -> Iterator[None]:
    try:
        yield
    except (TimeoutError, openai.APITimeoutError):
        raise NoReply(f"no reply within {span(timeout)}") from None
    except openai.APIConnectionError as error:
        if isinstance(error.__cause__, NoReply):  # the SDK wraps whatever is raised while it reads
            raise error.__cause__ from None
        raise NoReply("the server cannot be reached") from None
    except openai.APIStatusError as error:
        status, after = error.status_code, error.response.headers.get("retry-after", "")
        hint = f" (check {_CHECK[status]})" if status in _CHECK else ""
        message = f"HTTP {status}{hint}: {_said(error.body)}".removesuffix(": ")
        transient = status in (408, 409, 429) or status >= 500
        raise NoReply(message, transient=transient, retry_after=float(after) if after.isdecimal() else None) from None
    except InputError:
        raise
    except (openai.OpenAIError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        # The libraries take the answer's shape on trust, so a proxy's web page fails anywhere inside them.
        raise NoReply("the answer is not in OpenAI's format; check `base_url`") from None


def _said(error: object) -> str:
    said = error.get("message", error) if isinstance(error, dict) else error
    return clip(storable(scrub(str(said or ""))), 300)


def _reply(message: AIMessage) -> dict[str, Any]:
    """Arguments stay text here, since they may be no JSON, or hold a NaN."""
    calls = [(each["id"], each["name"], json.dumps(each["args"], ensure_ascii=False)) for each in message.tool_calls]
    calls += [(each["id"], each["name"] or "", each["args"] or "") for each in message.invalid_tool_calls]
    kept = [
        {"id": str(key)[:80], "name": scrub(name)[:80], "arguments": scrub(text)[:LONGEST_REPLY]}
        for key, name, text in calls[:MOST_KEPT]
    ]
    about = message.response_metadata
    ended = (about.get("incomplete_details") or {}).get("reason") or about.get("finish_reason")
    reply = {"content": scrub(message.text)[:LONGEST_REPLY], "calls": kept}
    blocks = [message.additional_kwargs, *(each for each in message.content if isinstance(each, dict))]
    if ended == "content_filter":
        reply["declined"] = "the server's content filter stopped it"
    elif refusal := next((each["refusal"] for each in blocks if each.get("refusal")), None):
        reply["declined"] = f"the model declined: {_said(refusal)}"
    elif len(calls) > MOST_KEPT:
        reply["declined"] = f"it has {len(calls)} calls; make at most {MOST_CALLS} at a time"
    return dict(storable(reply | {"cut_off": ended in ("length", "max_output_tokens")}))


def _usage(message: AIMessage) -> tuple[int, int]:
    usage = message.usage_metadata
    sent, received = (usage["input_tokens"], usage["output_tokens"]) if usage else (0, 0)
    return (sent, received) if 0 <= min(sent, received) <= max(sent, received) < 10**9 else (0, 0)
