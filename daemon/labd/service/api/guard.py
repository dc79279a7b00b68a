"""Authentication and request limits, as ASGI middleware. A route needs the bearer token unless `_OPEN` matches it.

The token is sent in a header, never in a cookie, so a browser never adds it by itself (no CSRF) and no other server on
this machine sees it. The checks of Host and Origin are a second defence, and keep other web sites from /metrics.
"""

import asyncio
import hmac
import json
import re
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from labd.config.document import MAX_DEPTH, MAX_NODES
from labd.core.errors import InputError, LabdError
from labd.core.text import plain
from labd.service.api.errors import Denied, reply_to
from labd.service.control.client import ACTOR_HEADER

MAX_BODY = 512 * 1024  # bytes
MAX_OPEN_BODY = 1024  # bytes, from a caller without the token
BODY_TIMEOUT = 10.0  # s
MAX_ACTOR = 80  # characters
NAMELESS = "api"  # the actor of a request that names none
MAX_UNDER_WAY = 256  # requests
YAML_ROUTES, STOP_ROUTE = re.compile(r"/api/v1/runs(/[^/]+/amend)?"), "/api/v1/stop"

_OPEN = re.compile(r"/(|metrics|healthz|sign-in|static/.*)")
# Against DNS rebinding: a site can point its own name at 127.0.0.1, but its origin is never `localhost` or an address.
_LOCALHOST_OR_ADDRESS = re.compile(r"(localhost|\d+(\.\d+){3}|\[[\da-f:.]+\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def _actor_in(headers: Headers) -> str:
    return plain(unquote(headers.get(ACTOR_HEADER, "")), MAX_ACTOR) or NAMELESS


async def _actor(request: Request) -> str:
    return _actor_in(request.headers)


Actor = Annotated[str, Depends(_actor)]
Stop = Callable[[str], Coroutine[Any, Any, object]]


class Guard:
    """A stop is begun as soon as its token is known. Other requests pass one at a time, so that none is ahead of it."""

    def __init__(self, app: ASGIApp, token: str, stop: Stop | None, *, loopback: bool) -> None:
        self._app, self._token, self._stop, self._loopback = app, token.encode(), stop, loopback
        self._turnstile, self._under_way = asyncio.Lock(), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            receive = await self._admit(scope, receive)
        except ClientDisconnect:
            return
        except LabdError as error:
            await reply_to(error)(scope, receive, send_with_headers)
            return
        self._under_way += 1
        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            self._under_way -= 1

    async def _admit(self, scope: Scope, receive: Receive) -> Receive:
        """Check the request and read its body. Returns a `receive` that replays the body."""
        headers = Headers(scope=scope)
        self._check_site(headers)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        signed_in = scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self._token)
        if not (signed_in or _OPEN.fullmatch(scope["path"])):
            raise Denied("unauthorized", "send `Authorization: Bearer TOKEN`, with the state folder's file `token`")
        scope.setdefault("state", {})["signed_in"] = signed_in
        if self._stop and (scope["method"], scope["path"]) == ("POST", STOP_ROUTE):
            scope["state"]["stopping"] = asyncio.shield(self._stop(_actor_in(headers)))
            return receive
        body = await _read(Request(scope, receive), MAX_BODY if signed_in else MAX_OPEN_BODY)
        async with self._turnstile:
            await asyncio.sleep(0)  # the loop looks at its sockets between any two requests
            if self._under_way >= MAX_UNDER_WAY:
                raise Denied("busy", f"{MAX_UNDER_WAY} requests are under way already; try again")
            if body and not YAML_ROUTES.fullmatch(scope["path"]):
                _check_json(body)
                MutableHeaders(scope=scope)["Content-Type"] = "application/json"  # `curl -d` calls it a form
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return again

    def _check_site(self, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._loopback and not _LOCALHOST_OR_ADDRESS.fullmatch(host):
            raise Denied("forbidden", "labd listens on this machine only, as localhost or by its address")
        # Behind a proxy Origin and Host differ. Then Sec-Fetch-Site decides, which no script can set.
        if origin and origin.partition("://")[2] != host and headers.get("sec-fetch-site") != "same-origin":
            raise Denied("forbidden", "labd takes no requests from other web sites")


async def _read(request: Request, limit: int) -> bytes:
    body, announced = bytearray(), int(request.headers.get("content-length", 0))
    with suppress(TimeoutError):
        async with asyncio.timeout(BODY_TIMEOUT):
            chunks = request.stream()
            while max(announced, len(body)) <= limit:
                if (chunk := await anext(chunks, None)) is None:
                    return bytes(body)
                body += chunk
            raise Denied("too_large", f"the body is larger than {limit // 1024} KiB")
    raise InputError(f"the body did not arrive within {BODY_TIMEOUT:g} s")


def _check_json(body: bytes) -> None:
    too_deep = InputError(f"the body is nested more than {MAX_DEPTH} levels deep")
    try:
        level: list[Any] = [json.loads(body)]
        # Python reads NaN and half a surrogate pair, which are not JSON and cannot be stored.
        json.dumps(level, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None
    entries = 0
    for _ in range(MAX_DEPTH + 1):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [entry for holder in holders for entry in holder]
        if (entries := entries + len(level)) > MAX_NODES:
            raise InputError(f"the body has more than {MAX_NODES} entries")
    if level:
        raise too_deep
