"""The tool `suggest`, with which the model consults the optimizer and advises it."""

from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, BeforeValidator, Field

from labd.agent.bench_tools import parameter_type
from labd.agent.memory.updating import with_advice
from labd.agent.state import Outcome
from labd.agent.tools import Arguments, Tool, Turn, arguments, make_tool, outcome
from labd.campaign.campaign import Campaign
from labd.core.errors import InputError
from labd.core.text import figure
from labd.experiment.parameters import Parameter
from labd.experiment.space import spelt

_DESCRIPTION = (
    "Get the optimizer's candidates, and what it expects of your `idea`. It favours a `focus` (some choices, or"
    " [low, high]) and a `prior` (your best guess), and tests them with some trials elsewhere. Both stand until you"
    " give others, or {}. Call it after `run_trial` in the same reply, to save a step."
)


def suggest_tool(campaign: Campaign) -> Tool:
    parameters = campaign.experiment.file.parameters

    async def perform(turn: Turn, given: Arguments) -> Outcome:
        advice, goal = with_advice(turn.notebook, given), campaign.goal
        assert goal
        found = await campaign.consult(turn.notebook["declined"], advice, given.get("idea"))
        unit, lines = campaign.experiment.all_units.get(goal.result, ""), []
        for each in found.candidates:
            expected = "no prediction yet"
            broken = "" if campaign.experiment.space.allows(each.parameters) else ", which breaks a constraint"
            if each.mean is not None:
                expected = f"predicts {goal.result} {figure(each.mean)} ± {each.deviation:.2g} {unit}".rstrip()
            lines.append(f"{spelt(each.parameters)}: {expected}; {each.why}{broken}")
        if found.trust is not None:
            stands = (
                "support it" if found.trust > 0.75 else "contradict it" if found.trust < 0.25 else "cannot tell yet"
            )
            lines.append(f"your advice: the trials so far {stands}")
        return outcome("done", spelt(found.candidates[0].parameters), lines)

    types = {name: parameter_type(each) for name, each in parameters.items()}
    shape = arguments(
        idea=NotRequired[arguments(**types)],
        focus=NotRequired[arguments(**{name: NotRequired[_part(parameters[name])] for name in parameters})],
        prior=NotRequired[arguments(**{name: NotRequired[each] for name, each in types.items()})],
    )
    tool = make_tool("suggest", _DESCRIPTION, shape, perform)
    for schema in (part for each in tool.args.values() for part in each["properties"].values()):
        for key in ("enum", "minimum", "maximum", "description"):  # `run_trial` has said these once
            schema.get("items", schema).pop(key, None)
    return tool


def _part(parameter: Parameter) -> Any:
    """Some of its choices, or a range."""

    def check(values: list[Any]) -> list[Any]:
        if not parameter.choices and len(values) > 2:
            raise InputError("give a range as [low, high]")
        return values

    listed = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
    return Annotated[list[parameter_type(parameter)], Field(min_length=1), listed, AfterValidator(check)]  # type: ignore[misc]
