import math
from contextlib import suppress
from typing import Annotated

from labd.actions.arguments import SetpointName, Tolerance, amount
from labd.actions.steering import Steering
from labd.bench.gate import Rules
from labd.config.lab import Lab
from labd.config.setpoints import position
from labd.core.errors import InputError, Refused
from labd.core.expression import Expression, Scope, parse
from labd.core.quantity import as_text
from labd.core.units import per_minute, unit

_Value = Annotated[
    str, *as_text(lambda text: {True: "on", False: "off"}[text] if isinstance(text, bool) else str(text))
]


class Set(Steering):
    """Set a setpoint to a quantity or a position; returns once it is read back, or after the ramp at `rate`."""

    kind = "set"
    offered = {"setpoint": "", "to": "", "rate": "", "until": ""}

    setpoint: SetpointName  # such as gas.flow
    to: _Value  # what it means depends on the setpoint
    rate: Tolerance | None = None  # makes it a ramp

    @classmethod
    def limits(cls, rules: Rules) -> str:
        def one(name: str) -> str:
            setpoint, (low, high) = rules.lab.setpoints[name], rules.span(name)
            return f"{name}: {', '.join(setpoint.positions) or f'{setpoint.show(low)} to {setpoint.show(high)}'}"

        return "; ".join(map(one, rules.lab.having("setpoint")))

    @property
    def output(self) -> str:
        return self.setpoint

    def expressions(self) -> tuple[Expression | None, Expression | None]:
        to = None
        with suppress(InputError):  # it is the name of a position
            to = parse(self.to)
        return to, self.rate.expression if self.rate else None

    def target(self, scope: Scope, lab: Lab) -> float:
        setpoint = lab.setpoint(self.setpoint)
        if not setpoint.positions:
            value = amount(self.to, None).of(scope, unit(setpoint.unit))
            if (
                not self.every
                and setpoint.low <= value <= setpoint.high
                and 0 < abs(value) < 1
                and not setpoint.encoded(value)
            ):
                raise Refused(
                    "range", f"{setpoint.show(value)} is too small for {self.setpoint}, which would be set to zero"
                )
            return value
        if "$" not in self.to:
            return position(setpoint, self.to)
        chosen = scope.variable(self.to[1:]) if self.to[1:].isidentifier() else parse(self.to).quantity(scope)
        if isinstance(chosen, str):
            return position(setpoint, chosen)
        return math.nan if math.isnan(chosen.value) else position(setpoint, f"{chosen.to(''):g}")

    def pace(self, scope: Scope, lab: Lab) -> float | None:
        setpoint = lab.setpoint(self.setpoint)
        if self.rate and setpoint.positions:
            raise InputError(f"{self.setpoint} has positions, and cannot be ramped; remove `rate`")
        whole = unit(setpoint.unit)
        return self.rate.of(scope, per_minute(whole)) / whole.step if self.rate else None

    def said(self, lab: Lab, value: float) -> str:
        setpoint = lab.setpoint(self.setpoint)
        return f"{self.setpoint} set to {setpoint.show(setpoint.encoded(value))}"
