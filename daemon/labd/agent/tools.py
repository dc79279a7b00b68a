"""The calls that a decider can make, as LangChain tools. Every word of a schema is paid for at every step."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from labd.actions import tools as actions
from labd.agent.endings import deadline, reason_to_end
from labd.agent.memory.digest import trial_line
from labd.agent.state import CallStatus, Notebook, Outcome
from labd.agent.wording import clip
from labd.campaign.campaign import Campaign
from labd.core.errors import InputError, NotFound
from labd.experiment.execution import Execution
from labd.experiment.parameters import Parameter

Arguments = dict[str, Any]
TEXT = {"type": "string"}
WHOLE = {"type": "integer"}


class Turn(NamedTuple):
    """Which call this is. It is the same on replay, and the journal's ids are made from it."""

    step: int
    call: int
    decider: str
    notebook: Notebook


Perform = Callable[[Turn, Arguments], Awaitable[Outcome]]


class Tool(BaseTool):
    """`check` gives a call's arguments as they are kept, or raises InputError, and touches nothing."""

    check: Callable[[Arguments], Arguments]
    perform: Perform

    @property
    def required(self) -> list[str]:
        return list(self.args_schema.get("required", ())) if isinstance(self.args_schema, dict) else []

    async def _arun(self, /, **arguments: Any) -> Outcome:
        return await self.perform(ensure_config()["configurable"]["turn"], arguments)

    def _run(self, /, **arguments: Any) -> Outcome:
        raise NotImplementedError("the bench is asynchronous")


def schema(properties: Mapping[str, Any], required: Sequence[str] = ()) -> dict[str, Any]:
    return {"type": "object", "properties": dict(properties)} | ({"required": list(required)} if required else {})


def checked(shape: Mapping[str, Any], given: Any, where: str = "") -> Any:
    """`given`, if it fits a schema of objects, arrays, strings and integers. Blank arguments are dropped."""
    kinds: dict[str, type] = {"object": dict, "array": list, "string": str, "integer": int}
    if shape["type"] == "integer" and isinstance(given, str) and given.isdecimal() and len(given) < 10:
        given = int(given)
    if type(given) is not kinds[shape["type"]] or (isinstance(given, int) and abs(given) > 10**9):
        raise InputError(f"{where} must be of type {shape['type']}")
    if "enum" in shape and given not in shape["enum"]:
        raise NotFound(where, given, shape["enum"])
    if isinstance(given, list):
        return [checked(shape["items"], each, f"each of {where}") for each in given]
    if isinstance(given, dict):
        given = {key: value for key, value in given.items() if value is not None and str(value).strip()}
        _names_fit(given, shape["properties"], shape.get("required", ()))
        return {key: checked(shape["properties"][key], value, key) for key, value in given.items()}
    return given


def _names_fit(given: Arguments, known: Mapping[str, Any], required: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise NotFound("argument", name, known)
    if missing := [name for name in required if name not in given]:
        raise InputError(f"give {' and '.join(missing)}")


async def _accept(turn: Turn, arguments: Arguments) -> Outcome:
    return outcome("done", "ok")


def simple(name: str, description: str, shape: dict[str, Any], perform: Perform = _accept) -> Tool:
    """A tool whose schema says all there is to check. Without `perform`, its effect is on the notebook alone."""
    return Tool(name=name, description=description, args_schema=shape, check=partial(checked, shape), perform=perform)


def outcome(status: CallStatus, text: str, facts: Sequence[str] = ()) -> Outcome:
    return Outcome(status=status, text=clip(text, 400), facts=list(facts))


def bench_tools(execution: Execution, campaign: Campaign) -> list[Tool]:
    """Those that work the bench: a task's actions, or `run_trial`."""
    if execution.experiment.kind == "task":
        return [_action(execution, kind) for kind in execution.experiment.tools]
    return [_run_trial(execution, campaign)]


def _action(execution: Execution, kind: str) -> Tool:
    experiment = execution.experiment
    parse = partial(actions.parse_call, kind, lab=execution.lab, allowed=experiment.tools)

    def check(arguments: Arguments) -> Arguments:
        parse(arguments)
        return {key: value for key, value in arguments.items() if value not in (None, "")}

    async def perform(turn: Turn, arguments: Arguments) -> Outcome:
        try:
            action = parse(arguments)
        except InputError as error:  # the lab file has changed since the decision
            return outcome("refused", str(error))
        entry = await execution.act(turn.step, turn.call, action, turn.decider)
        result = outcome("stopped" if entry.status == "open" else entry.status, entry.message)
        result["period"] = [entry.started, entry.ended or entry.started]
        return result

    tool = actions.tool(kind, experiment.rules)
    shape = tool.parameters | {"properties": tool.parameters["properties"] | {"hypothesis": TEXT}}
    return Tool(name=kind, description=tool.description, args_schema=shape, check=check, perform=perform)


def _run_trial(execution: Execution, campaign: Campaign) -> Tool:
    file = execution.experiment.file

    def check(arguments: Arguments) -> Arguments:
        _names_fit(arguments, file.parameters, list(file.parameters))
        accepted = {}
        for name, parameter in file.parameters.items():
            try:
                accepted[name] = parameter.accept(arguments[name], bare=True)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        return accepted

    async def perform(turn: Turn, arguments: Arguments) -> Outcome:
        place = f"{turn.step}.{turn.call}"
        if not any(trial.place == place for trial in campaign.trials):  # one that has begun goes on to its cleanup
            await campaign.catch_up(file.agent.pending, deadline(execution))
            if reason := reason_to_end(execution, campaign, turn.step - 1):
                return outcome("skipped", reason)
        trial = await campaign.run(turn.step, turn.call, arguments, turn.decider)
        if isinstance(trial, str):
            return outcome("skipped", trial)
        procedure = (
            "SELECT max(ended) FROM actions WHERE run = ? AND step = ? AND trial = ? AND id NOT LIKE '%/cleanup/%'"
        )
        ended = execution.store.database.execute(procedure, (trial.run, trial.step, trial.number))[0][0]
        return Outcome(
            status="pending" if trial.status == "running" else trial.status,
            text=trial_line(campaign, trial),
            facts=[],
            period=[trial.started, ended or trial.started],
            trial=trial.number,
        )

    properties = {name: _parameter(each) for name, each in file.parameters.items()}
    shape = schema(properties | {"hypothesis": properties.get("hypothesis", TEXT)}, list(properties))
    description = "Run the procedure once with these parameters, and get its results."
    return Tool(name="run_trial", description=description, args_schema=shape, check=check, perform=perform)


def _parameter(parameter: Parameter) -> dict[str, Any]:
    if parameter.choices:
        return {"type": "string", "enum": parameter.choices}
    low, high = (int(end) if end.is_integer() else end for end in (parameter.low, parameter.high))
    unit = {"description": parameter.unit.text} if parameter.unit.text else {}
    return {"type": "integer" if parameter.integer else "number", "minimum": low, "maximum": high, **unit}
