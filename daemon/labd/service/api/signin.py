"""Browser sign-in: a one-time code is exchanged for the token, which so stays out of URLs, history and `ps`."""

import secrets
import time

from fastapi import APIRouter

from labd.service.api.errors import Denied
from labd.service.api.guard import NAMELESS, Actor
from labd.service.api.models import Code, Token

CODE_LIFETIME = 300.0  # s
MAX_CODES = 100


class SignIn:
    def __init__(self, token: str) -> None:
        self._token, self._codes = token, dict[str, tuple[float, str]]()  # each with its expiry and its owner

    def code(self, actor: str) -> str:
        if len(self._codes) >= MAX_CODES:
            del self._codes[next(iter(self._codes))]
        self._codes[code := secrets.token_urlsafe(16)] = time.monotonic() + CODE_LIFETIME, actor
        return code

    def routes(self) -> APIRouter:
        router = APIRouter(tags=["access"])

        @router.post("/api/v1/sign-in-codes", status_code=201)
        async def sign_in_code(actor: Actor) -> Code:
            """A code for the page's address, `/#code=CODE`. It works once, within five minutes."""
            return Code(code=self.code(actor))

        @router.post("/sign-in", include_in_schema=False)
        async def sign_in(body: Code) -> Token:
            expiry, actor = self._codes.pop(body.code, (-1.0, ""))
            if time.monotonic() > expiry:
                raise Denied("unauthorized", "this link has been used or is too old; `labd page` gives a new one")
            return Token(token=self._token, name="" if actor == NAMELESS else actor)

        return router
