"""Browser sign-in: a one-time code is exchanged for the token, which so stays out of URLs, history and `ps`."""

import secrets
import time

from fastapi import APIRouter

from labd.service.api.errors import Denied
from labd.service.api.models import Code, Token

CODE_LIFETIME = 300.0  # s
MAX_CODES = 100


def sign_in_routes(token: str) -> APIRouter:
    router = APIRouter(tags=["access"])
    expiry: dict[str, float] = {}

    @router.post("/api/v1/sign-in-codes", status_code=201)
    async def sign_in_code() -> Code:
        """A code for the page's address, `/#code=CODE`. It works once, within five minutes."""
        if len(expiry) >= MAX_CODES:
            del expiry[next(iter(expiry))]
        expiry[code := secrets.token_urlsafe(16)] = time.monotonic() + CODE_LIFETIME
        return Code(code=code)

    @router.post("/sign-in", include_in_schema=False)
    async def sign_in(body: Code) -> Token:
        if time.monotonic() > expiry.pop(body.code, -1.0):
            raise Denied("unauthorized", "this link has been used or is too old; `labd page` gives a new one")
        return Token(token=token)

    return router
