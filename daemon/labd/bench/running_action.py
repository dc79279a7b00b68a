"""One action's turn on the bench: its entry in the journal, its clock, and its right to go on."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from labd.bench.session import PAUSE, Hold, Session
from labd.bench.supervisor import STALL
from labd.core.errors import Refused
from labd.store.rows import Entry, Event, Question, QuestionKind

if TYPE_CHECKING:
    from labd.bench.bench import Bench

Outcome = Literal["done", "refused", "failed", "stopped"]


class RunningAction:
    """A `manual` action comes from outside a procedure: it passes a pause, and is refused where another would wait."""

    def __init__(self, bench: "Bench", session: Session, entry: Entry, *, manual: bool) -> None:
        self.bench, self.session, self.entry, self.manual = bench, session, entry, manual

    def save(self) -> None:
        """Note the entry, with its `progress`. Call `bench.recorder.sync` as well if a restart must not miss it."""
        self.bench.recorder.save(self.bench.store.journal, self.entry.id, self.entry)

    def announce(self) -> None:
        entry = self.entry
        data = {
            "id": entry.id,
            "action": entry.kind,
            "status": entry.status,
            "step": entry.step,
            "arguments": entry.arguments,
        }
        self.bench.recorder.announce(
            Event(entry.bench, entry.run, self.bench.now(), "action", entry.message, entry.actor, data)
        )

    def finish(self, status: Outcome, message: str) -> None:
        self.entry.status, self.entry.message, self.entry.ended, self.entry.progress = (
            status,
            message,
            self.bench.now(),
            {},
        )
        self.save()
        self.announce()

    @property
    def _hold(self) -> Hold | None:
        return next((hold for key, hold in self.session.holds.items() if not (self.manual and key == PAUSE)), None)

    @property
    def held(self) -> bool:
        """Doses stop and clocks stand still while this is true."""
        return self._hold is not None or self.session.parked

    async def ready(self) -> None:
        """Return once nothing holds the session, its outputs stand, and its interlocks can see."""
        while self.held or self.bench.supervisor.blind(self.session):
            if self.manual and self._hold:
                raise Refused("held", f"the bench is held: {self._hold.reason}")
            if self.manual and self.session.parked and self.session.run:
                raise Refused("held", f"run {self.session.run} has waited so long that the bench was made safe")
            await self.bench.supervisor.beat()

    async def tick(self, longest: float = math.inf) -> float:
        """Wait for the next readings. Returns the seconds that count: none while held, or while labd was stopped."""
        await self.ready()
        pause, began = min(longest, self.bench.supervisor.period), self.bench.now()
        await asyncio.sleep(pause)
        passed = self.bench.now() - began
        return 0.0 if self.held or passed > pause + STALL else max(passed, pause)

    async def elapse(self, seconds: float) -> None:
        """Let this much time count, going on from where a restart found it."""
        progress = self.entry.progress
        while (left := seconds - progress.get("elapsed", 0.0)) > 1e-6:
            progress["elapsed"] = seconds - left + await self.tick(left)
            self.save()

    @contextmanager
    def working(self, change: int = 1) -> Iterator[None]:
        self.session.working += change
        try:
            yield
        finally:
            self.session.working -= change

    async def ask(
        self, key: str, kind: QuestionKind, message: str, timeout: float, wants: dict[str, str], subject: str = ""
    ) -> Question:
        """Wait for a person. After a restart the same `key` finds the same question, deadline and answer."""
        question = await self.bench.questions.post(key, self.entry.run, kind, message, timeout, wants, subject)
        with self.working(-1):
            try:
                return await self.bench.questions.wait(question)
            finally:
                if not self.bench.closing:
                    self.bench.questions.withdraw(question)
