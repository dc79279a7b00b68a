"""The tools that work the bench: a task's actions, or `run_trial`."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from labd.actions import tools as actions
from labd.actions.base import Action
from labd.agent.endings import deadline, reason_to_end
from labd.agent.memory.digest import trial_line
from labd.agent.state import Outcome
from labd.agent.tools import Arguments, Tool, Turn, arguments, make_tool, outcome
from labd.bench.session import within
from labd.campaign.campaign import Campaign
from labd.core.errors import InputError
from labd.experiment.execution import Execution
from labd.experiment.parameters import Parameter
from labd.store.results import Result
from labd.store.rows import Entry

_TEXT = {"type": "string"}


def bench_tools(execution: Execution, campaign: Campaign) -> list[Tool]:
    if execution.experiment.kind == "task":
        return [_action(execution, kind) for kind in execution.experiment.tools]
    return [_run_trial(execution, campaign)]


def _action(execution: Execution, kind: str) -> Tool:
    experiment = execution.experiment
    checked: dict[str, Action] = {}  # until it is carried out, since checking a call means rehearsing it

    def check(given: Arguments) -> Arguments:
        checked.clear()
        checked[repr(kept := dict(actions.without_blanks(given)))] = experiment.parse_call(kind, given)
        return kept

    async def perform(turn: Turn, given: Arguments) -> Outcome:
        try:
            action = checked.pop(repr(given), None) or experiment.parse_call(kind, given)
        except InputError as error:  # the lab file has changed since the decision
            return outcome("refused", str(error))
        entry = await execution.act(turn.step, turn.call, action, turn.decider)
        execution.task_results.refresh()
        result = outcome(
            "stopped" if entry.status == "open" or entry.status == "replaced" else entry.status, entry.message
        )
        result["text"] += _ids(execution.task_results.rows, entry)
        result["period"] = [entry.started, entry.ended or entry.started]
        return result

    tool = experiment.tool(kind)
    shape = tool.parameters | {"properties": tool.parameters["properties"] | {"hypothesis": _TEXT}}
    return Tool(name=kind, description=tool.description, args_schema=shape, check=check, perform=perform)


def _ids(table: Sequence[Result], entry: Entry) -> str:
    """Of the results that an action and its parts gave."""
    recent = takewhile(lambda row: row.time >= entry.started, reversed(table))
    rows = [row for row in recent if within(row.action, entry.id)][::-1]
    if len(rows) > 1 and any(row.action != entry.id for row in rows):
        return f" [results {rows[0].id} to {rows[-1].id}]"
    return f" [{', '.join(f'{row.id} {row.name}' for row in rows)}]" if rows else ""


def _run_trial(execution: Execution, campaign: Campaign) -> Tool:
    file = execution.experiment.file

    async def perform(turn: Turn, given: Arguments) -> Outcome:
        place = f"{turn.step}.{turn.call}"
        if not any(trial.place == place for trial in campaign.trials):  # one that has begun goes on to its cleanup
            await campaign.catch_up(file.agent.pending, deadline(execution))
            if reason := reason_to_end(execution, campaign, turn.step - 1):
                return outcome("skipped", reason)
            if not execution.experiment.space.has(given):
                return outcome(
                    "skipped", "since an amendment it is outside the parameters' ranges, steps or constraints"
                )
        trial = await campaign.run(turn.step, turn.call, given, turn.decider)
        if isinstance(trial, str):
            return outcome("skipped", trial)
        cleanup, entries = f"{trial.run}/{trial.place}/cleanup/", execution.store.journal.of_trial(trial)
        ended = max((each.ended or 0 for each in entries if each.trial and not each.id.startswith(cleanup)), default=0)
        return Outcome(
            status="pending" if trial.status == "running" else trial.status,
            text=trial_line(campaign, trial),
            facts=[],
            period=[trial.started, ended or trial.started],
            trial=trial.number,
        )

    shape = arguments(**{name: parameter_type(each) for name, each in file.parameters.items()})
    tool = make_tool("run_trial", "Run the procedure once with these parameters, and get its results.", shape, perform)
    tool.args.setdefault("hypothesis", _TEXT)
    check_each = tool.check
    tool.check = lambda given: execution.experiment.space.check(check_each(given))
    return tool


def parameter_type(parameter: Parameter) -> Any:
    """A type whose schema shows a plain number, though a quantity with its unit is taken as well."""
    if parameter.choices:
        shown: Any = Literal[tuple(parameter.choices)]
    else:
        low, high = (int(end) if end.is_integer() else end for end in (parameter.low, parameter.high))
        said = (
            parameter.unit.text,
            f"in steps of {parameter.step}" if parameter.step else "",
            "log scale" if parameter.log else "",
        )
        bounds = Field(ge=low, le=high, description=", ".join(filter(None, said)) or None)
        shown = Annotated[int if parameter.integer else float, bounds]
    return Annotated[Any, PlainValidator(partial(parameter.accept, bare=True), json_schema_input_type=shown)]
