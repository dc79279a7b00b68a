"""Turns events into alerts and sends them. Each contact has its own task, so a slow one delays no other."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from labd.bench.safe import PATIENCE
from labd.core import events
from labd.core.background import beside, detached, woken
from labd.core.errors import LabdError, StoreError
from labd.records.outcome import three_lines
from labd.service.alerts.book import Alert, Book
from labd.service.alerts.causes import going_safe, stands
from labd.service.alerts.contacts import Contact
from labd.service.alerts.wording import Part, compose
from labd.service.service import Service

GATHER = 1.0  # s to wait for related events, which then share one message
FIRST_RETRY, LONGEST_RETRY = 10.0, 300.0  # s
DISK_TIMEOUT = 2.0  # s
FLUSH_TIMEOUT = 10.0  # s for which an exit waits for unsent alerts; the bench is safe by then
LOOK_BACK = 14 * 86400.0  # s of the record that a start searches for open alerts


class Dispatcher:
    """Uses the main loop's clock, which is real time even for a simulated bench."""

    def __init__(self, service: Service, contacts: list[Contact]) -> None:
        self._service, self._contacts = service, contacts
        self._book = Book(service.lab.alerts.escalate)
        self._now = asyncio.get_running_loop().time
        self._wake = [asyncio.Event() for _ in contacts]
        self._sending = [asyncio.Lock() for _ in contacts]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._restore()
        self._service.listeners.append(self._notice)
        async with AsyncExitStack() as stack:
            for contact in range(len(self._contacts)):
                await stack.enter_async_context(beside(self._serve(contact)))
            stack.push_async_callback(self._flush)
            yield

    async def _restore(self) -> None:
        """Restore the alerts that an earlier process left open, and who was notified, from the recorded events."""
        bench = self._service.bench
        kinds = [each for each in events.KINDS.values() if each.spec.settles or (each.alert and each.alert.lasting)]
        kinds += [events.Alerted, events.Acknowledged]
        for event in await asyncio.to_thread(bench.store.events.since, bench.name, bench.now() - LOOK_BACK, kinds):
            when = self._now() - max(bench.now() - event.at, 0.0)
            self._enter(event, when)
            if isinstance(event, events.Alerted):
                for alert in filter(None, map(self._book.alerts.get, event.causes)):
                    alert.told[event.contact - 1] = (when, alert.count)
        status = await self._service.status()
        alerts = self._book.alerts.values()
        self._book.settle(*(each.cause for each in alerts if not (each.open and stands(each.event, status))))

    def _notice(self, event: events.Event) -> None:
        if self._enter(event, self._now()):
            for wake in self._wake:
                wake.set()

    def _enter(self, event: events.Event, when: float) -> bool:
        """Update the book. Returns whether the event is an alert."""
        if found := event.topic():
            self._book.note(found, event, when, needs_person=event.needs_person)
        elif isinstance(event, events.Acknowledged):
            self._book.acknowledge()
        elif event.spec.settles and event.actor != "labd":
            self._book.settle(event.topic_as(event.spec.settles) or "")
        return found is not None

    async def _serve(self, contact: int) -> None:
        await self._service.ready.wait()
        retry = FIRST_RETRY
        while True:
            if due := await self._due(contact):
                await self._gather()
            if not due or await self._send(contact):
                retry = FIRST_RETRY
                await woken(self._wake[contact], min(self._book.escalate / 4, 5.0) if self._book.alerts else None)
            else:
                for later in self._wake[contact + 1 :]:
                    later.set()
                await woken(self._wake[contact], retry)
                retry = min(2 * retry, LONGEST_RETRY)

    async def _gather(self) -> None:
        """Wait for related events and for the instruments to confirm, so that one message can say it all."""
        deadline = self._now() + PATIENCE
        await asyncio.sleep(GATHER)
        while self._now() < deadline and going_safe(await self._service.status()):
            if any(each.open and isinstance(each.event, events.Unconfirmed) for each in self._book.alerts.values()):
                return
            await asyncio.sleep(GATHER / 4)

    async def _flush(self) -> None:
        """Send what is due before an exit. Once a contact has used its share of the time, the next is tried too."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_TIMEOUT), asyncio.TaskGroup() as group:
                for contact in range(len(self._contacts)):
                    sending = group.create_task(self._send(contact, at_once=True))
                    await asyncio.wait([sending], timeout=FLUSH_TIMEOUT / len(self._contacts))
                    if not sending.done():
                        self._book.unreachable.add(contact)

    async def _send(self, contact: int, *, at_once: bool = False) -> bool:
        """Send one contact all that is due. Returns False if that failed and has to be retried."""
        async with self._sending[contact]:
            if not (due := await self._due(contact, at_once=at_once)):
                return True
            counts = [alert.count for alert in due]
            parts = [Part(each.event, each.untold(contact), await self._outcome(each.event)) for each in due]
            escalates = contact + 1 < len(self._contacts) and not at_once and any(alert.open for alert in due)
            status = await self._service.status()
            message = compose(parts, status, self._service.lab, escalated=contact > 0, escalates=escalates)
            name = self._contacts[contact].name
            if failure := await detached(partial(self._contacts[contact].send, message)):
                if contact not in self._book.unreachable:
                    self._book.unreachable.add(contact)
                    await self._record(events.AlertFailed(f"cannot reach {name}: {failure}", contact=contact + 1))
                return False
            self._book.unreachable.discard(contact)
            for alert, count in zip(due, counts, strict=True):
                alert.told[contact] = (self._now(), count)
            causes = [alert.cause for alert in due]
            kinds = ", ".join(dict.fromkeys(alert.event.kind.replace("_", " ") for alert in due))
            await self._record(events.Alerted(f"{name} was told of: {kinds}", contact=contact + 1, causes=causes))
            return True

    async def _due(self, contact: int, *, at_once: bool = False) -> list[Alert]:
        if not self._book.alerts:
            return []
        status = await self._service.status()
        for alert in list(self._book.alerts.values()):
            alert.over = not stands(alert.event, status)
            if alert.over and isinstance(alert.event, events.Asked | events.LinkLost):
                self._book.settle(alert.cause)
        self._book.tidy(self._now())
        return self._book.due(contact, self._now(), at_once=at_once)

    async def _outcome(self, event: events.Event) -> list[str]:
        """The three-line outcome of a run that has ended. Empty for other events, or if the disk is slow or failing."""
        store = self._service.store
        if isinstance(event, events.RunEnded) and not self._service.bench.recorder.failure:
            with suppress(LabdError, TimeoutError):
                async with asyncio.timeout(DISK_TIMEOUT):
                    return await asyncio.to_thread(lambda: three_lines(store, store.run(str(event.run))))
        return []

    async def _record(self, event: events.Event) -> None:
        service, bench = self._service, self._service.bench

        def emit() -> bool:
            event.at = bench.now()
            (bench.recorder.announce if bench.closing else bench.recorder.emit)(event)
            return not bench.closing

        if not await service.thread.do(emit):  # the recorder has written for the last time, or is about to
            with suppress(StoreError):
                await detached(lambda: service.store.events.save(bench.name, event))
