import math

from pydantic import Field

from labd.actions.arguments import Condition, UnitName
from labd.actions.base import Action
from labd.actions.context import Context
from labd.actions.profile import reading
from labd.actions.propagation import Inputs
from labd.actions.rehearsal import Rehearsal
from labd.config.lab import Lab
from labd.core.errors import Failed, InputError
from labd.core.expression import Expression, NoValue, Scope
from labd.core.operations import Undefined
from labd.core.text import with_error
from labd.core.units import Quantity, unit
from labd.store.rows import Basis


class Compute(Action):
    """Work out an expression of results and channels, with its unit and error."""

    kind = "compute"
    offered = {"is": "$m2 * 1 mol/L / (50 mL)", "unit": ""}

    formula: Condition = Field(alias="is")  # an expression of channels and $names
    unit: UnitName | None = None  # of the result

    def conditions(self, lab: Lab) -> list[Expression]:
        return reading(self.formula)

    def _value(self, scope: Scope) -> Quantity:
        value = self.formula.quantity(scope)
        return value if self.unit is None else Quantity(value.to(self.unit), unit(self.unit))

    async def perform(self, context: Context) -> str:
        scope = Inputs(context.scope, context.frame.variables)
        while True:
            try:
                value = self._value(scope)
                break
            except NoValue as lack:  # only a reading, or a trend, comes by waiting
                if isinstance(lack, Undefined) or scope.lacks or not self.formula.channels:
                    raise
            await context.act.tick()
        if not math.isfinite(value.value):
            raise Failed(f"{self.formula} is not a finite number")
        slopes = scope.slopes(self._value, value)
        context.act.entry.basis = Basis(False, slopes, how=str(self.formula))
        context.result(value, error=(error := scope.error(slopes)))
        return f"{self.name or self.formula} = {with_error(value.value, value.unit.text, error)}"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        with rehearsal.at("is"):
            value = self._value(rehearsal)
            if math.isinf(value.value):
                raise InputError(f"{self.formula} is not a finite number")
            rehearsal.result(value.unit, value=value.value)
