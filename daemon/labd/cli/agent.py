"""`labd graph`, and one step of a run for `labd show`."""

import json
from dataclasses import asdict
from typing import Any

from labd.cli.common import Reply, show_result
from labd.core.errors import InputError
from labd.core.text import local_time
from labd.store.rows import Run
from labd.store.steps import Exchange, Step
from labd.store.store import Store


def graph() -> Reply:
    """Print the agent's graph as Mermaid."""
    from labd.agent.graph import mermaid

    drawing = mermaid()
    return Reply({"mermaid": drawing}, drawing)


def show_step(store: Store, run: Run, number: int, as_json: bool) -> None:
    """Each request to the LLM in a step, with its reply, and then the state, if the step has been decided."""
    last, _, _ = store.steps.totals(run.id)
    known = 0 < number <= last + 1
    step = store.steps.get(run.id, number) if known else None
    requests = store.exchanges.of_step(run.id, number) if known else []
    if not (step or requests):
        raise InputError(f"{run.id} has no step {number}; " + (f"choose from 1 to {last}" if last else "it has none"))
    document = (asdict(step) if step else {"run": run.id, "number": number}) | {"exchanges": [*map(asdict, requests)]}
    parts = [_outline(step) if step else f"{run.id}, step {number}: not decided", *map(_exchange, requests)]
    if step:
        parts.append(f"== State {'after the step' if step.observations else 'at the decision'}\n{_by_key(step.state)}")
    show_result(as_json, document, "\n\n".join(parts))


def _outline(step: Step) -> str:
    heading = f"{step.run}, step {step.number}, decided by: {step.decider}, at {local_time(step.at)}"
    return "\n".join([heading, *([f"Why: {step.why}"] if step.why else []), *(f"  {x}" for x in step.observations)])


def _exchange(exchange: Exchange) -> str:
    counted = f"{exchange.input_tokens} tokens in, {exchange.output_tokens} out"
    counted += " (estimated)" if exchange.estimated else ""
    lines = [f"== Request to {exchange.purpose}: {counted}, {exchange.seconds:.1f} s"]
    for message in exchange.request["messages"]:
        lines += [f"-- {message['role']}", message["content"] or _json(message.get("tool_calls"))]
    for key, value in exchange.request.items():
        if key != "messages":
            lines += [f"-- {key}", *map(_json, value if isinstance(value, list) else [value])]
    if reply := exchange.reply:
        calls = (f"{call['name']} {call['arguments']}" for call in reply["calls"])
        lines += ["-- reply", *filter(None, [reply["content"]]), *calls]
    return "\n".join(lines + ([f"-- not used: {exchange.error}"] if exchange.error else []))


def _by_key(state: dict[str, Any]) -> str:
    return "\n".join(f"{key}: {_json(value)}" for key, value in state.items() if value)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
