"""When a run is over, and what is said of it."""

import math
from collections.abc import Sequence

from labd.agent.state import Decision, Notebook, Outcome
from labd.campaign.campaign import Campaign
from labd.core.events import Fallback
from labd.core.status import Ending, Status
from labd.core.text import clip, counted, span
from labd.experiment.execution import Execution
from labd.store.rows import Answer

TARGET = "target reached"
ALL_DONE = "all trials done"


class Over(Exception):
    """No decision can follow. Its text is the run's reason for ending."""


def deadline(execution: Execution) -> float:
    """When the time budget runs out, UTC."""
    budget = execution.experiment.file.budget.time
    return (execution.run.started or execution.now()) + budget if budget else math.inf


def out_of_time(execution: Execution) -> str:
    """The reason for ending, if the time budget has run out."""
    if execution.now() < deadline(execution) - 1e-3:
        return ""
    return f"the time budget of {span(execution.experiment.file.budget.time or 0)} is used up"


def finished(execution: Execution, decision: Decision, outcomes: Sequence[Outcome]) -> str:
    """The reason for ending, with the model's summary, if it has called `finish` or has had its last turn."""
    spent = decision.get("last", "")
    for call, outcome in zip(decision["calls"], outcomes, strict=True):
        if (call["name"], outcome["status"]) == ("finish", "done"):
            answers = (execution.run.details.answers or {}).items()
            invented = [name for name, each in answers if Answer(**each).invented]
            doubt = f", with no measurement to support {', '.join(invented)}" if invented else ""
            summary = clip(call["arguments"]["summary"], 2000)
            return f"{spent}{doubt}" if spent else f"finished by the model{doubt}: {summary}"
    return spent


async def never_decided(execution: Execution) -> Fallback | None:
    """The last fallback, if the optimizer has stood in for the model at every step."""
    if execution.experiment.decider != "model" or execution.store.steps.decided_by(execution.run.id, "model"):
        return None
    await execution.record()  # puts the events on the disk
    return next(reversed(execution.store.events.of_kind(execution.run.id, Fallback)), None)


def reason_to_end(execution: Execution, campaign: Campaign, steps: int) -> str:
    """Empty if another step may follow these. A campaign has no more trials than its budget has steps."""
    experiment = execution.experiment
    if campaign.reached:
        return TARGET
    if reason := out_of_time(execution):
        return reason
    if experiment.kind == "recipe" and steps >= len(experiment.trials):
        return ALL_DONE
    if max(steps, len(campaign.trials)) >= experiment.steps:
        return f"the budget of {counted(experiment.steps, 'step')} is used up"
    return ""


def ending(reason: str, campaign: Campaign, notebook: Notebook) -> Ending:
    """How the run ends, now that no more results will come."""
    trials = campaign.trials
    failed = [trial for trial in trials if trial.status == "failed"]
    if campaign.reached:
        reason = TARGET
    elif reason == ALL_DONE:
        if not trials:
            return Ending(Status.ABORTED, notebook["last_error"])
        if len(failed) == len(trials):
            every = f"all {len(trials)} trials failed; the last: " if len(trials) > 1 else ""
            return Ending(Status.FAILED, every + failed[-1].reason)
        left_out = len(campaign.experiment.trials) - len(trials)
        reason += (f"; {len(failed)} failed" if failed else "") + (f"; {left_out} not approved" if left_out else "")
    if awaited := sum(trial.status == "pending" for trial in trials):
        reason += f"; the time ran out with {counted(awaited, 'result')} still awaited"
    if trials and trials[-1].cleanup:
        return Ending(Status.FAILED, f"{reason}, but the last cleanup failed: {trials[-1].cleanup}")
    return Ending(Status.COMPLETED, reason)
