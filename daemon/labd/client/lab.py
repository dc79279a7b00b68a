"""A daemon, as a script or a notebook sees it."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from labd.client.connection import Connection
from labd.client.run import Run
from labd.core.errors import InputError
from labd.service.control.client import Address, actor, read_to_send, segment
from labd.store.folder import STATE

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool


def connect(
    state: str | os.PathLike[str] | None = None,
    *,
    url: str | None = None,
    token: str | None = None,
    name: str | None = None,
) -> "Lab":
    """The daemon of a state folder, by default the command line's; or the one at `url`. `name` goes on the record."""
    if (url is None) != (token is None) or (url is not None and state is not None):
        raise InputError("give either `state`, or `url` with `token`; `labd page --token` prints that")
    if url is not None and urlsplit(url).scheme not in ("http", "https"):
        raise InputError("`url` begins with http:// or https://, as in http://127.0.0.1:9410")
    folder = Path(state or os.environ.get("LABD_STATE") or STATE).expanduser().absolute()
    lab = Lab(Connection(Address(url, token.strip()) if url and token is not None else folder, name or actor()))
    lab.status()  # so that a wrong address fails here
    return lab


class Lab:
    """Made by `connect`. Quantities are text with their unit, as in the files."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def status(self) -> dict[str, Any]:
        """Readings, levels, unfinished runs, open questions and any trip."""
        return dict(self._connection.get("status"))

    def submit(
        self,
        experiment: str | os.PathLike[str],
        *,
        seed: int = 0,
        station: str | None = None,
        set: Mapping[str, object] | None = None,
    ) -> Run:
        """Check a file and queue it. `set` fixes parameters, as in `{"temperature": "60 degC"}`."""
        path, fixed = Path(experiment).expanduser(), [f"{name}={value}" for name, value in (set or {}).items()]
        query: dict[str, Any] = {"file": path.resolve(), "seed": seed, "station": station, "set": fixed}
        return Run(self._connection.post("runs", read_to_send(path), **query)["run"], self._connection)

    def run(self, name: str = "last") -> Run:
        """By its id, or the newest of an experiment."""
        return Run(self._connection.get(f"runs/{segment(name)}")["run"], self._connection)

    def runs(self, limit: int = 50) -> list[Run]:
        """The newest, oldest first."""
        return [Run(each["run"], self._connection) for each in self._connection.get("runs", limit=limit)]

    def act(self, action: str, /, *, key: str | None = None, **arguments: object) -> dict[str, Any]:
        """Do one action through the gate, and return its outcome. The same `key` again returns the first outcome."""
        body = {**arguments, "key": key or secrets.token_hex(8)}
        return dict(self._connection.post(f"actions/{segment(action)}", body, patient=True))

    def stop(self) -> dict[str, Any]:
        """The emergency stop. The bench is safe only if `unconfirmed` and `dangers` are empty."""
        return dict(self._connection.post("stop"))

    def tools(self) -> list["BaseTool"]:
        """LangChain tools for an agent of your own. They may do what an MCP client may."""
        from labd.client.tools import tools

        return tools(self._connection)
