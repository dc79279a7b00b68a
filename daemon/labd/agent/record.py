"""Puts steps on the record. Both functions write to the disk, so they belong off the event loop."""

import json
from collections.abc import Sequence

from labd.agent.memory.updating import line
from labd.agent.state import Decision, Notebook, Outcome
from labd.agent.wording import clip, spelt
from labd.experiment.execution import Execution
from labd.store.steps import Step

_REQUESTS = (
    "SELECT input_tokens, output_tokens, seconds, purpose FROM exchanges WHERE run = ? AND step = ? ORDER BY rowid"
)


def record_decision(execution: Execution, notebook: Notebook, decision: Decision) -> None:
    """At once, so that the record has the step in which a run was tripped or aborted.

    One with no calls is kept only for the tokens that were spent before a budget cut it short.
    """
    store, run, number = execution.store, execution.run.id, notebook["step"] + 1
    requests = store.database.execute(_REQUESTS, (run, number))
    if requests or decision["calls"]:
        step = Step(run, number, execution.now(), decision["decider"], [], decision["why"], state=dict(notebook))
        step.calls = [{**call, "status": "open"} for call in decision["calls"]]
        step.input_tokens, step.output_tokens = (sum(row[column] for row in requests) for column in (0, 1))
        store.steps.save(step)


def record_outcomes(execution: Execution, notebook: Notebook, decision: Decision, outcomes: Sequence[Outcome]) -> None:
    """Completes the notebook's latest step and announces it, unless that was done before a restart."""
    store, run, number = execution.store, execution.run.id, notebook["step"]
    step = store.steps.get(run, number)
    assert step
    if step.observations:
        return
    results = list(zip(decision["calls"], outcomes, strict=True))
    step.calls = [{**call, "status": outcome["status"]} for call, outcome in results]
    step.observations = [text for call, outcome in results for text in (line(call, outcome), *outcome["facts"])]
    step.state = dict(notebook)
    store.steps.save(step)
    requests = store.database.execute(_REQUESTS, (run, number))
    calls = clip(", ".join(map(spelt, decision["calls"])), 300)
    execution.emit(
        "step",
        f"step {number}, {step.decider}: {calls}{f' — {step.why}' if step.why else ''}",
        step=number,
        decider=step.decider,
        input_tokens=step.input_tokens,
        output_tokens=step.output_tokens,
        prompt_tokens=next((row[0] for row in reversed(requests) if row[3] == "decide"), 0),
        state_bytes=len(json.dumps(notebook)),
        model_seconds=[row[2] for row in requests],
    )
