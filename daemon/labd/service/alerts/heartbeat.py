"""The heartbeat: regular requests to an outside monitor, which raises the alarm if they stop. A dead PC cannot."""

import asyncio
from functools import partial
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import structlog

from labd.core.background import detached
from labd.service.service import Service

log = structlog.get_logger()

PERIOD = 60.0  # s
TIMEOUT = 10.0  # s


def ping(url: str) -> str | None:
    """One blocking request. Returns None if it succeeded, or else the reason."""
    try:
        with urlopen(Request(url, headers={"User-Agent": "labd"}), timeout=TIMEOUT):
            return None
    except HTTPError as error:
        return f"the server answered {error.code}"
    except (OSError, ValueError, HTTPException) as error:
        return f"no answer ({type(getattr(error, 'reason', error)).__name__})"  # its text may quote the URL


async def send_heartbeats(service: Service, url: str) -> None:
    await service.ready.wait()
    failing = None
    while True:
        if service.healthy():
            before, failing = failing, await detached(partial(ping, url))
            if failing and not before:
                log.warning("heartbeat failed", error=failing)
            elif before and not failing:
                log.info("heartbeat works again")
        await asyncio.sleep(PERIOD)
