"""A TCP connection as a transport. It runs on the event loop, so a hundred instruments need no thread.

pyserial's own socket:// reads a byte at a time and leaves Nagle's delay on, which would hold back a stop.
"""

import asyncio
import contextlib
import socket
import struct
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from urllib.parse import urlsplit

from labd_drivers.errors import PortError
from labd_drivers.transport import OPEN_TIMEOUT

SCHEMES = ("socket://", "tcp://")
MODBUS_PORT = 502
# Closing must drop unsent data, or a start command could arrive, unsupervised, once the network is back.
NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class SocketTransport:
    def __init__(self, port: str) -> None:
        self._port = port
        self._connection: _Connection | None = None

    async def open(self, on_data: Callable[[bytes], None], on_lost: Callable[[Exception], None]) -> None:
        connected: Future[socket.socket] = Future()
        # Use a separate thread: DNS lookups that hang would use up the loop's thread pool and delay other ports.
        threading.Thread(target=_connect, args=(self._port, connected), name=f"open {self._port}", daemon=True).start()
        try:
            async with asyncio.timeout(OPEN_TIMEOUT):
                end = await asyncio.wrap_future(connected)
            self._connection = connection = _Connection(on_data, on_lost)
            connection.stream, _ = await asyncio.get_running_loop().create_connection(lambda: connection, sock=end)
        except (OSError, ValueError) as error:
            raise PortError(f"cannot open {self._port}: {str(error) or 'timed out'}") from error

    def write(self, data: bytes) -> None:
        if self._connection and (stream := self._connection.stream) and not stream.is_closing():
            stream.write(data)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection and connection.stream:
            connection.on_lost = lambda error: None
            connection.stream.abort()
            await asyncio.sleep(0)  # let the loop close the socket


class _Connection(asyncio.BufferedProtocol):
    """A protocol with its own buffer, since asyncio would allocate 256 kB for every read."""

    def __init__(self, on_data: Callable[[bytes], None], on_lost: Callable[[Exception], None]) -> None:
        self.stream: asyncio.Transport | None = None
        self.on_lost = on_lost
        self._on_data = on_data
        self._buffer = memoryview(bytearray(4096))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._on_data(bytes(self._buffer[:nbytes]))

    def connection_lost(self, exc: Exception | None) -> None:
        self.on_lost(exc or ConnectionResetError("the other end closed the connection"))


def _connect(port: str, connected: "Future[socket.socket]") -> None:
    try:
        url = urlsplit(port)
        number = url.port or (MODBUS_PORT if url.scheme == "tcp" else None)
        if not url.hostname or number is None:
            raise ValueError(f"write it as {url.scheme}://HOST:PORT")
        end = socket.create_connection((url.hostname, number), timeout=OPEN_TIMEOUT)
    except (OSError, ValueError) as error:
        if connected.set_running_or_notify_cancel():
            connected.set_exception(error)
        return
    with contextlib.suppress(OSError):  # the connection was reset already; the first read reports that
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
    if connected.set_running_or_notify_cancel():
        connected.set_result(end)
    else:
        end.close()
