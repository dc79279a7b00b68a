"""The live event stream. A client that reads slowly loses its oldest events, is told so, and delays nobody."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from labd.core.background import woken
from labd.core.events import Event, Missed
from labd.core.secrets import scrub
from labd.service.api.errors import Denied
from labd.service.api.models import EventReply
from labd.service.service import Service

BACKLOG = 1000  # events for each client
MAX_CLIENTS = 32
KEEP_ALIVE = 15.0  # s


@dataclass(eq=False)
class _Reader:
    run: str | None
    waiting: deque[Event] = field(default_factory=lambda: deque(maxlen=BACKLOG))
    missed: int = 0
    news: asyncio.Event = field(default_factory=asyncio.Event)


class Broadcast:
    def __init__(self, service: Service) -> None:
        self._bench = service.bench
        self._readers: set[_Reader] = set()
        self._closed = False
        service.listeners.append(self._notice)

    def _notice(self, event: Event) -> None:
        for reader in self._readers:
            if reader.run is None or event.run in (None, reader.run):
                reader.missed += len(reader.waiting) == BACKLOG
                reader.waiting.append(event)
                reader.news.set()

    def close(self) -> None:
        self._closed = True
        for reader in self._readers:
            reader.news.set()

    def stream(self, run: str | None) -> AsyncIterator[str]:
        """Server-sent events. With `run`, those of other runs are left out."""
        if len(self._readers) >= MAX_CLIENTS:
            raise Denied("busy", f"{MAX_CLIENTS} event streams are open already")
        return self._follow(_Reader(run))

    async def _follow(self, reader: _Reader) -> AsyncIterator[str]:
        self._readers.add(reader)
        try:
            yield ": listening\n\n"
            while reader.waiting or not self._closed:
                if missed := reader.missed:
                    reader.missed, said = 0, f"{missed} events were dropped, because this client reads too slowly"
                    yield _frame(Missed(said, at=self._bench.now(), count=missed))
                elif reader.waiting:
                    yield _frame(reader.waiting.popleft())
                else:
                    reader.news.clear()
                    await woken(reader.news, KEEP_ALIVE)
                    if not (reader.waiting or self._closed):
                        yield ": still here\n\n"
        finally:
            self._readers.remove(reader)


def _frame(event: Event) -> str:
    return f"data: {scrub(json.dumps(EventReply.model_validate(event).model_dump(mode='json')))}\n\n"
