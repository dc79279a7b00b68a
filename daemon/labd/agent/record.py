"""Puts steps on the record. Both functions write to the disk, so they belong off the event loop."""

import json
from collections.abc import Sequence

from labd.agent.memory.updating import line
from labd.agent.state import Decision, Notebook, Outcome
from labd.core import events
from labd.core.text import clip, spelt
from labd.experiment.execution import Execution
from labd.store.steps import Step


def record_decision(execution: Execution, notebook: Notebook, decision: Decision) -> None:
    """At once, so that the record has the step in which a run was tripped or aborted.

    One with no calls is kept only for the tokens that were spent before a budget cut it short.
    """
    store, run, number = execution.store, execution.run.id, notebook["step"] + 1
    requests = store.exchanges.of_step(run, number)
    if requests or decision["calls"]:
        step = Step(run, number, execution.now(), decision["decider"], [], decision["why"], state=dict(notebook))
        step.calls = [{**call, "status": "open"} for call in decision["calls"]]
        step.input_tokens = sum(each.input_tokens for each in requests)
        step.output_tokens = sum(each.output_tokens for each in requests)
        store.steps.save(step)


def record_outcomes(execution: Execution, notebook: Notebook, decision: Decision, outcomes: Sequence[Outcome]) -> None:
    """Completes the notebook's latest step and announces it, unless that was done before a restart."""
    store, run, number = execution.store, execution.run.id, notebook["step"]
    step = store.steps.get(run, number)
    assert step
    if step.observations:
        return
    step.calls = []
    for call, outcome in zip(decision["calls"], outcomes, strict=True):
        step.calls.append({**call, "status": outcome["status"], "line": len(step.observations)})
        step.observations += [line(call, outcome), *outcome["facts"]]
    step.state = dict(notebook)
    store.steps.save(step)
    requests = store.exchanges.of_step(run, number)
    calls = clip(", ".join(map(spelt, decision["calls"])), 300)
    event = events.Step(
        f"step {number}, {step.decider}: {calls}{f' — {step.why}' if step.why else ''}",
        step=number,
        decider=step.decider,
        input_tokens=step.input_tokens,
        output_tokens=step.output_tokens,
        prompt_tokens=next((each.input_tokens for each in reversed(requests) if each.purpose == "decide"), 0),
        state_bytes=len(json.dumps(notebook)),
        model_seconds=[each.seconds for each in requests],
    )
    execution.emit(event)
