"""The tool `finish`. labd works a task's answers out itself, so that none can rest on a number that was made up."""

from typing import Annotated, Any, NotRequired

from pydantic import BeforeValidator

from labd.agent.state import Outcome
from labd.agent.tools import Arguments, Tool, Turn, arguments, make_tool, outcome
from labd.core.errors import InputError
from labd.experiment.execution import Execution
from labd.store.rows import Answer

_Text = Annotated[str, BeforeValidator(lambda given: str(given) if isinstance(given, int | float) else given)]


def finish_tool(execution: Execution, *, last_turn: bool = False) -> Tool:
    """No step follows the `last_turn`, so there a wrong answer is refused while the model can still be asked again."""
    experiment = execution.experiment
    if not (wanted := experiment.file.answers):
        description = "Give up the search early." if experiment.kind == "campaign" else "End the run."
        return make_tool("finish", description, arguments(summary=str))
    reminded = corrected = False

    def worked_out(given: Arguments) -> dict[str, Answer]:
        found, texts = {name: Answer(each.unit) for name, each in wanted.items()}, given.get("answers", {})
        for name, text in texts.items():
            try:
                found[name] = execution.task_results.answer(text, wanted[name].unit)
            except InputError as error:
                raise InputError(f"answers.{name}: {error}") from None
        return found

    async def perform(turn: Turn, given: Arguments) -> Outcome:
        try:
            found = worked_out(given)
        except InputError as error:
            return outcome("refused", str(error))
        await execution.record(answers={name: vars(each) for name, each in found.items()})
        return outcome("done", ", ".join(f"{name} {each}" for name, each in found.items()))

    each_answer: Any = arguments(**dict.fromkeys(wanted, NotRequired[_Text]))
    tool = make_tool("finish", "End the run.", arguments(summary=str, answers=NotRequired[each_answer]), perform)
    check_shape = tool.check

    def check(given: Arguments) -> Arguments:
        nonlocal reminded, corrected
        checked = check_shape(given)
        if (missing := [name for name in wanted if name not in checked.get("answers", {})]) and not reminded:
            reminded = True  # only once: what is still missing then stands as not given
            raise InputError(f"give an expression, or unknown, under `answers` for {', '.join(missing)}")
        for name, text in list(checked.get("answers", {}).items()) if last_turn else ():
            try:
                worked_out({"answers": {name: text}})
            except InputError:
                if corrected:  # it must not cost the others, and stands as not given
                    del checked["answers"][name]
                    continue
                corrected = True
                raise
        return checked

    assert isinstance(tool.args_schema, dict)
    tool.check, tool.args_schema["required"] = check, ["summary", "answers"]
    tool.args["answers"]["required"] = list(wanted)
    return tool
