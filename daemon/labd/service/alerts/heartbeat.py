"""A dead PC sends no alert. Something elsewhere has to notice that these requests have stopped."""

import asyncio
from functools import partial
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import structlog

from labd.core.background import detached
from labd.service.health import healthy
from labd.service.service import Service

log = structlog.get_logger()

PERIOD = 60.0  # s
PATIENCE = 10.0  # s


def ping(url: str) -> str | None:
    """Returns why it failed, if it did. It blocks."""
    try:
        with urlopen(Request(url, headers={"User-Agent": "labd"}), timeout=PATIENCE):
            return None
    except HTTPError as error:
        return f"the server answered {error.code}"
    except (OSError, ValueError, HTTPException) as error:
        return f"no answer ({type(getattr(error, 'reason', error)).__name__})"  # its text may quote the URL


async def keep_beating(service: Service, url: str) -> None:
    await service.ready.wait()
    failing = None
    while True:
        if healthy(service):
            before, failing = failing, await detached(partial(ping, url))
            if failing and not before:
                log.warning("heartbeat failed", error=failing)
            elif before and not failing:
                log.info("heartbeat works again")
        await asyncio.sleep(PERIOD)
