"""PLACEHOLDER"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from labd.service.service import Service


@asynccontextmanager
async def notifying(service: Service) -> AsyncIterator[None]:
    yield
