"""Keeps a run's record and the campaign's study in step, from the main loop.

The record is the outbox: a result is safe once its trial is saved, and each exchange delivers whatever the study lacks.
"""

import asyncio
from contextlib import suppress

from labd.campaign.sharing.joining import study_of
from labd.campaign.sharing.report import Disagreement, Report, View
from labd.core.background import detached
from labd.core.errors import LabdError
from labd.core.units import Quantity
from labd.experiment.execution import Execution
from labd.store.other_trials import OtherTrial
from labd.store.rows import Trial
from labd.store.shared_database import cause

LONGEST_INTERVAL = 15.0  # s
BEATS = 5  # within `release_after`, at least

_leaving: set[asyncio.Task[None]] = set()


class Link:
    def __init__(self, execution: Execution) -> None:
        self._execution, self._store, self._run = execution, execution.store, execution.run
        shared = execution.experiment.file.shared
        assert shared
        self.member: str = self._run.details["shared"]["member"]
        self.bench: str = self._run.details["shared"]["bench"]
        self.interval = min(LONGEST_INTERVAL, shared.release_after / BEATS)
        self.upcoming: Report | None = None  # the next trial, until the record has it
        self.trouble = ""  # why the last exchange failed
        self.due = asyncio.Event()  # set it to have an exchange now
        self._failures = 0
        self._one_at_a_time = asyncio.Lock()
        self._study = asyncio.ensure_future(detached(lambda: study_of(execution.experiment, self._run.simulated)))

    async def keep_up(self) -> None:
        """The heartbeat, which also carries late results and brings the others' in."""
        while True:
            await self._pause()
            with suppress(LabdError):  # the run meets it at its next turn, and not in the middle of a trial
                await self.exchange()

    async def exchange(self) -> View | None:
        """The campaign once it has all of this bench's news, or None if the database cannot be reached."""
        async with self._one_at_a_time:
            before = self._failures
            view = await self._send(*await asyncio.to_thread(self._news))
            if self._failures == 2:  # a single failure is how a stale connection shows
                self._execution.emit("shared_lost", f"cannot reach the shared database: {self.trouble}")
            if view:
                if before >= 2:
                    self._execution.emit("shared_back", "the shared database is back, and has this bench's results")
                for trial in await asyncio.to_thread(self._copy, view):
                    self._announce(trial)
            return view

    def leave(self, *, cut_short: bool) -> None:
        """Returns at once, as the safe state comes next.

        A run that was cut short still delivers its results and gives up its other trials, while the process lives.
        """
        news = None
        with suppress(LabdError):
            news = self._news() if cut_short else None

        async def last_exchange() -> None:
            with suppress(LabdError):
                study = await self._study
                while news and not await self._send([each for each in news[0] if each.finished], news[1]):
                    await self._pause()
                await detached(study.close)

        _leaving.add(task := asyncio.create_task(last_exchange()))
        task.add_done_callback(_leaving.discard)

    async def _pause(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self.interval):
                await self.due.wait()
        self.due.clear()

    async def _send(self, reports: list[Report], tokens: int) -> View | None:
        try:
            study = await asyncio.shield(self._study)
            view = await detached(lambda: study.exchange(self.member, reports, tokens))
        except Disagreement:
            raise
        except Exception as error:  # Optuna, SQLAlchemy and the driver each have their own
            self.trouble, self._failures = cause(error), self._failures + 1
            return None
        self.trouble, self._failures = "", 0
        return view

    def _news(self) -> tuple[list[Report], int]:
        """This run's trials and tokens, and the results of the campaign's earlier runs here, in case any is owed."""
        store, run, upcoming = self._store, self._run, self.upcoming
        ours = [self._report(self.member, trial) for trial in store.trials.all("run = ?", run.id, order="number")]
        if upcoming and upcoming.number > len(ours):
            ours.append(upcoming)
        earlier = [
            self._report(member, trial)
            for name, member in store.database.execute(
                "SELECT id, json_extract(details, '$.shared.member') FROM runs"
                " WHERE json_extract(details, '$.shared.study') = ? AND id != ?",
                (run.details["shared"]["study"], run.id),
            )
            for trial in store.trials.all("run = ? AND status = 'done'", name)
        ]
        spent = store.database.execute("SELECT total(input_tokens + output_tokens) FROM steps WHERE run = ?", (run.id,))
        return earlier + ours, int(spent[0][0])

    def _report(self, member: str, trial: Trial) -> Report:
        outcome = (trial.status, trial.parameters, trial.results, trial.margin, trial.reason)
        return Report(member, trial.number, self.bench, trial.sample, *outcome)

    def _copy(self, view: View) -> list[OtherTrial]:
        """Bring the record's copy of the others' trials up to date. Returns those that have changed."""
        table, run = self._store.other_trials, self._run.id
        known = {trial.id: trial for trial in table.all("run = ? AND shared", run)}
        others = [
            OtherTrial(run, e.id, True, e.bench, e.sample, e.parameters, e.status, e.results, e.margin)
            for e in view.reports
            if e.member != self.member and e.status != "reserved"
        ]
        changed = [trial for trial in others if known.pop(trial.id, None) != trial]
        if changed or known:
            with self._store.database.transaction():
                for trial in changed:
                    table.save(trial)
                for released in known:
                    self._store.database.execute("DELETE FROM other_trials WHERE run = ? AND id = ?", (run, released))
        return changed

    def _announce(self, trial: OtherTrial) -> None:
        experiment = self._execution.experiment
        assert experiment.file.goal
        if trial.status == "done":
            name = experiment.file.goal.result
            said = f"{trial.bench} got {name} = {Quantity(trial.results[name], experiment.units[name])}"
            self._execution.emit("shared_trial", f"{said} in its trial {trial.source}", bench=trial.bench)
