"""systemd's sd_notify protocol: one datagram for each message. Without NOTIFY_SOCKET this does nothing."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import structlog

from labd.core.background import beside
from labd.service.service import Service

log = structlog.get_logger()

LONGEST_GAP = 5.0  # s


@asynccontextmanager
async def notifying(service: Service) -> AsyncIterator[None]:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        yield
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.setblocking(False)

        def notify(message: str) -> None:
            try:
                channel.sendto(message.encode(errors="replace"), "\0" + address[1:] if address[0] == "@" else address)
            except OSError as error:
                log.warning("cannot notify systemd", error=error.strerror)

        notify(f"READY=1\nSTATUS={_headline(service)}")
        try:
            async with beside(_feed(service, notify)):
                yield
        finally:
            notify("STOPPING=1")


async def _feed(service: Service, notify: Callable[[str], None]) -> None:
    """Feed the watchdog. This runs on the main loop and checks the bench's, so a hang in either stops it."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    watched = microseconds.isdecimal() and os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    gap = min(int(microseconds) / 4e6, LONGEST_GAP) if watched else LONGEST_GAP
    while True:
        if service.healthy():
            notify(("WATCHDOG=1\n" if watched else "") + f"STATUS={_headline(service)}")
        await asyncio.sleep(gap)


def _headline(service: Service) -> str:
    """The text for `systemctl status`, on one line: systemd would read a second line as another command."""
    runs = ", ".join(f"{run.id} {run.status}" for run in list(service.queue.runs.values())[:5])
    trip = service.bench.trip
    return " ".join((f"tripped: {trip.reason}" if trip else runs or "idle").split())[:200]
