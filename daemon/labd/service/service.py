"""One process in charge of one bench: `labd serve`, `labd run`, or a command that works without a daemon."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import structlog

from labd.bench.bench import Bench
from labd.bench.naming import bench_name
from labd.bench.recorder import PROMPT
from labd.bench.runtime.beat import STALL
from labd.bench.runtime.thread import BenchThread, Caller
from labd.bench.runtime.virtual import Pace
from labd.bench.tripping import Stopped
from labd.calibration.procedure import calibrate
from labd.calibration.steps import Progress, Step
from labd.config.instrument import InstrumentConfig
from labd.config.lab import Lab
from labd.core import events
from labd.core.background import detached
from labd.core.errors import InputError
from labd.core.quantity import convert
from labd.core.question import SUBMISSION, Question, QuestionKind
from labd.runs.manual_actions import ManualActions
from labd.runs.queue import Queue
from labd.runs.results import Results
from labd.service.status import BenchStatus, bench_status
from labd.store.file import NAME
from labd.store.folder import LAB_COPY, locked
from labd.store.marks import STOPPED, mark_restored
from labd.store.store import Store, make_private

if TYPE_CHECKING:
    from labd.service.simulation import SimulatedBench

log = structlog.get_logger()

# `daemon` continues every unfinished run, `one_run` only what it is given, and `offline` touches no instrument.
Mode = Literal["daemon", "one_run", "offline"]
MAX_NOTE = 1000  # characters
LOST = "the record was missing, so levels, limits used up and unfinished runs are forgotten"


class Service:
    """Everything that a client can ask of the bench. Call it on the main loop. `actor` is who asks, for the record."""

    def __init__(self, thread: BenchThread, bench: Bench, world: "SimulatedBench | None", mode: Mode) -> None:
        self.thread, self.bench, self.world, self.mode = thread, bench, world, mode
        self.lab, self.store = bench.lab, bench.store
        self.simulated = world is not None or bench.lab.simulated is not None
        self.queue = Queue(thread, bench, simulated=self.simulated)
        self.listeners: list[Callable[[events.Event], None]] = [self.queue.notice]  # called on the main loop
        self.unconfirmed: list[str] = []  # once it has closed: instruments that did not confirm the safe state
        self.ready = asyncio.Event()  # until then, only `status` and `stop` may be asked for
        self.checking = asyncio.Lock()  # one file at a time: each further thread takes the CPU from a stop
        self.simulating = asyncio.Lock()  # likewise
        self._closing: asyncio.Task[None] | None = None
        self.results = Results(bench)
        self.manual = ManualActions(thread, bench)
        self._main = asyncio.get_running_loop()
        bench.recorder.listeners.append(self._relay)
        thread.pace = self._pace

    async def start(self, departed: Mapping[str, InstrumentConfig] = {}) -> None:
        """`departed` are instruments that an earlier labd may have left on, and that the lab file no longer has."""
        bench, marks = self.bench, self.bench.marks.read()
        cut_short = await self.thread.do(lambda: bench.tripping.heed(marks))
        if self.mode != "offline":
            await self.thread.call(lambda: bench.start(departed))
            await asyncio.to_thread(bench.marks.reserve)
        if marks:
            await self.queue.end_all(cut_short)
            await self.thread.do(lambda: bench.recorder.marked.update(marks))
            await self.thread.call(bench.recorder.try_sync)
        if self.mode == "daemon":
            await self.queue.continue_unfinished()
        self.ready.set()

    async def close(self) -> None:
        """Leave the bench safe, and unfinished runs to be continued. It can be called again."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        # The instruments first: the runs may take a while to unwind, or hang on a disk.
        await self.thread.do(self.bench.begin_closing)
        await self.queue.close()
        self.unconfirmed = await self.thread.call(self.bench.close)

    def _relay(self, event: events.Event) -> None:
        if isinstance(event, events.Cleared):
            self.queue.pause_waiting("the bench was tripped")
        elif isinstance(event, events.NotReady | events.Ready):
            self.queue.hold_for_needs(event.actor)
        self._main.call_soon_threadsafe(self._notify_listeners, event)

    def _notify_listeners(self, event: events.Event) -> None:
        for listener in list(self.listeners):
            try:
                listener(event)
            except Exception:
                log.exception("listener failed")

    def _pace(self, callers: Collection[Caller]) -> Pace:
        """A simulated clock races only for a call that waits for the bench, not for a person or for the main loop."""
        if not callers:
            return Pace.REAL if self.mode == "daemon" and not self.queue.active else Pace.STILL
        for caller in callers:
            # At a shutdown, a call only waits to be cancelled.
            if caller is None or not (self.bench.closing or (self.world and self.world.waits(self.bench, caller))):
                return Pace.FAST
        return Pace.REAL

    def supervisor_lag(self) -> float:
        """Seconds by which the supervisor is overdue. It does not call into the bench's loop, which may be hung."""
        return max(self.bench.now() - self.bench.supervisor.last_beat - self.bench.beat.period, 0.0)

    def healthy(self) -> bool:
        """Whether the supervisor is watching the bench, tripped or not. The watchdog and heartbeat depend on it."""
        return self.ready.is_set() and self.supervisor_lag() <= STALL

    def refuse_further_runs(self) -> None:
        if self.mode != "daemon":
            raise InputError("this is `labd run`, which takes no further runs; use `labd serve` for a queue")

    async def status(self) -> BenchStatus:
        runs = list(self.queue.runs.values())
        return await self.thread.do(lambda: bench_status(self.bench, runs, simulated=self.simulated))

    async def stop(self, actor: str) -> Stopped:
        """The emergency stop."""
        bench = self.bench
        if not bench.closing:
            return await self.thread.call(lambda: bench.tripping.stop(actor))
        # The stop commands have been sent, and the record may be closed already.
        marking = detached(lambda: bench.marks.put(STOPPED, f"stop emergency stop by {actor}"))
        marked, _ = await asyncio.wait([asyncio.ensure_future(marking)], timeout=PROMPT)
        return Stopped(list(bench.safe.pending), [], any(each.result() for each in marked))

    async def clear(
        self, actor: str, which: str | None = None, delivered: str | None = None, *, everything: bool = False
    ) -> list[str]:
        """Clear what `which` names: an id, a pump, a vessel or a run. Returns a sentence for each thing cleared."""
        volume = None if delivered is None else convert(delivered, "mL")
        return await self.thread.call(lambda: self.bench.clear(actor, which, volume, everything=everything))

    async def refill(self, actor: str, container: str, volume: str | None = None) -> float:
        """Set the volume that a container holds now, by default the lab file's. Returns it in mL."""
        known = self.lab.containers.get(container)
        millilitres = convert(volume, "mL") if volume is not None else known.volume if known else 0.0
        await self.thread.call(lambda: self.bench.refill(actor, container, millilitres))
        return millilitres

    async def answer(self, actor: str, question: str | None, values: Mapping[str, str | float]) -> Question:
        """Answer a question, named by its id, its run or its sample. It needs no name if only one is open."""
        return await self.thread.call(lambda: self.results.answer(actor, question, values))

    async def decide(self, actor: str, reference: str | None, *, approve: bool) -> Question:
        """Approve a step, or say no to any question."""

        async def work() -> Question:
            questions = self.bench.questions
            question = questions.find(reference, ("approval",) if approve else get_args(QuestionKind))
            if approve and not reference and question.id.endswith(SUBMISSION):  # it may have come just now
                how = f"read it in `labd status`, then run `labd approve {question.run}`"
                raise InputError(f"what waits is an assistant's submission; {how}")
            questions.close(question, "yes" if approve else "no", actor)
            await self.bench.recorder.sync()
            return question

        return await self.thread.call(work)

    async def tell(self, actor: str, run: str | None, text: str) -> None:
        """Give a run's agent a note, which it keeps."""
        found = self.queue.find(run)
        if not 0 < len(text.strip()) <= MAX_NOTE:
            raise InputError(f"a note has 1 to {MAX_NOTE} characters")
        await self.thread.do(lambda: self.bench.recorder.emit(events.Note(text.strip(), run=found.id, actor=actor)))
        await self.thread.call(self.bench.recorder.sync)

    async def acknowledge(self, actor: str) -> None:
        """A person has seen the alerts so far. That stops their escalation; trips and holds stay in place."""
        await self.thread.do(lambda: self.bench.recorder.emit(events.Acknowledged("alerts acknowledged", actor=actor)))

    async def calibrate(self, actor: str, step: Step) -> Progress:
        done = await calibrate(self.thread, self.bench, partial(self.manual.act, by_person=True), actor, step)
        if self.simulated:  # the command line finds a daemon by its folder, whichever lab file was meant
            done.message += " This bench is simulated."
        return done


@asynccontextmanager
async def open_service(
    lab: Lab,
    folder: Path,
    mode: Mode,
    world: "SimulatedBench | None" = None,
    listeners: Sequence[Callable[[events.Event], None]] = (),
    start: bool = True,
) -> AsyncIterator[Service]:
    """A service with no server and no alerts. Leaving the block, in any way, leaves the bench safe."""
    async with AsyncExitStack() as stack:
        stack.enter_context(locked(make_private(folder)))
        if (folder / LAB_COPY).exists() and not (folder / NAME).exists():  # a real bench was driven from here
            mark_restored(folder, [bench_name(lab)], LOST)
        store = stack.enter_context(Store(folder, durable=world is None))
        thread = BenchThread(virtual=world is not None)
        stack.callback(thread.close)

        def build() -> Bench:
            if world is None:
                return Bench(lab, store, bench_name(lab))
            world.follow(thread.loop)
            bench = Bench(lab, store, world.name, open_transport=world.transport, utc=world.utc(), write_every=60)
            world.attend(bench)
            return bench

        service = Service(thread, await thread.do(build), world, mode)
        service.listeners += listeners
        try:
            if start:
                await service.start()
            yield service
        finally:
            await service.close()
