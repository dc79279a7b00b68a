"""Every error as `{"error": {"code", "message"}}`."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from labd.core.errors import InputError, LabdError
from labd.core.secrets import scrub

STATUS = {
    "bad_input": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "too_large": 413,
    "internal": 500,
    "closing": 503,
    "store": 503,
    "busy": 503,
}
CONFLICT = 409  # for any other code: the request is valid, but the bench refuses it


class Denied(LabdError):
    """An error of the HTTP layer, such as failed authentication. `code` is a key of `STATUS`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Error(BaseModel):
    code: str
    message: str


class ErrorReply(BaseModel):
    error: Error


def _reply(status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": {"code": code, "message": scrub(message)}}, status, headers)


def reply_to(error: LabdError) -> JSONResponse:
    status = STATUS.get(error.code, 400 if isinstance(error, InputError) else CONFLICT)
    return _reply(status, error.code, str(error), {"WWW-Authenticate": "Bearer"} if status == 401 else None)


async def _expected(request: Request, error: LabdError) -> JSONResponse:
    return reply_to(error)


async def _unexpected(request: Request, error: Exception) -> JSONResponse:
    """Starlette raises the error again afterwards, and the server logs it."""
    return reply_to(Denied("internal", "labd failed internally; see its log for the cause"))


async def _invalid_request(request: Request, error: RequestValidationError) -> JSONResponse:
    faults = (f"{'.'.join(str(part)[:40] for part in each['loc'])}: {each['msg']}" for each in error.errors()[:4])
    return reply_to(InputError("; ".join(faults)))


async def _no_such_route(request: Request, error: HTTPException) -> JSONResponse:
    code = "not_found" if error.status_code == 404 else "bad_input"
    return _reply(error.status_code, code, f"{error.detail}; /api/v1/openapi.json lists the routes", error.headers)


HANDLERS: dict[Any, Any] = {
    LabdError: _expected,
    RequestValidationError: _invalid_request,
    HTTPException: _no_such_route,
    Exception: _unexpected,
}
