from typing import Annotated, Self

from pydantic import Field, model_validator

from labd.actions.arguments import Time, UnitName
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.config.lab import Lab
from labd.core.errors import Failed, InputError
from labd.core.expression import Scope
from labd.core.operations import Choice
from labd.core.question import TEXT, one_of
from labd.core.text import span
from labd.core.units import Quantity, unit


class AsksAPerson(Action):
    timeout: Time

    def time_limit(self, scope: Scope, lab: Lab) -> float | None:
        """None, since `timeout` is the question's deadline."""
        return None


class Ask(AsksAPerson):
    """Ask a person to confirm something or, with `unit`, to type a value; or to pick one of `choices`."""

    kind = "ask"
    offered = {"message": "", "timeout": "30 min", "unit": "", "choices": ""}

    message: str = Field(min_length=1, max_length=1000)  # it may have $names in it
    unit: UnitName | None = None  # of the number that is wanted
    # words, of which one is wanted
    choices: list[Annotated[str, Field(pattern=r"^[^|\n]{1,80}$")]] = Field([], max_length=50)
    text: bool = False  # any text is wanted

    @model_validator(mode="after")
    def _one_kind_of_answer(self) -> Self:
        if (self.unit is not None) + bool(self.choices) + self.text > 1:
            raise InputError("give only one of `unit`, `choices` and `text`")
        return self

    async def perform(self, context: Context) -> str:
        message, seconds = context.frame.variables.fill_in(self.message), self.timeout.of(context.scope)
        key = self.name or "value"
        wanted = one_of(self.choices) if self.choices else TEXT if self.text else self.unit
        wants = {} if wanted is None else {key: wanted}
        question = await context.act.ask(context.id, "ask", message, seconds, wants)
        if question.status == "no":
            raise Failed(f"{question.actor} declined: {message}")
        if question.status != "yes":
            raise Failed(f"no answer in {span(seconds)}: {message}")
        if wanted is None:
            return f"{question.actor} confirmed"
        answer = question.answer[key]
        context.result(value := answer if self.unit is None else Quantity(answer, unit(self.unit)))
        return f"{question.actor} answered {value}"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        if self.unit is not None:
            rehearsal.result(unit(self.unit))
        elif self.name and (self.choices or self.text):
            rehearsal.variables.values[self.name] = Choice.among("", self.choices)
        rehearsal.need_person(self.message)
        with rehearsal.at("timeout"):
            rehearsal.spend(0, self.timeout.of(rehearsal))
