"""Keeps a run's record and the campaign's study in step, from the main loop.

The record is the outbox: a result is safe once its trial is saved, and each exchange delivers whatever the study lacks.
"""

import asyncio
from contextlib import suppress

from labd.campaign.sharing.joining import study_of
from labd.campaign.sharing.report import Disagreement, Report, View
from labd.core import events
from labd.core.background import detached, woken
from labd.core.errors import LabdError
from labd.core.units import Quantity
from labd.experiment.execution import Execution
from labd.store.rows import OtherTrial, Trial
from labd.store.shared_database import cause

LONGEST_INTERVAL = 15.0  # s
BEATS = 5  # within `release_after`, at least

_leaving: set[asyncio.Task[None]] = set()


class Link:
    def __init__(self, execution: Execution) -> None:
        self._execution, self._store, self._run = execution, execution.store, execution.run
        shared, membership = execution.experiment.file.shared, self._run.details.shared
        assert shared and membership  # noqa: PT018
        self.member, self.bench, self._study_id = membership.member, membership.bench, membership.study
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
            await woken(self.due, self.interval)
            with suppress(LabdError):  # the run meets it at its next turn, and not in the middle of a trial
                await self.exchange()

    async def exchange(self) -> View | None:
        """The campaign once it has all of this bench's news, or None if the database cannot be reached."""
        async with self._one_at_a_time:
            before = self._failures
            view = await self._send(*await asyncio.to_thread(self._news))
            if self._failures == 2:  # a single failure is how a stale connection shows
                self._execution.emit(events.SharedLost(f"cannot reach the shared database: {self.trouble}"))
            if view:
                if before >= 2:
                    self._execution.emit(events.SharedBack("the shared database is back, and has this bench's results"))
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
                    await woken(self.due, self.interval)
                await detached(study.close)

        _leaving.add(task := asyncio.create_task(last_exchange()))
        task.add_done_callback(_leaving.discard)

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
        ours = [self._report(self.member, trial) for trial in store.trials.of_run(run.id)]
        if upcoming and upcoming.number > len(ours):
            ours.append(upcoming)
        earlier = [
            self._report(other.details.shared.member, trial)
            for other in store.runs.of_study(self._study_id)
            if other.id != run.id and other.details.shared
            for trial in store.trials.with_status(other.id, "done")
        ]
        return earlier + ours, sum(store.steps.totals(run.id)[1:])

    def _report(self, member: str, trial: Trial) -> Report:
        outcome = (trial.status, trial.parameters, trial.results, trial.margin, trial.reason, trial.unmet)
        return Report(member, trial.number, self.bench, trial.sample, *outcome)

    def _copy(self, view: View) -> list[OtherTrial]:
        """Bring the record's copy of the others' trials up to date. Returns those that have changed."""
        table, run = self._store.other_trials, self._run.id
        known = {trial.id: trial for trial in table.of_run(run, only_shared=True)}
        others = [
            OtherTrial(run, e.id, True, e.bench, e.sample, e.parameters, e.status, e.results, e.margin, e.unmet)
            for e in view.reports
            if e.member != self.member and e.status != "reserved"
        ]
        changed = [trial for trial in others if known.pop(trial.id, None) != trial]
        if changed or known:
            with self._store.database.transaction():
                for trial in changed:
                    table.save(trial)
                for released in known.values():
                    table.delete(released)
        return changed

    def _announce(self, trial: OtherTrial) -> None:
        experiment = self._execution.experiment
        assert experiment.file.goal
        if trial.status == "done":
            name = experiment.file.goal.result
            said = f"{trial.bench} got {name} = {Quantity(trial.results[name], experiment.units[name])}"
            self._execution.emit(events.SharedTrial(f"{said} in its trial {trial.source}", bench=trial.bench))
