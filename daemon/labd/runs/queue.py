"""The queue of unfinished runs. Runs that need different instruments and containers go in parallel."""

import asyncio
import platform
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version

from labd.bench.bench import Bench
from labd.bench.needs import NEED
from labd.bench.runtime.thread import BenchThread
from labd.bench.session_states import State
from labd.core import events
from labd.core.errors import Aborted, Closing, InputError, LabdError, NotFound, Refused, StoreError
from labd.core.status import Ending, Status
from labd.experiment.experiment import Experiment
from labd.experiment.loading import parse_experiment
from labd.runs.ending import end_run, ending_for, set_status
from labd.runs.later import comes_later, refusal_of, wait_for_its_turn, waits_for
from labd.runs.lifecycle import Lifecycle
from labd.store.marks import ABORTED
from labd.store.rows import Answer, Details, OtherTrial, Run

MAX_QUEUED = 200
_WAITING = (Status.QUEUED, Status.HELD)  # of a run that has not begun, and will as soon as it can
SHUT_DOWN = "labd was shut down; the run goes on when labd starts again"


class Queue:
    """Starts, pauses and ends runs. Call it on the main loop."""

    def __init__(self, thread: BenchThread, bench: Bench, *, simulated: bool) -> None:
        self._thread, self._bench, self._simulated = thread, bench, simulated
        self.runs = {run.id: run for run in bench.store.runs.unfinished(bench.name)}
        self.active: dict[str, asyncio.Task[None]] = {}
        self._admitted: dict[str, Experiment] = {}  # the runs that this process is to carry out
        self._unchecked: set[str] = set()  # and those that it is to once their files have been checked again
        self._later: dict[str, asyncio.Task[None]] = {}  # the runs that wait for a time, or for another run
        self._checking: asyncio.Task[None] | None = None
        self._changed, self._ending = asyncio.Event(), asyncio.Lock()

    async def submit(
        self,
        experiment: Experiment,
        actor: str,
        seed: int = 0,
        at: float | None = None,
        after: str | None = None,
        unapproved: str | None = None,
    ) -> Run:
        """It starts no sooner than `at` (UTC), and only once the run `after` has completed.

        With `unapproved`, which is its forecast, it waits for a person to approve it.
        """
        if len(self.runs) >= MAX_QUEUED:
            raise InputError(f"the queue is full at {MAX_QUEUED} runs; wait for one to end, or abort one")
        bench, versions = self._bench, {"labd": version("labd"), "python": platform.python_version()}
        details = Details(experiment.all_units, experiment.goal, sorted(experiment.claims), versions)
        details.station, details.not_before, details.design = experiment.station, at, experiment.design
        details.unapproved = unapproved
        details.answers = {name: vars(Answer(each.unit)) for name, each in experiment.file.answers.items()} or None
        details.after = after and (await asyncio.to_thread(bench.store.run, after)).id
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
            lab=bench.lab.public_text,
            details=details,
        )
        await asyncio.to_thread(self._add, run, earlier)
        self.runs[run.id] = run
        said += "".join(f"; {each}" for each in experiment.warnings)
        submitted = events.Submitted(f"{run.name} was queued{said}", run=run.id, actor=actor)
        await self._thread.do(lambda: bench.recorder.emit(submitted))
        await self._thread.do(self.hold_for_needs)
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
        """Continue every run that an earlier process left unfinished, under the current lab file.

        Checking a file can take a tenth of a second. So this returns once the runs that had begun are under way, and
        the queued ones are checked in the background, in their order.
        """
        self._unchecked = {run.id for run in self.runs.values()}
        for run in [run for run in self.runs.values() if run.started]:
            await self._check(run)
        await self._thread.do(self.hold_for_needs)

        async def check_the_queued() -> None:
            for run in [run for run in self.runs.values() if run.id in self._unchecked]:
                await self._check(run)

        self._checking = asyncio.create_task(check_the_queued())

    async def _check(self, run: Run) -> None:
        try:
            experiment = await asyncio.to_thread(parse_experiment, run.experiment, self._bench.lab, run.file)
        except InputError as error:
            await self._end(run, Ending(Status.FAILED, f"it no longer fits the lab file: {error}"))
        else:
            self._unchecked.discard(run.id)
            if run.id in self.runs and not run.status.ended:
                self._admit(run, experiment)

    async def end_all(self, errors: Mapping[str, LabdError]) -> None:
        """End those of these runs that are unfinished, before any is continued."""
        for run in [run for run in self.runs.values() if run.id in errors]:
            await self._end(run, ending_for(self._bench, errors[run.id]))

    async def continue_or_submit(self, experiment: Experiment, actor: str, seed: int = 0) -> Run:
        """Continue this experiment's unfinished run, or else abort those that conflict with it and submit a new one."""
        for run in sorted(self.runs.values(), key=lambda run: run.started is None):
            if run.experiment == experiment.text and (run.started or run.status in _WAITING):
                if not run.started:
                    self._bench.needs.refuse_if_blocking(experiment.claims)
                self._admit(run, experiment)
                return run
        self._bench.trips.refuse_if_tripped()
        for run in list(self.runs.values()):
            if (run.file, run.details.station) == (experiment.path, experiment.station):
                await self._end(run, Ending(Status.ABORTED, "not continued: its file was edited or run anew"))
            elif run.started and (experiment.claims - experiment.lab.shared).intersection(run.details.claims):
                await self._end(run, Ending(Status.ABORTED, f"not continued: {experiment.name} took its instruments"))
        self._bench.needs.refuse_if_blocking(experiment.claims)
        return await self.submit(experiment, actor, seed)

    def _admit(self, run: Run, experiment: Experiment) -> None:
        self._admitted[run.id] = experiment
        if comes_later(run) and run.id not in self._later and not self._bench.closing:
            self._later[run.id] = asyncio.create_task(self._start_later(run))
        self.advance()

    async def _start_later(self, run: Run) -> None:
        if run.details.unapproved and (why := await refusal_of(self._thread, self._bench, run, self._next_change)):
            self._admitted.pop(run.id, None)  # so that it cannot start, though it no longer comes later
            del self._later[run.id]
            await self._end(run, Ending(Status.ABORTED, why))
            return
        await wait_for_its_turn(
            self._thread, self._bench, run, lambda: self.wait(self.runs.get(run.details.after or ""))
        )
        del self._later[run.id]
        self.advance()

    def experiment_of(self, run: Run) -> Experiment:
        if run.id not in self._admitted:
            raise InputError(f"this labd is not carrying {run.id} out")
        return self._admitted[run.id]

    def advance(self) -> None:
        """Start each run whose turn it is. None overtakes an earlier one that needs the same things."""
        bench, taken = self._bench, set[str]()
        for run in self.runs.values():
            if (run.status == Status.PAUSED and not run.started) or run.id in self._later:
                continue
            if run.id not in self._admitted:
                taken.update(run.details.claims if run.id in self._unchecked else ())
                continue
            experiment = self._admitted[run.id]
            own = experiment.claims - bench.lab.shared
            owned = any(session.claims & own for session in bench.sessions.values())
            busy = any(self._admitted[other].claims & own for other in self.active)
            free = not (bench.trip or owned or busy or taken & own or bench.needs.blocking(experiment.claims))
            if run.id not in self.active and (run.started or free) and not bench.closing:
                self.active[run.id] = asyncio.create_task(Lifecycle(self._thread, bench, experiment, run).conduct())
                self.active[run.id].add_done_callback(lambda _, run=run: self._done(run))  # type: ignore[misc]
            taken |= experiment.claims

    def _done(self, run: Run) -> None:
        self.active.pop(run.id, None)
        if run.status.ended:
            self.runs.pop(run.id, None)
        self._admitted.pop(run.id, None)
        if later := self._later.pop(run.id, None):
            later.cancel()
        self._changed.set()
        self.advance()

    def notice(self, event: events.Event) -> None:
        if isinstance(event, events.Cleared | events.Ready | events.Released):
            self.advance()
        self._changed.set()

    def pause_waiting(self, reason: str) -> None:
        """Pause the queued runs, so that none starts just because a trip was cleared. Call on the bench's loop."""
        for run in self._waiting():
            if run.id not in self.active:
                set_status(self._bench, run, Status.PAUSED, f"{reason}; `labd resume {run.id}` queues it again")

    def _waiting(self) -> list[Run]:
        return [run for run in list(self.runs.values()) if not run.started and run.status in _WAITING]

    def hold_for_needs(self, actor: str = "labd") -> None:
        """Show each queued run as held while one of its vessels needs a person. Call on the bench's loop."""
        bench = self._bench
        for run in self._waiting():
            was_held, needs = run.status == Status.HELD, bench.needs.blocking(run.details.claims)
            reason = "; ".join(each.message for each in needs)
            set_status(
                bench, run, Status.HELD if needs else Status.QUEUED, "; ".join(filter(None, (reason, waits_for(run))))
            )
            if needs and not was_held:
                bench.recorder.emit(events.Hold(reason, run=run.id, key=NEED, remedy=needs[0].remedy, by_person=True))
            elif was_held and not needs:
                bench.recorder.emit(events.Lifted("its vessels are ready", run=run.id, actor=actor, key=NEED))

    async def wait(self, run: Run | None, *, until_held: bool = False) -> None:
        """Wait until the run has ended or, with `until_held`, until it needs a person."""
        if run is None:
            return

        def held() -> bool:
            session = self._bench.sessions.get(run.id)
            holds = list(session.holds.values()) if session and session.state is not State.AWAY else []
            if run.id not in self.active and (self._bench.trip or (run.status == Status.HELD and not run.started)):
                return True
            return run.status == Status.HELD and any(hold.by_person and hold.key != events.PAUSE for hold in holds)

        while run.id in self.runs and not (until_held and held()):
            if self._bench.closing and run.id not in self.active:
                raise Closing(f"labd is shutting down, and leaves the rest of {run.id} to its next start")
            await self._next_change()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def up_to_date(self, stored: Run) -> Run:
        """The queue's copy of an unfinished run, since the store lags a moment behind."""
        return self.runs.get(stored.id, stored)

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
        self.advance()
        try:
            await self._thread.call(self._bench.recorder.sync)
        except StoreError as error:
            raise StoreError(f"{run.id} is paused, but a restart of labd would NOT know: {error}") from None

    async def resume(self, run: Run, actor: str, hold: str | None = None) -> None:
        """Lift the hold with this id or, without one, the run's pause and all its holds that wait for a person."""
        bench = self._bench

        def work() -> None:
            session = bench.sessions.get(run.id)
            needs = [each for each in bench.needs.blocking(run.details.claims) if hold in (None, each.id)]
            if not session and run.status == Status.PAUSED and hold in (None, events.PAUSE):
                set_status(bench, run, Status.QUEUED, "")
                bench.recorder.emit(events.Lifted("queued again", run=run.id, actor=actor, key=events.PAUSE))
                self.hold_for_needs()
            elif not session and run.status == Status.HELD and needs:
                for need in needs:
                    bench.needs.clear(need, actor, run.details.claims)
            elif not (
                session
                and session.release(actor, lambda each: hold in (None, each.id) or hold == each.key == events.PAUSE)
            ):
                left = " ".join(f"{each.reason}. {each.remedy}" for each in session.holds.values()) if session else ""
                now = f"{run.id} is held: {left}" if left else f"{run.id} is not paused or held"
                raise Refused("changed", f"that hold has been lifted already; {now}") if hold else InputError(now)

        await self._thread.do(work)
        await self._thread.call(bench.recorder.sync)
        self.advance()

    async def abort(self, run: Run, actor: str) -> None:
        """End a run in the safe state, without its cleanup. Raises StoreError if a restart might not know."""
        bench, ending = self._bench, Ending(Status.ABORTED, f"aborted by {actor}")

        async def decide() -> tuple[bool, bool]:
            session = bench.sessions.get(run.id)
            unwinds = bool(session and run.id in self.active and (session.attended or session.over))
            if session:
                bench.sessions.end(session, Aborted(ending.reason))
            elif not run.status.ended:
                run.details.ending = run.details.ending or ending
                bench.recorder.save(bench.store.runs, run.id, run)
            bench.recorder.emit(events.Abort(ending.reason, run=run.id, actor=actor))
            return unwinds, await bench.recorder.make_lasting(ABORTED + run.id, ending.reason)

        unwinds, lasting = await self._thread.call(decide)
        if unwinds:
            await self.wait(run)
        elif not run.status.ended:
            if run.id in self.active:
                await self._cancel([self.active[run.id]])
            self._admitted.pop(run.id, None)
            await self._end(run, ending)
        if not lasting and bench.recorder.failure:
            raise StoreError(f"{run.id} has ended, but that is NOT on the disk: a restart of labd would continue it")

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
        await self._cancel([*self.active.values(), *self._later.values(), *filter(None, [self._checking])])

        def mark() -> None:
            for run in runs:
                if run.started and not run.status.ended and run.status not in (Status.HELD, Status.PAUSED):
                    set_status(self._bench, run, Status.PAUSED, SHUT_DOWN)

        await self._thread.do(mark)
