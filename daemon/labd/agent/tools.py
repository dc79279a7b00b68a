"""The calls that a decider can make, as LangChain tools. pydantic gives their schemas and checks their arguments."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, NamedTuple

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, WithJsonSchema, with_config
from typing_extensions import TypedDict  # pydantic refuses the one in typing before Python 3.12

from labd.actions.tools import correction, terse_schema, without_blanks
from labd.agent.state import CallStatus, Notebook, Outcome
from labd.core.text import clip

LONGEST_OUTCOME = 1000  # characters; a longer one ends with an ellipsis
Arguments = dict[str, Any]
Whole = Annotated[int, Field(ge=-(10**9), le=10**9), WithJsonSchema({"type": "integer"})]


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


def arguments(**fields: Any) -> Any:
    """The type of a tool's arguments: a dict with these keys and no others."""
    shape = with_config(extra="forbid")(TypedDict("Arguments", fields))  # type: ignore[operator]
    return Annotated[shape, BeforeValidator(without_blanks)]


async def _accept(turn: Turn, given: Arguments) -> Outcome:
    return outcome("done", "ok")


def make_tool(name: str, description: str, shape: Any, perform: Perform = _accept) -> Tool:
    """`shape` comes from `arguments`. Without `perform`, the tool affects only the notebook."""
    schema, adapter = terse_schema(shape), TypeAdapter(shape)

    def check(given: Arguments) -> Any:
        try:
            return adapter.validate_python(given)
        except ValidationError as error:
            raise correction(error, list(schema["properties"])) from None

    return Tool(name=name, description=description, args_schema=schema, check=check, perform=perform)


def outcome(status: CallStatus, text: str, facts: Sequence[str] = ()) -> Outcome:
    return Outcome(status=status, text=clip(text, LONGEST_OUTCOME), facts=list(facts))
