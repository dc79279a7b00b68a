"""One run from its turn in the queue to its ending, which is always the safe state."""

import asyncio
from importlib import import_module

import structlog

from labd.bench.bench import Bench
from labd.bench.runtime.thread import BenchThread
from labd.bench.session import RESUME_ADVICE
from labd.core import events
from labd.core.errors import Closing, Failed, LabdError
from labd.core.status import Ending, Status
from labd.experiment.execution import Execution
from labd.experiment.experiment import Experiment
from labd.experiment.forecast import expected_duration
from labd.runs.ending import end_run, ending_for, set_status
from labd.store.rows import Run

log = structlog.get_logger()


class Lifecycle:
    """Carries out one run. Its status is changed only on the bench's event loop."""

    def __init__(self, thread: BenchThread, bench: Bench, experiment: Experiment, run: Run) -> None:
        self.run, self.experiment = run, experiment
        self._thread, self._bench = thread, bench
        self._execution = Execution(thread, bench, experiment, run)
        self._execution.on_status = self._set_activity
        self._runner = self._execution.runner
        self._activity = Status.ACTING

    async def conduct(self) -> None:
        """Carry out the run and record its ending. If cancelled, the run is left for the next process to continue."""
        self._main = asyncio.get_running_loop()
        self._work = asyncio.create_task(self._carry_out())
        try:
            ending = await self._work
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            ending = ending_for(self._bench, self._runner.session.over)
        except Closing:
            return
        except LabdError as error:
            ending = ending_for(self._bench, error)
        except Exception as error:
            log.exception("run failed", run=self.run.id)
            ending = Ending(Status.FAILED, f"labd failed internally: {error!r}")
        finishing = asyncio.create_task(self._thread.call(lambda: self._finish(ending)))
        try:
            await asyncio.shield(finishing)
        finally:
            await asyncio.wait([finishing])  # a shutdown waits for it, so that the record says how the run ended

    async def _carry_out(self) -> Ending:
        # LangGraph takes seconds to import, and the main loop must go on reading requests, such as a stop.
        agent = await asyncio.to_thread(import_module, "labd.agent.conducting")

        if decided := self.run.details.ending:  # labd died while it was making the bench safe
            return decided
        if self.run.details.forecast is None:
            self.run.details.forecast = await asyncio.to_thread(expected_duration, self.experiment)
        await self._thread.call(self._begin, self.run)
        await self._thread.call(self._runner.setup, self.run)
        ending: Ending = await agent.conduct(self._execution)
        if ending.status == Status.COMPLETED:
            self._execution.report(Status.ACTING)
            await self._execution.analyse()
            try:
                await self._execution.teardown()
            except Failed as error:
                return Ending(Status.FAILED, f"{ending.reason}, but then the teardown failed: {error}")
            await self._thread.call(self._wait_while_paused, self.run)
        return ending

    async def _wait_while_paused(self) -> None:
        """Wait out a pause before the run ends: someone may be working at the bench, so the next run must not start."""
        while events.PAUSE in self._runner.session.holds:
            await self._bench.beat.wait()

    async def _begin(self) -> None:
        bench, run = self._bench, self.run
        continuing = bench.sessions.get(run.id) is not None
        if run.started and not continuing:
            raise Failed("the record no longer says how this run left the bench, so it cannot be continued")
        if continuing and (gone := set(run.details.claims) - self.experiment.claims):
            raise Failed(f"it no longer fits the lab file: it was using {', '.join(sorted(gone))}")
        needed = [bench.instruments[name] for name in self.experiment.needs]
        silent = [each for each in needed if not await each.answers()]
        missing = "; ".join(f"{each.name}: {each.error}" for each in silent)
        if silent and not continuing:
            raise Failed(f"cannot reach {missing}. `labd check --connect` gives the likely cause")
        claims = self.experiment.claims
        while not continuing and not bench.sessions.free(claims):
            # A lease got in first, and may have left something for a person.
            await bench.beat.wait()
        run.started, run.details.claims = run.started or bench.now(), sorted(claims)
        run.details.instruments = {each.name: each.identity for each in needed}
        run.details.calibrations = bench.calibrations.listed()
        bench.recorder.listeners.append(self._notice)
        bench.recorder.save(bench.store.runs, run.id, run)  # reaches the disk with the session, or not at all
        await self._runner.open()
        session = self._runner.session
        session.on_over = lambda: self._main.call_soon_threadsafe(self._work.cancel)
        if session.over:
            raise session.over
        if not continuing and run.status == Status.PAUSED:  # while it was starting
            session.hold(events.PAUSE, run.reason, "`labd resume` lets it go on.")
        if silent:
            session.hold("unreachable", f"cannot reach {missing}", RESUME_ADVICE, cold=True)
        if continuing:
            bench.recorder.emit(
                events.RunContinued(f"{run.name} goes on from where it was before the restart", run=run.id)
            )
        else:
            bench.recorder.emit(
                events.RunStarted(f"{run.name}, decided by: {run.decider}", run=run.id, actor=run.actor)
            )
        self._update_status()

    async def _finish(self, ending: Ending) -> None:
        if self._notice in self._bench.recorder.listeners:
            self._bench.recorder.listeners.remove(self._notice)
        await end_run(self._bench, self.run, ending)

    def _set_activity(self, status: Status) -> None:
        self._activity = status
        self._update_status()

    def _notice(self, event: events.Event) -> None:
        if event.run != self.run.id:
            return
        if isinstance(event, events.Hold | events.Lifted):
            self._update_status()
        elif isinstance(event, events.Answered) and event.question.kind == "result":
            self._bench.background.spawn(self._runner.result_came(event.question.id))

    def _update_status(self) -> None:
        """Update the run's status. A hold or a pause takes precedence over what the agent is doing."""
        session = self._bench.sessions.get(self.run.id)
        if session is None or self.run.status.ended:
            return
        others = [hold.reason for key, hold in session.holds.items() if key != events.PAUSE]
        if others:
            set_status(self._bench, self.run, Status.HELD, "; ".join(others))
        elif session.holds:
            set_status(self._bench, self.run, Status.PAUSED, session.holds[events.PAUSE].reason)
        else:
            set_status(self._bench, self.run, self._activity, "")
