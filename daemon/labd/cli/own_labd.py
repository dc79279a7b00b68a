"""For a command that drives instruments while no daemon is running: a labd of its own, for as long as it takes."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import typer

from labd.config.lab import Lab
from labd.core.errors import Aborted
from labd.core.events import Event
from labd.core.text import printable
from labd.service import logs
from labd.service.hosting import hosted
from labd.service.service import Service
from labd.service.signals import ending_signals

T = TypeVar("T")


async def with_own_labd(lab: Lab, state: Path, work: Callable[[Service], Coroutine[Any, Any, T]], undone: str) -> T:
    """It begins and ends in the safe state. `undone` says what is lost if a signal ends it."""
    logs.configure(quiet=True)
    with ending_signals() as signalled:
        # Hosted, with its API, so that `labd stop` can reach it.
        async with hosted(lab, state, "one_run", "127.0.0.1:0", None, [_print_error]) as service:
            if not signalled.done():
                task = asyncio.create_task(work(service))
                endings: list[asyncio.Future[Any]] = [signalled, task]
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
                if task.done():
                    return task.result()
                task.cancel()
                await asyncio.wait([task])
    raise Aborted(f"interrupted, and {undone}")


def _print_error(event: Event) -> None:
    """Print errors such as a trip, since there is no daemon whose log would show them."""
    if event.spec.level >= logging.ERROR:
        typer.echo(printable(f"{event.message}. {event.advice}"), err=True)
