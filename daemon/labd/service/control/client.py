"""A client of the HTTP API. It uses `http.client`, which imports quickly and ignores proxy settings."""

import getpass
import json
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from labd.core.errors import InputError, LabdError
from labd.core.files import unreadable
from labd.service.control.contact import in_use, read_contact, read_token

ACTOR_HEADER = "Labd-Actor"
TIMEOUT = 60.0  # s; long, since a request may have to wait for silent instruments, or for the daemon to start
MAX_BYTES = 300_000  # sent of a file. That is above the daemon's limit, so a file that was cut is always refused


class NoDaemon(InputError):
    code = "no_daemon"


class NoAnswer(LabdError):
    """The daemon did not answer, so the request may or may not have taken effect."""

    code = "no_answer"


class Rejection(LabdError):
    """An error that the daemon has sent."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.exit_code = InputError.exit_code if status in (400, 404, 413) else LabdError.exit_code


class Address(NamedTuple):
    url: str
    token: str


def _address(folder: Path) -> Address:
    contact = read_contact(folder)
    # Another program may have a dead daemon's port by now, and must not be sent the token.
    if contact is None or not in_use(folder):
        raise NoDaemon(f"no labd is serving {folder}; start one with `labd serve`, or name its folder with --state")
    return Address(contact.url, read_token(folder))


class Client:
    """Raises NoDaemon unless a labd serves this state folder. `actor` is the name that goes on the record."""

    def __init__(self, daemon: Path | Address, actor: str) -> None:
        self.url, self.token = daemon if isinstance(daemon, Address) else _address(daemon)
        self.headers = {"Authorization": f"Bearer {self.token}", ACTOR_HEADER: quote(actor, errors="replace")}

    def get(self, path: str, *, timeout: float = TIMEOUT) -> Any:
        return self._request("GET", path, None, timeout)

    def post(self, path: str, body: Mapping[str, Any] | bytes = b"", *, timeout: float | None = TIMEOUT) -> Any:
        return self._request("POST", path, body if isinstance(body, bytes) else json.dumps(body).encode(), timeout)

    def _request(self, method: str, path: str, body: bytes | None, timeout: float | None) -> Any:
        try:
            url = urlsplit(self.url)
            kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
            with closing(kind(url.netloc, timeout=timeout)) as connection:
                connection.request(method, f"{url.path.rstrip('/')}/api/v1/{path}", body, self.headers)
                response = connection.getresponse()
                document = json.loads(response.read())
            if response.status < 400:
                return document
            code, message = document["error"]["code"], document["error"]["message"]
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
            advice = "`labd stop` ends it and makes the bench safe"
            raise NoAnswer(f"labd at {self.url} does not answer ({error}). {advice}") from None
        raise Rejection(response.status, code, message)


def segment(name: str) -> str:
    """A name, percent-encoded as one segment of a URL's path."""
    return quote(name, safe="", errors="replace")


def with_query(path: str, query: Mapping[str, object]) -> str:
    """None is left out, and a list is one parameter for each of its items."""
    given = {key: value for key, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True, errors='replace')}"


def read_to_send(experiment: Path) -> bytes:
    try:
        with experiment.open("rb") as file:
            return file.read(MAX_BYTES)
    except OSError as error:
        raise unreadable(experiment, error) from None


def actor() -> str:
    """The user's login name, which is recorded with what they do."""
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a user id with no name, as in a container
        return "operator"
