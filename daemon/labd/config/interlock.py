from typing import Literal, Self

from pydantic import Field, model_validator

from labd.config.document import Section, located
from labd.core.expression import Scope
from labd.core.quantity import AnyExpression, Seconds


class Interlock(Section):
    """When a condition has been true `for` some time: hold the run, fail the trial, or trip the bench."""

    when: AnyExpression  # a condition, such as probe.temperature > 90 degC
    then: Literal["hold", "fail", "trip"]  # what labd does once it holds
    lasting: Seconds | None = Field(None, alias="for")  # how long it has to hold first
    until: AnyExpression | None = None  # lifts a hold; without it a person does

    @model_validator(mode="after")
    def _only_holds_lift(self) -> Self:
        if self.until and self.then != "hold":
            raise located([(("until",), "only a hold is lifted by a condition; remove `until`, or use `then: hold`")])
        return self

    def check(self, scope: Scope) -> None:
        """Raise InputError unless both conditions make sense in `scope`."""
        for condition in filter(None, (self.when, self.until)):
            condition.truth(scope)
