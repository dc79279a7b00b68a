"""PLACEHOLDER"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from labd.service.service import Service


@asynccontextmanager
async def serving(service: Service, listen: str, metrics: object) -> AsyncIterator[None]:
    yield
