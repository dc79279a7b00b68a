"""Alerts: `book` decides who is notified when, `wording` writes the message and `contacts` sends it."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from labd.core.background import beside, detached
from labd.service.alerts.contacts import load_contacts
from labd.service.alerts.dispatcher import Dispatcher
from labd.service.alerts.heartbeat import send_heartbeats
from labd.service.service import Service


@asynccontextmanager
async def alerting(service: Service) -> AsyncIterator[None]:
    """Send alerts and heartbeats during the block. An unset or unusable address raises FileError at the start."""
    config = service.lab.alerts
    async with AsyncExitStack() as stack:
        if config.addresses and (config.simulated or not service.simulated):
            contacts, heartbeat = await detached(lambda: load_contacts(service.lab))
            if contacts:
                await stack.enter_async_context(Dispatcher(service, contacts).running())
            if heartbeat:
                await stack.enter_async_context(beside(send_heartbeats(service, heartbeat)))
        yield
