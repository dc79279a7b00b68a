"""A run as the agent sees it from the main loop. Each method is one call to the bench, and is safe to replay."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from labd.actions.base import Action
from labd.bench.bench import Bench
from labd.bench.runtime.thread import BenchThread
from labd.core.events import Event
from labd.core.question import Question, QuestionKind
from labd.core.reading import Reading
from labd.core.status import Status
from labd.experiment.experiment import Experiment
from labd.experiment.runner import Runner
from labd.store.rows import Entry, Parameters, Run, Trial

T = TypeVar("T")


@dataclass(frozen=True)
class Present:
    """The bench at this moment."""

    at: float
    readings: dict[str, Reading]  # by channel; the counted ones give levels and volumes dosed
    outputs: dict[str, dict[str, Any]]  # by instrument: `to` in °C, `control`, and the other setpoints' `values`


class Execution:
    """Once the run has been tripped or aborted, any method that acts raises that error; let it pass."""

    def __init__(self, thread: BenchThread, bench: Bench, experiment: Experiment, run: Run) -> None:
        self.experiment, self.run, self.lab, self.store = experiment, run, bench.lab, bench.store
        self.on_status: Callable[[Status], None] = lambda status: None  # called on the bench's loop
        self.runner = Runner(bench, experiment, run)
        self.task_results = self.runner.task_results
        self._thread, self._bench = thread, bench

    async def _call(self, work: Callable[[], Awaitable[T]]) -> T:
        return await self._thread.call(work, self.run)

    def now(self) -> float:
        """UTC by the bench's clock, which on a simulated bench stands still between calls."""
        return self._bench.now()

    def report(self, status: Status) -> None:
        """Say what the agent is doing. Holds and pauses show by themselves."""
        self._thread.loop.call_soon_threadsafe(self.on_status, status)

    def emit(self, event: Event) -> None:
        """Put an event on the run's record, and tell the log, the page and the metrics."""
        event.run = self.run.id
        self._thread.loop.call_soon_threadsafe(self._bench.recorder.emit, event)

    async def trial(self, step: int, call: int, parameters: Parameters, decider: str) -> Trial:
        """One trial with its cleanup. `call` is its place in the step. A failure is in the Trial, not raised."""
        return await self._call(lambda: self.runner.trial(step, call, parameters, decider))

    async def act(self, step: int, call: int, action: Action, decider: str) -> Entry:
        """One action. A refusal or failure is in the Entry, not raised. Its readings are in the store on return."""
        return await self._call(lambda: self.runner.act(step, call, action, decider))

    async def record(self, **details: Any) -> None:
        """Put these among the run's details, on the disk."""

        async def work() -> None:
            vars(self.run.details).update(details)
            self._bench.recorder.save(self.store.runs, self.run.id, self.run)
            await self._bench.recorder.sync()

        await self._call(work)

    async def unheld(self) -> bool:
        """Return once the run is neither paused nor held for a person. Tells whether it had a hold."""
        session = self.runner.session
        if held := bool(session.holds or session.over):
            await self._call(self.runner.unheld)
        return held

    async def hold(self, key: str, reason: str, remedy: str) -> None:
        """Hold for a person, with the bench safe, until they let the run go on. Each `key` holds only once."""

        async def work() -> None:
            self.runner.session.hold_once(key, reason, remedy)
            await self.runner.unheld()

        await self._call(work)

    async def hold_for_now(self, key: str, reason: str, remedy: str) -> None:
        """Show the run as held by something that will pass without a person, until `lift`. It does not wait."""
        await self._thread.do(lambda: self.runner.session.hold(key, reason, remedy, by_person=False))

    async def lift(self, key: str) -> None:
        await self._thread.do(lambda: self.runner.session.lift(key))

    async def approval(self, step: int, message: str, timeout: float) -> Question:
        """Ask for a step's approval and wait. Only the status `yes` means yes."""
        return await self._ask(step, "approval", message, timeout, {})

    async def proposal(self, step: int, timeout: float) -> Question:
        """Wait for an external decider. With the status `yes`, the answer is a trial that has been checked."""
        wants = {name: each.unit.text for name, each in self.experiment.file.parameters.items()}
        return await self._ask(step, "proposal", f"Propose the trial of step {step}", timeout, wants)

    async def _ask(
        self, step: int, kind: QuestionKind, message: str, timeout: float, wants: dict[str, str]
    ) -> Question:
        async def work() -> Question:
            questions, key = self._bench.questions, f"{self.run.id}/{step}/{kind}"
            with self.runner.session.interruptible():
                return await questions.wait(await questions.post(key, self.run.id, kind, message, timeout, wants))

        return await self._call(work)

    async def teardown(self) -> None:
        """Raises Failed. Called again, it gives the same outcome and does nothing twice."""
        await self._call(self.runner.teardown)

    async def analyse(self) -> None:
        await self._call(self.runner.analyse)

    async def results(self, pending: int = 0, until: float = math.inf) -> None:
        """Return once at most `pending` trials await a late result, or at the time `until`."""

        async def work() -> None:
            awaited = partial(self.store.trials.with_status, self.run.id, "pending")
            with self.runner.session.interruptible():
                while self.now() < until and len(await self._bench.recorder.read(awaited)) > pending:
                    await self._bench.beat.wait()

        await self._call(work)

    async def present(self) -> Present:
        def look() -> Present:
            outputs = {name: output.stored() for name, output in self.runner.session.outputs.items()}
            readings = {name: self._bench.channels.reading(name) for name in self.lab.channels}
            return Present(self.now(), readings, outputs)

        return await self._thread.do(look)
