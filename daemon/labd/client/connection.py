"""Requests to a daemon, with its errors as the exceptions that labd's own code raises."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labd.core.errors import InputError, LabdError, Refused
from labd.service.control.client import TIMEOUT, Address, Client, Rejection, with_query


@dataclass(frozen=True)
class Connection:
    """A state folder is looked up for each request, since its daemon may have been restarted on another port."""

    daemon: Path | Address = field(repr=False)  # an address has the token
    actor: str

    def get(self, path: str, **query: object) -> Any:
        with _translated():
            return Client(self.daemon, self.actor).get(with_query(path, query))

    def post(self, path: str, body: Mapping[str, Any] | bytes = b"", *, patient: bool = False, **query: object) -> Any:
        with _translated():
            return Client(self.daemon, self.actor).post(
                with_query(path, query), body, timeout=None if patient else TIMEOUT
            )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except Rejection as rejection:
        message, code = str(rejection), rejection.code
        if rejection.exit_code == InputError.exit_code:
            error: LabdError = InputError(message)
        else:
            error = Refused(code, message) if code in ("refused", "tripped") else LabdError(message)
        error.code = code
        raise error from None
