"""The queue of unfinished runs. Runs that need different instruments and containers go in parallel."""

import asyncio
import platform
from dataclasses import replace
from importlib.metadata import version

from labd.bench.bench import Bench
from labd.bench.runtime.thread import BenchThread
from labd.core import events
from labd.core.errors import Aborted, InputError, NotFound
from labd.core.status import Ending, Status
from labd.experiment.experiment import Experiment
from labd.experiment.loading import parse_experiment
from labd.runs.lifecycle import Lifecycle, end_run, set_status
from labd.store.rows import Details, OtherTrial, Run

MAX_QUEUED = 200
SHUT_DOWN = "labd was shut down; the run goes on when labd starts again"


class Queue:
    """Starts, pauses and ends runs. Call it on the main loop."""

    def __init__(self, thread: BenchThread, bench: Bench, *, simulated: bool) -> None:
        self._thread, self._bench, self._simulated = thread, bench, simulated
        self.runs = {run.id: run for run in bench.store.runs.unfinished(bench.name)}
        self.active: dict[str, asyncio.Task[None]] = {}
        self._admitted: dict[str, Experiment] = {}  # the runs that this process is to carry out
        self._changed, self._ending = asyncio.Event(), asyncio.Lock()

    async def submit(self, experiment: Experiment, actor: str, seed: int = 0) -> Run:
        if len(self.runs) >= MAX_QUEUED:
            raise InputError(f"the queue is full at {MAX_QUEUED} runs; wait for one to end, or abort one")
        bench, versions = self._bench, {"labd": version("labd"), "python": platform.python_version()}
        details = Details(experiment.all_units, experiment.goal, sorted(experiment.claims), versions)
        earlier, said = await asyncio.to_thread(self._warm_start, experiment)
        if experiment.file.shared:
            from labd.campaign.sharing import enrol

            details.shared = await enrol(experiment, simulated=self._simulated)
        run = Run(
            bench=bench.name,
            simulated=self._simulated,
            name=experiment.name,
            kind=experiment.kind,
            decider=experiment.decider,
            seed=seed,
            actor=actor,
            created=bench.now(),
            file=experiment.path,
            experiment=experiment.text,
            lab=bench.lab.alerts.conceal(bench.lab.document.text),
            details=details,
        )
        await asyncio.to_thread(self._add, run, earlier)
        self.runs[run.id] = run
        submitted = events.Submitted(f"{run.name} was queued{said}", run=run.id, actor=actor)
        await self._thread.do(lambda: bench.recorder.emit(submitted))
        self._admit(run, experiment)
        return run

    def _warm_start(self, experiment: Experiment) -> tuple[list[OtherTrial], str]:
        if not experiment.file.warm_start:
            return [], ""
        from labd.campaign.warm_start import describe, earlier_trials

        earlier = earlier_trials(experiment, self._bench.store, simulated=self._simulated)
        return earlier, f", with a {describe(experiment, earlier)}"

    def _add(self, run: Run, earlier: list[OtherTrial]) -> None:
        store = self._bench.store
        with store.database.transaction():
            store.runs.add(run)
            for trial in earlier:
                store.other_trials.save(replace(trial, run=run.id))

    async def continue_unfinished(self) -> None:
        """Continue every run that an earlier process left unfinished, under the current lab file."""
        for run in sorted(self.runs.values(), key=lambda run: run.started is None):
            try:
                self._admit(run, parse_experiment(run.experiment, self._bench.lab, run.file))
            except InputError as error:
                await self._end(run, Ending(Status.FAILED, f"it no longer fits the lab file: {error}"))

    async def continue_or_submit(self, experiment: Experiment, actor: str, seed: int = 0) -> Run:
        """Continue this experiment's unfinished run, or else abort those that conflict with it and submit a new one."""
        for run in sorted(self.runs.values(), key=lambda run: run.started is None):
            if run.experiment == experiment.text and (run.started or run.status == Status.QUEUED):
                self._admit(run, experiment)
                return run
        self._bench.trips.refuse_if_tripped()
        for run in list(self.runs.values()):
            if run.file == experiment.path:
                await self._end(run, Ending(Status.ABORTED, "not continued: its file was edited or run anew"))
            elif run.started and experiment.claims.intersection(run.details.claims):
                await self._end(run, Ending(Status.ABORTED, f"not continued: {experiment.name} took its instruments"))
        return await self.submit(experiment, actor, seed)

    def _admit(self, run: Run, experiment: Experiment) -> None:
        self._admitted[run.id] = experiment
        self.advance()

    def advance(self) -> None:
        """Start each run whose turn it is. None overtakes an earlier one that needs the same things."""
        bench, taken = self._bench, set[str]()
        for run in self.runs.values():
            if run.id not in self._admitted or (run.status == Status.PAUSED and not run.started):
                continue
            experiment = self._admitted[run.id]
            owned = any(session.claims & experiment.claims for session in bench.sessions.values())
            busy = any(self._admitted[other].claims & experiment.claims for other in self.active)
            free = not (bench.trip or owned or busy or taken & experiment.claims)
            if run.id not in self.active and (run.started or free) and not bench.closing:
                self.active[run.id] = asyncio.create_task(Lifecycle(self._thread, bench, experiment, run).conduct())
                self.active[run.id].add_done_callback(lambda _, run=run: self._done(run))  # type: ignore[misc]
            taken |= experiment.claims

    def _done(self, run: Run) -> None:
        self.active.pop(run.id, None)
        if run.status.ended:
            self.runs.pop(run.id, None)
        self._admitted.pop(run.id, None)
        self._changed.set()
        self.advance()

    def notice(self, event: events.Event) -> None:
        if isinstance(event, events.Cleared | events.Released):
            self.advance()
        self._changed.set()

    def pause_waiting(self, reason: str) -> None:
        """Pause the queued runs, so that none starts just because a trip was cleared. Call on the bench's loop."""
        for run in list(self.runs.values()):
            if run.status == Status.QUEUED and run.id not in self.active:
                set_status(self._bench, run, Status.PAUSED, f"{reason}; `labd resume {run.id}` queues it again")

    async def wait(self, run: Run, *, until_held: bool = False) -> None:
        """Wait until the run has ended or, with `until_held`, until it needs a person."""

        def held() -> bool:
            session = self._bench.sessions.get(run.id)
            holds = list(session.holds.values()) if session and session.left is None else []
            if self._bench.trip and run.id not in self.active:
                return True
            return run.status == Status.HELD and any(hold.by_person and hold.key != events.PAUSE for hold in holds)

        while run.id in self.runs and not (until_held and held()):
            self._changed.clear()
            await self._changed.wait()

    def find(self, reference: str | None) -> Run:
        """The unfinished run with this id or name; with none, the only one that has begun."""
        runs = list(self.runs.values())
        if reference:
            found = [run for run in runs if reference in (run.id, str(run.number), run.name)]
        else:
            found = [run for run in runs if run.started] or runs
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"name one of the runs: {', '.join(f'{run.id} ({run.name})' for run in found)}")
        if reference:
            raise NotFound("unfinished run", reference, self.runs)
        raise InputError("no run is under way")

    async def pause(self, run: Run, actor: str) -> None:
        def work() -> None:
            if session := self._bench.sessions.get(run.id):
                session.hold(events.PAUSE, f"paused by {actor}", "`labd resume` lets it go on.", actor=actor)
            elif run.status.ended:
                raise InputError(f"{run.id} has ended")
            else:
                set_status(self._bench, run, Status.PAUSED, f"paused by {actor}")
                paused = events.Hold(run.reason, run=run.id, actor=actor, key=events.PAUSE, remedy="", by_person=True)
                self._bench.recorder.emit(paused)

        await self._thread.do(work)
        await self._thread.call(self._bench.recorder.try_sync)
        self.advance()

    async def resume(self, run: Run, actor: str) -> None:
        def work() -> None:
            session = self._bench.sessions.get(run.id)
            if not session and run.status == Status.PAUSED:
                set_status(self._bench, run, Status.QUEUED, "")
                self._bench.recorder.emit(events.Lifted("queued again", run=run.id, actor=actor, key=events.PAUSE))
            elif not (session and session.release(actor)):
                left = " ".join(f"{hold.reason}. {hold.remedy}" for hold in session.holds.values()) if session else ""
                raise InputError(f"{run.id} is held: {left}" if left else f"{run.id} is not paused or held")

        await self._thread.do(work)
        await self._thread.call(self._bench.recorder.sync)
        self.advance()

    async def abort(self, run: Run, actor: str) -> None:
        """End a run in the safe state, without its cleanup."""
        reason = f"aborted by {actor}"

        def end_session() -> bool:
            session = self._bench.sessions.get(run.id)
            if session and session.left is None:
                session.end(Aborted(reason))
            return bool(session and session.left is None)

        await self._thread.do(lambda: self._bench.recorder.emit(events.Abort(reason, run=run.id, actor=actor)))
        if await self._thread.do(end_session):
            await self.wait(run)
        elif not run.status.ended:
            if run.id in self.active:
                await self._cancel([self.active[run.id]])
            self._admitted.pop(run.id, None)
            await self._end(run, Ending(Status.ABORTED, reason))

    async def _end(self, run: Run, ending: Ending) -> None:
        async with self._ending:
            if not run.status.ended:  # it may have been ending already, or been aborted twice
                await self._thread.call(lambda: end_run(self._bench, run, ending))
        self._done(run)

    async def _cancel(self, tasks: list[asyncio.Task[None]]) -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def close(self) -> None:
        """Stop working on the runs, and leave them to be continued."""
        runs = [self.runs[name] for name in self.active]
        await self._cancel(list(self.active.values()))

        def mark() -> None:
            for run in runs:
                if run.started and not run.status.ended and run.status not in (Status.HELD, Status.PAUSED):
                    set_status(self._bench, run, Status.PAUSED, SHUT_DOWN)

        await self._thread.do(mark)
