"""Puts a finished step on the record."""

import json
from collections.abc import Sequence

from labd.agent.state import Decision, Notebook, Outcome
from labd.agent.updating import line
from labd.agent.wording import clip, spelt
from labd.experiment.execution import Execution
from labd.store.steps import Step


def record_step(
    execution: Execution, number: int, decision: Decision, outcomes: Sequence[Outcome], notebook: Notebook
) -> None:
    """It writes to the disk, so it belongs off the event loop. A step that is there already is left as it is."""
    store, run = execution.store, execution.run.id
    if store.steps.count("run = ? AND number = ?", run, number):
        return
    query = (
        "SELECT input_tokens, output_tokens, seconds, purpose FROM exchanges WHERE run = ? AND step = ? ORDER BY rowid"
    )
    requests = store.database.execute(query, (run, number))
    if not (requests or outcomes):
        return
    results = list(zip(decision["calls"], outcomes, strict=True))
    step = Step(
        run=run,
        number=number,
        at=execution.now(),
        decider=decision["decider"],
        calls=[{**call, "status": outcome["status"]} for call, outcome in results],
        why=decision["why"],
        observations=[text for call, outcome in results for text in (line(call, outcome), *outcome["facts"])],
        input_tokens=sum(row[0] for row in requests),
        output_tokens=sum(row[1] for row in requests),
        state=dict(notebook),
    )
    store.steps.save(step)
    calls = clip(", ".join(map(spelt, decision["calls"])), 300) or "nothing"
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
