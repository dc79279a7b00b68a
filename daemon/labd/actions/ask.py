from typing import Annotated

from pydantic import AfterValidator, Field

from labd.actions.arguments import Time
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.config.lab import Lab
from labd.core.errors import Failed
from labd.core.expression import Scope
from labd.core.text import span
from labd.core.units import Quantity, unit

UnitName = Annotated[str, AfterValidator(lambda text: unit(text).text)]


class AsksAPerson(Action):
    timeout: Time

    def time_limit(self, scope: Scope, lab: Lab) -> float | None:
        """None, since `timeout` is the question's deadline."""
        return None


class Ask(AsksAPerson):
    """Ask a person to confirm something or, with `unit`, to type a value."""

    kind = "ask"
    offered = {"message": "", "timeout": "30 min", "unit": ""}

    message: str = Field(min_length=1, max_length=1000)
    unit: UnitName | None = None

    async def perform(self, context: Context) -> str:
        message, seconds = context.frame.variables.fill_in(self.message), self.timeout.of(context.scope)
        key = self.name or "value"
        wants = {} if self.unit is None else {key: self.unit}
        question = await context.act.ask(context.id, "ask", message, seconds, wants)
        if question.status == "no":
            raise Failed(f"{question.actor} declined: {message}")
        if question.status != "yes":
            raise Failed(f"no answer in {span(seconds)}: {message}")
        if self.unit is None:
            return f"{question.actor} confirmed"
        context.result(value := Quantity(question.answer[key], unit(self.unit)))
        return f"{question.actor} answered {value}"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        if self.unit is not None:
            rehearsal.result(unit(self.unit))
        rehearsal.need_person(self.message)
        with rehearsal.at("timeout"):
            rehearsal.spend(0, self.timeout.of(rehearsal))
