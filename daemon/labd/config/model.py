"""The lab file's `model:` section."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from labd.config.document import Section
from labd.core.errors import InputError
from labd.core.quantity import Seconds

_ADDRESSES = "such as http://127.0.0.1:8080/v1 or https://api.openai.com/v1"


def _address(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"expected the server's address, {_ADDRESSES}")
    if parts.username or parts.password or parts.query:
        raise InputError("give the address alone; the key goes into the variable OPENAI_API_KEY")
    return url


def _pattern(text: str) -> str:
    try:
        if re.compile(text).match(""):
            raise InputError("this pattern also matches the empty string; use + in place of * or ?")
    except re.error as error:
        raise InputError(f"is not a regular expression: {error}") from None
    return text


class ModelConfig(Section):
    """An OpenAI-compatible server. Its key comes from OPENAI_API_KEY, never from a file."""

    name: str = Field(min_length=1)
    base_url: Annotated[str, AfterValidator(_address)]  # no default, so data goes only where the file says
    output: Literal["tools", "json"] = "tools"  # `json` asks for a JSON schema, for servers with poor tool calls
    api: Literal["chat", "responses"] | None = None  # by default chat completions, unless the server asks for the other
    reasoning_effort: str | None = Field(None, pattern=r"^[a-z]{1,20}$")
    timeout: Seconds = 120
    retries: int = Field(4, ge=0, le=20)  # after a time-out, a lost connection, a 429 or a 5xx
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=16)  # of one reply
    redact: list[Annotated[str, AfterValidator(_pattern)]] = Field([], max_length=200)
    documents: str | None = None  # a folder of SOPs and notes, relative to the lab file
    embeddings: str | None = None  # the server's embedding model, for `recall`

    @model_validator(mode="before")
    @classmethod
    def _require_base_url(cls, data: Any) -> Any:
        return {"base_url": "", **data} if isinstance(data, dict) else data  # so that the error gives examples
