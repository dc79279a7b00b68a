"""PLACEHOLDER"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from labd.service.service import Service


@asynccontextmanager
async def watching_inbox(service: Service) -> AsyncIterator[None]:
    yield
