"""The listening socket, and uvicorn as one task among labd's others."""

import asyncio
import ipaddress
import os
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any

import structlog
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from labd.core.errors import InputError
from labd.service.api.app import make_app
from labd.service.api.events import Broadcast
from labd.service.api.guard import STOP_ROUTE, Guard, Stop
from labd.service.control.contact import Contact, make_token, published
from labd.service.metrics import Metrics
from labd.service.service import Service

log = structlog.get_logger()

MAX_CONNECTIONS = 500  # beyond that, the oldest that has not sent a whole request is closed
ACCEPTED_AT_ONCE = 64
BACKLOG = 4096  # not socket.SOMAXCONN, which is 128 in conda's Python
KEEP_ALIVE = 5  # s for which an idle connection stays open
SHUTDOWN_TIMEOUT = 2  # s for which a shutdown waits for open requests; the bench is safe by then
TURN = 0.004  # s between two requests of a crowd, which leaves the loops free for a stop
HUSH = 0.05  # s for which a crowd then waits, while a stop is on its way to the wires
_STOP = f"POST {STOP_ROUTE}".encode()


class _Turns:
    """The requests that have arrived, and are still to be parsed."""

    def __init__(self) -> None:
        self.stop_seen = self._hushed = False
        self._waiting: deque[Callable[[], None]] = deque()

    def join(self, parse: Callable[[], None]) -> None:
        self._waiting.append(parse)
        if len(self._waiting) == 1:
            self.stop_seen = self._hushed = False
            asyncio.get_running_loop().call_soon(self._next)

    def _next(self) -> None:
        """A crowd is hushed only once, so that no stream of stops, with or without the token, can hold it up."""
        loop = asyncio.get_running_loop()
        if self.stop_seen and not self._hushed:
            self._hushed = True
            loop.call_later(HUSH, self._next)
            return
        parse = self._waiting.popleft()
        if self._waiting:
            loop.call_later(TURN, self._next)
        parse()


class _Connection(H11Protocol):
    """Connections that never finish a request must not use up the file descriptors that ports and the record need."""

    def __init__(self, turns: _Turns, **given: Any) -> None:
        super().__init__(**given)
        self._turns, self._unparsed = turns, b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._opened = self.loop.time()
        if len(self.connections) > MAX_CONNECTIONS:
            idle = (each for each in self.connections if isinstance(each, _Connection) and each._awaits_its_client())
            oldest = min(idle, key=lambda each: each._opened)  # at worst this one
            self.connections.discard(oldest)
            oldest.transport.abort()

    def data_received(self, data: bytes) -> None:
        """A stop is parsed at once. Other requests take turns, so that a crowd of them is never ahead of it."""
        stop, more = data.startswith(_STOP), bool(self._unparsed)
        self._unparsed += data
        self._turns.stop_seen |= stop
        if stop or more:
            self._parse()
        else:
            self._turns.join(self._parse)

    def eof_received(self) -> None:
        self._parse()

    def timeout_keep_alive_handler(self) -> None:
        if not self._unparsed:  # or else it is not idle, but waits for its turn
            super().timeout_keep_alive_handler()

    def _parse(self) -> None:
        data, self._unparsed = self._unparsed, b""
        if data and not self.transport.is_closing():
            super().data_received(data)

    def _awaits_its_client(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.done = asyncio.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():  # asyncio has one number for both; a short queue would drop a stop's SYN
            listener.listen(BACKLOG)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to labd, which makes the bench safe first."""
        yield

    async def main_loop(self) -> None:
        """Wait without polling: uvicorn's own loop wakes up ten times a second."""
        await self.done.wait()


def _listener(listen: str) -> socket.socket:
    host, _, port = listen.rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise InputError(f"--listen takes HOST:PORT, such as 127.0.0.1:9410, and not {listen!r}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(f"cannot listen on {listen}: {cause}; choose another address with --listen") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a reply's body waits 40 ms behind its head
    return listener


def _url(host: ipaddress.IPv4Address | ipaddress.IPv6Address, port: int) -> str:
    """Where a client on this machine finds the server."""
    if host.version == 6:
        return f"http://[{'::1' if host.is_unspecified else host}]:{port}"
    return f"http://{'127.0.0.1' if host.is_unspecified else host}:{port}"


@asynccontextmanager
async def listening(listen: str, app: ASGIApp, token: str, stop: Stop | None) -> AsyncIterator[str]:
    """Serve on HOST:PORT for the length of the block. Gives the address."""
    with _listener(listen) as listener:
        host, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        config = uvicorn.Config(
            Guard(app, token, stop, loopback=host.is_loopback),
            http=partial(_Connection, _Turns()),  # type: ignore[arg-type]
            backlog=ACCEPTED_AT_ONCE,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
        )
        server = _Server(config)
        running = asyncio.create_task(server.serve([listener]))
        log.info("listening", url=_url(host, port))
        if not host.is_loopback:
            log.warning("listening beyond this machine, where the token travels unencrypted", listen=listen)
        try:
            yield _url(host, port)
        finally:
            server.done.set()
            await running


@asynccontextmanager
async def serving(service: Service, listen: str, metrics: Metrics) -> AsyncIterator[None]:
    """Serve a bench for the length of the block, and publish the address in the state folder."""
    folder = service.store.folder
    async with AsyncExitStack() as stack:
        token, events = make_token(folder), Broadcast(service)
        contact = stack.enter_context(ExitStack())  # withdrawn only once the server has ended
        app = make_app(service, metrics, events, token)
        url = await stack.enter_async_context(listening(listen, app, token, service.stop))
        stack.callback(events.close)
        contact.enter_context(published(folder, Contact(url, os.getpid(), virtual=service.world is not None)))
        yield
