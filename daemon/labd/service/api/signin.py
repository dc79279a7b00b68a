"""A browser gets the token for a code that works once, so the token is in no address, history or process list."""

import secrets
import time

from fastapi import APIRouter

from labd.service.api.errors import Denied
from labd.service.api.models import Code, Token

GOOD_FOR = 300.0  # s
MOST_CODES = 100


def sign_in_routes(token: str) -> APIRouter:
    router = APIRouter(tags=["access"])
    expiry: dict[str, float] = {}

    @router.post("/api/v1/sign-in-codes", status_code=201)
    async def sign_in_code() -> Code:
        """A code for the page's address, `/#code=CODE`. It is good once, for five minutes."""
        if len(expiry) >= MOST_CODES:
            del expiry[next(iter(expiry))]
        expiry[code := secrets.token_urlsafe(16)] = time.monotonic() + GOOD_FOR
        return Code(code=code)

    @router.post("/sign-in", include_in_schema=False)
    async def sign_in(body: Code) -> Token:
        if time.monotonic() > expiry.pop(body.code, -1.0):
            raise Denied("unauthorized", "this link has been used or is too old; `labd page` gives a new one")
        return Token(token=token)

    return router
