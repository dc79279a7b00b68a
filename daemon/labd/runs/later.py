"""A run that is to start at a time, after another, or once it is approved. It keeps no other waiting meanwhile."""

import asyncio
from collections.abc import Awaitable, Callable

from labd.bench.bench import Bench
from labd.bench.runtime.thread import BenchThread
from labd.core import events
from labd.core.question import SUBMISSION
from labd.core.status import Status
from labd.core.text import local_time
from labd.runs.ending import set_status
from labd.store.rows import Run


def comes_later(run: Run) -> bool:
    return bool(run.details.not_before or run.details.after or run.details.unapproved)


def for_review(run: Run) -> str | None:
    """What a person has to see before they approve a submission."""
    return run.details.unapproved and f"{run.experiment.rstrip()}\n\nForecast:\n{run.details.unapproved}"


async def refusal_of(thread: BenchThread, bench: Bench, run: Run, changed: Callable[[], Awaitable[None]]) -> str:
    """Ask a person about a submission. Gives why it may not run, or nothing."""
    message = f"{run.actor} submitted {run.name}. Read its file and forecast on the page, or in `labd status`"
    key, patience = f"{run.id}{SUBMISSION}", bench.lab.waits.longest
    question = await thread.call(lambda: bench.questions.post(key, run.id, "approval", message, patience, {}))
    while question.status == "open":
        await changed()
    if question.status != "yes":
        return f"rejected by {question.actor}" if question.status == "no" else "nobody approved it in time"
    run.details.unapproved = None
    return ""


def waits_for(run: Run) -> str:
    if run.details.unapproved:
        return "waits for a person's approval"
    at, after = run.details.not_before, run.details.after
    said = [f"at {local_time(at)}" if at else "", f"after {after}" if after else ""]
    return f"starts {' and '.join(filter(None, said))}" if at or after else ""


async def wait_for_its_turn(
    thread: BenchThread, bench: Bench, run: Run, other_ended: Callable[[], Awaitable[None]]
) -> None:
    """If the other run does not complete, this one is paused: it may rely on what that was to do."""
    details, failed = run.details, None
    if details.after:
        await other_ended()
        other = await thread.call(lambda: bench.recorder.current(bench.store.runs, str(details.after)))
        failed = None if other and other.status == Status.COMPLETED else f"{details.after} did not complete"
    if details.not_before and not failed:
        await thread.call(lambda: asyncio.sleep((details.not_before or 0.0) - bench.now()), run)

    def release() -> None:
        details.after, details.not_before = None, None
        if failed and not run.status.ended:
            set_status(bench, run, Status.PAUSED, f"{failed}; `labd resume {run.id}` starts it all the same")
            bench.recorder.emit(events.Hold(run.reason, run=run.id, key="after", remedy="", by_person=True))
        elif run.status == Status.QUEUED:
            set_status(bench, run, Status.QUEUED, "")
        bench.recorder.save(bench.store.runs, run.id, run)

    await thread.do(release)
