"""One run's part in a shared campaign: when it may choose and begin a trial, and when the campaign is over."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from labd.campaign.sharing.link import Link
from labd.campaign.sharing.report import Report, View
from labd.core import events
from labd.core.errors import Closing
from labd.core.text import span
from labd.experiment.execution import Execution
from labd.store.rows import Parameters, Trial

HOLD = "shared"
REMEDY = "No result is lost, and the run goes on by itself once the database answers."
HOLD_AFTER = 30.0  # s without the database, or `release_after` if that is shorter; a restart need not wake anyone
CHOOSING = 30.0  # s for which another bench may keep this one waiting while it chooses
POLL = 2.0  # s


@asynccontextmanager
async def take_part(execution: Execution) -> AsyncIterator["Member"]:
    """A block that ends normally does so only once the database has all of the run's results."""
    link = Link(execution)
    member, heartbeat = Member(execution, link), asyncio.create_task(link.keep_up())
    cut_short = True
    try:
        yield member
        link.upcoming = None
        await member.look()
        cut_short = False
    except (asyncio.CancelledError, Closing):
        cut_short = execution.runner.session.over is not None  # or else labd is closing, and the run will be continued
        raise
    finally:
        heartbeat.cancel()
        link.leave(cut_short=cut_short)


class Member:
    """A bench reserves its place in the budget first and chooses afterwards, so that no two choose the same at once."""

    def __init__(self, execution: Execution, link: Link) -> None:
        self._execution, self._experiment, self._link = execution, execution.experiment, link
        self._choosing_since: dict[str, float] = {}

    async def turn(self) -> str:
        """Wait until this bench has a place, and its record has the others' trials. Or say why the campaign is over."""
        execution, link, told = self._execution, self._link, False
        await execution.unheld()
        while True:
            view = await self.look()
            counted = self._before_ours(view)
            full = len(counted) >= self._experiment.steps
            if reason := self._over(view, full and all(report.finished for report in counted)):
                link.upcoming = None
                return reason
            if full and link.upcoming:
                link.upcoming = None  # another bench was quicker to the last place
            elif full:
                # Their results belong in this run's account, and a bench that dies leaves its place to be taken.
                if not told:
                    execution.emit(events.SharedFull("the budget is taken; waiting for the campaign's last trials"))
                    told = True
                left = (self._experiment.file.budget.time or math.inf) - view.age
                await execution.results(0, execution.now() + left)
                await asyncio.sleep(min(POLL, link.interval))
            elif not link.upcoming:
                number = 1 + sum(report.member == link.member for report in counted)
                sample = f"{self._execution.run.id}-{number}"
                link.upcoming = Report(link.member, number, link.bench, sample, "reserved")
            elif self._others_are_choosing(counted):
                await asyncio.sleep(POLL / 10)
            else:
                return ""

    async def trial(self, step: int, call: int, parameters: Parameters, decider: str) -> Trial | str:
        """`Execution.trial`, or why the campaign is over. Once a trial has begun, it never waits for the database."""
        execution, link = self._execution, self._link
        if not await asyncio.to_thread(execution.store.trials.at_place, execution.run.id, f"{step}.{call}"):
            if reason := await self.turn():
                return reason
            assert link.upcoming
            link.upcoming = replace(link.upcoming, status="running", parameters=parameters)
            link.due.set()
        trial = await execution.trial(step, call, parameters, decider)
        if link.upcoming and link.upcoming.number <= trial.number:
            link.upcoming = None
        link.due.set()
        return trial

    async def look(self) -> View:
        """The campaign as it is now, however long that takes."""
        holding = asyncio.create_task(self._hold_soon())
        try:
            view = await self._link.exchange()
            while not view:
                await asyncio.sleep(min(POLL, self._link.interval))
                view = await self._link.exchange()
        finally:
            holding.cancel()
        if HOLD in self._execution.runner.session.holds or holding.done():
            await self._execution.lift(HOLD)
        return view

    async def _hold_soon(self) -> None:
        assert self._experiment.file.shared
        await asyncio.sleep(min(HOLD_AFTER, self._experiment.file.shared.release_after))
        why = self._link.trouble or "it does not answer"
        await self._execution.hold_for_now(HOLD, f"cannot reach the shared database: {why}", REMEDY)

    def _before_ours(self, view: View) -> list[Report]:
        """The trials that the budget has to cover first: all that have begun, and those reserved before ours."""
        ours = self._link.upcoming and self._link.upcoming.id
        place = next((index for index, report in enumerate(view.reports) if report.id == ours), len(view.reports))
        return view.reports[:place] + [report for report in view.reports[place + 1 :] if report.status != "reserved"]

    def _others_are_choosing(self, counted: list[Report]) -> bool:
        now, since = time.monotonic(), self._choosing_since
        self._choosing_since = {each.id: since.get(each.id, now) for each in counted if each.status == "reserved"}
        return any(now - began < CHOOSING for began in self._choosing_since.values())

    def _over(self, view: View, all_done: bool) -> str:
        file, goal = self._experiment.file, self._experiment.goal
        if goal and goal.reached(view.reports):
            return "target reached"
        if all_done:
            return f"the campaign's budget of {self._experiment.steps} trials is used up"
        if file.budget.tokens and view.tokens >= file.budget.tokens:
            return f"the campaign's budget of {file.budget.tokens} tokens is used up"
        if file.budget.time and view.age >= file.budget.time:
            return f"the campaign's time budget of {span(file.budget.time)} is used up"
        return ""
