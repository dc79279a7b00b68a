"""One run's procedures, on the bench's loop. Every method may be called again after a crash, and does nothing twice."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from labd.actions.base import Action
from labd.actions.context import Frame
from labd.actions.rehearsal import Rehearsal
from labd.actions.variables import Variables
from labd.bench.bench import Bench
from labd.bench.channels import LiveScope
from labd.bench.runtime.tasks import Interruptible
from labd.bench.session import STOCK, Session
from labd.bench.session_states import State
from labd.core import events
from labd.core.errors import Failed, StoreError
from labd.core.text import span
from labd.experiment.experiment import Experiment
from labd.experiment.file import ExperimentFile
from labd.experiment.task_results import TaskResults
from labd.experiment.trial_results import across_trials, conclude, record_of
from labd.store.rows import Entry, Parameters, Run, Trial

BUDGET_LOOK = 60.0  # s
BY_HAND = "Finish the cleanup by hand, correct the levels with `labd refill`, then run `labd resume`."


class Runner:
    session: Session

    def __init__(self, bench: Bench, experiment: Experiment, run: Run) -> None:
        self.bench, self.experiment, self.run = bench, experiment, run
        self._store = bench.store
        self.variables = self._current = experiment.variables()  # the run's; and a trial's, while there is one
        self.task_results = TaskResults(bench.store, run.id, bench.lab)  # kept up to date only for a task
        self.variables.in_table = self.task_results.samples
        self._concluding = asyncio.Lock()

    @property
    def _file(self) -> ExperimentFile:
        """`labd amend` may replace it."""
        return self.experiment.file

    async def open(self) -> None:
        """Claim the instruments, or take up where an earlier process left off."""
        bench, file, run = self.bench, self._file, self.run.id
        scope = LiveScope(bench.channels, lambda name: self._current.variable(name))
        self.session = await bench.sessions.open(run, run, self.experiment.claims, scope, file.limits, file.interlocks)
        await self._take_up(self.variables, "run", lambda: self._store.journal.results_outside_trials(run))
        for trial in await bench.recorder.read(lambda: self._store.trials.with_status(run, "pending")):
            await self.conclude(trial.number)

    async def _take_up(self, variables: Variables, whose: str, entries: Callable[[], list[Entry]]) -> None:
        """The session keeps the results so far, so that a restart need not read each round of a long loop again."""
        session = self.session
        if whose in session.results:
            variables.recall(session.results[whose])
        else:
            for entry in await self.bench.recorder.read(entries):
                variables.note(entry)

        def keep(entry: Entry) -> None:
            if entry.results:
                session.results = {"run": self.variables.stored(), whose: variables.stored()}
                session.save()
            if self.experiment.kind == "task":
                self.task_results.note(entry)

        variables.on_noted = keep

    async def unheld(self) -> None:
        with self.session.interruptible():
            while self.session.needs_person:
                await self.bench.beat.wait()

    async def setup(self) -> None:
        with self.session.interruptible():
            begun = await self.bench.recorder.read(lambda: self._store.journal.count(self.run.id))
            if self._file.setup and not begun:
                await self._cover(lambda rehearsal: rehearsal.run(self._file.setup, "setup"), "the setup")
            async with self._failable(self._frame("fixed", 0)) as frame:
                await frame.perform_all(self._file.setup, f"{self.run.id}/setup")
            await self.bench.recorder.sync()

    async def teardown(self) -> None:
        with self.session.interruptible():
            await self._frame("fixed", None).perform_all(self._file.teardown, f"{self.run.id}/teardown")

    async def analyse(self) -> None:
        """The file's `analysis`, over the last values of each trial that is done and got its conditions."""
        if not self._file.analysis:
            return
        await self.bench.recorder.sync()
        variables = await self.bench.recorder.read(lambda: across_trials(self.experiment, self._store, self.run.id))
        frame = Frame(self.bench, self.session, variables, "fixed")
        with self.session.interruptible():
            for number, action in enumerate(self._file.analysis, 1):  # one that fails keeps no other from its turn
                await frame.perform(action, f"{self.run.id}/analysis/{number}")

    async def act(self, step: int, call: int, action: Action, decider: str) -> Entry:
        key, frame = f"{self.run.id}/{step}.{call}", self._frame(decider, step)
        with self.session.interruptible():
            try:
                async with contextlib.nullcontext() if action.makes_safe else self._failable(frame):
                    return await frame.perform(action, key)
            except Failed as error:
                await self.bench.recorder.sync()
                bench, now = self.bench, self.bench.now()
                unbegun = replace(frame.new_entry(action, key), status="stopped", ended=now, message=str(error))
                entry = await bench.recorder.read(lambda: self._store.journal.get(key)) or unbegun
                bench.recorder.save(self._store.journal, key, entry)
                await bench.recorder.sync()
                return entry

    async def trial(self, step: int, call: int, parameters: Parameters, decider: str) -> Trial:
        """The procedure and the cleanup. A trip skips the cleanup, which might drain a hot flask or flush a clog."""
        with self.session.interruptible():
            trial = await self._find_or_begin(step, f"{step}.{call}", parameters, decider)
            if trial.ended is not None:
                return trial
            variables = self.experiment.variables()
            await self._take_up(variables, f"trial {trial.number}", lambda: self._store.journal.results_of_trial(trial))
            variables.values |= self.experiment.bind(trial.parameters, trial.sample)
            self._current = variables
            frame = replace(self._frame(decider, step), variables=self._current, trial=trial.number)
            try:
                await self._procedure_and_cleanup(trial, frame)
            finally:
                self._current = self.variables
            return await self.conclude(trial.number)

    async def _procedure_and_cleanup(self, trial: Trial, frame: Frame) -> None:
        place = f"{self.run.id}/{trial.place}"
        if trial.status == "running":
            try:
                async with self._failable(frame):
                    await frame.perform_all(self._file.procedure, place)
                trial.status, trial.finished = "pending", True
            except Failed as error:
                trial.status, trial.reason = "failed", str(error)
            trial.disturbed, trial.unmet = self.session.disturbed >= trial.started, self._unmet()
            await self._save(trial)
        try:
            await frame.perform_all(self._file.cleanup, f"{place}/cleanup")
        except Failed as error:
            trial.cleanup = str(error)
        trial.ended = self.bench.now()
        await self._save(trial)

    def _unmet(self) -> str:
        """The conditions that the procedure, which has just ended, did not get."""
        for heater in self.session.outputs:
            self.bench.heaters.own_up(heater)
        for heater, danger in self.bench.tripping.dangers(self.session.claims).items():
            self.session.miss(heater, danger)
        return "; ".join(self.session.unmet.values())

    async def _find_or_begin(self, step: int, place: str, parameters: Parameters, decider: str) -> Trial:
        trials, recorder = self._store.trials, self.bench.recorder
        if known := await recorder.read(lambda: trials.at_place(self.run.id, place)):
            return known
        last = await recorder.read(lambda: trials.last(self.run.id))
        if last and last.cleanup:
            reason = f"the cleanup after trial {last.number} failed: {last.cleanup}"
            self.session.hold_once(f"cleanup/{last.number}", reason, BY_HAND)
        number = last.number + 1 if last else 1
        await self._cover(lambda rehearsal: self.experiment.rehearse_trial(rehearsal, parameters), f"trial {number}")
        with self.session.at_work():  # a trial begins on a bench that is set up, so that none of the way back counts
            while self.session.state is not State.ACTIVE:
                await self.bench.beat.wait()
        self.session.unmet = {}
        self.session.save()
        trial = Trial(self.run.id, number, place, step, decider, parameters, self.bench.now())
        if parameters:
            earlier = await recorder.read(lambda: trials.parameters(self.run.id))
            exact = earlier.index(parameters) if parameters in earlier else None  # a file's own small steps are meant
            index = (
                exact
                if decider == "fixed" or exact is not None
                else self.experiment.space.repeated(parameters, earlier)
            )
            trial.repeats = None if index is None else index + 1
        await self._save(trial)
        return trial

    async def _cover(self, rehearse: Callable[[Rehearsal], None], what: str) -> None:
        """Hold until stocks and room for waste cover what is about to begin."""
        while True:
            await self.unheld()
            rehearsal = self.experiment.rehearsal(self.bench.inventory.levels())
            rehearsal.variables.values |= self.variables.values
            rehearse(rehearsal)
            if not rehearsal.shortages:
                return
            shortage = rehearsal.shortages[0]
            reason = f"{what} cannot start: at one point {shortage}"
            self.session.hold(STOCK, reason, shortage.remedy, cold=True, container=shortage.container)

    async def result_came(self, question: str) -> None:
        """A late result has been given, corrected or given up."""
        with contextlib.suppress(StoreError):  # it is taken up again when the run is continued
            await self.bench.recorder.sync()
            entry = await self.bench.recorder.read(lambda: self._store.journal.get(question))
            if entry and entry.trial and not self.session.over:
                await self.conclude(entry.trial)

    async def conclude(self, number: int) -> Trial:
        """Work out a finished trial's results, as they stand now."""
        async with self._concluding:
            await self.bench.recorder.sync()
            trial = await self.bench.recorder.read(lambda: self._store.trials.get(self.run.id, number))
            assert trial is not None
            entries, questions = await self.bench.recorder.read(lambda: record_of(self._store, trial))
            if trial.ended is not None:
                if trial.finished:
                    conclude(self.experiment, trial, entries, questions)
                await self._save(trial)
                units = self.experiment.units
                values = (f"{name} = {value:.4g} {units[name].text}".strip() for name, value in trial.results.items())
                said = "; ".join(filter(None, [", ".join(values), trial.reason]))
                message = f"trial {number} {trial.status}{': ' if said else ''}{said}"
                self.bench.recorder.emit(events.Trial(message, run=self.run.id, trial=number, status=trial.status))
            return trial

    async def _save(self, trial: Trial) -> None:
        self.bench.recorder.save(self._store.trials, (trial.run, trial.number), trial)
        await self.bench.recorder.sync()

    def _frame(self, decider: str, step: int | None) -> Frame:
        return Frame(self.bench, self.session, self.variables, decider, step)

    @contextlib.asynccontextmanager
    async def _failable(self, frame: Frame) -> AsyncIterator[Frame]:
        """Work that an interlock's `fail`, or the end of the time budget, cuts short. A cleanup is not such work."""
        declared = (*self.bench.lab.interlocks.items(), *self._file.interlocks.items())
        interlocks = {name: each for name, each in declared if each.then == "fail"}
        with Interruptible() as block:

            async def watch_budget() -> None:
                """It is looked up each time, since it may be amended."""
                while True:
                    budget = self._file.budget.time or math.inf
                    if (left := (self.run.started or self.bench.now()) + budget - self.bench.now()) <= 1e-6:
                        return block.interrupt(Failed(f"the time budget of {span(budget)} ran out"))
                    await asyncio.sleep(min(left, BUDGET_LOOK))

            timer = asyncio.create_task(watch_budget())
            try:
                async with self.bench.interlocks.guarding(self.session, interlocks, frame.scope(), "run"):
                    yield frame
            finally:
                timer.cancel()
