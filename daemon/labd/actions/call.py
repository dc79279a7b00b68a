from collections.abc import Iterable, Iterator, Mapping

from pydantic import Field, PrivateAttr

from labd.actions.base import Action, Procedure
from labd.actions.context import Context
from labd.actions.naming import Written, recalled, stored, worked_out
from labd.actions.rehearsal import MAX_ACTIONS, Rehearsal
from labd.config.document import Section
from labd.config.instrument import Name
from labd.core.errors import InputError, NotFound
from labd.core.expression import Scope
from labd.core.units import Quantity

MAX_DEPTH = 10  # procedures that call one another


class SubProcedure(Section):
    description: str = Field("", max_length=300)  # for a model that has it as a tool
    parameters: list[Name] = Field([], max_length=30)
    do: Procedure = Field(min_length=1)


class Call(Action):
    """Carry out one of the experiment's `procedures`."""

    kind = "call"

    procedure: str  # its name under `procedures`
    given: dict[str, Written] = Field({}, alias="with")  # a value for each of its parameters
    _body: SubProcedure | None = PrivateAttr(None)

    def link(self, procedures: Mapping[str, SubProcedure]) -> None:
        self._body = procedures.get(self.procedure)

    def children(self) -> Iterator[Action]:
        return iter(self._body.do if self._body else ())

    def _values(self, scope: Scope) -> dict[str, Quantity | str]:
        assert self._body
        for name in self.given.keys() - set(self._body.parameters):
            raise NotFound("parameter", name, self._body.parameters)
        if missing := [name for name in self._body.parameters if name not in self.given]:
            raise InputError(f"{self.procedure} needs a value for {' and '.join(missing)}")
        return {name: worked_out(text, scope) for name, text in self.given.items()}

    async def perform(self, context: Context) -> str:
        if "with" not in context.progress:  # worked out once: readings are different after a restart
            await context.remember(**{"with": stored(self._values(context.scope))})
        variables = context.frame.variables.within(recalled(context.progress["with"]))
        await context.perform_all(list(self.children()), "do", variables)
        values = ((name, value, unit) for name, (value, unit) in context.act.entry.results.items() if value is not None)
        said = ", ".join(f"{name} = {v if isinstance(v, str) else f'{v:.6g} {of}'.strip()}" for name, v, of in values)
        return f"{self.procedure} is done" + (f": {said}" if said else "")

    def rehearse(self, rehearsal: Rehearsal) -> None:
        if self._body is None:
            raise NotFound("procedure", self.procedure, rehearsal.procedures)
        variables = None
        with rehearsal.at("with"):
            variables = rehearsal.variables.within(self._values(rehearsal))
        if variables:
            with rehearsal.within(variables, ("procedures", self.procedure)):
                rehearsal.run(self._body.do, "do")


def link(procedures: Mapping[str, SubProcedure], actions: Iterable[Action]) -> dict[str, str]:
    """Let each `call` reach its procedure. Returns what is wrong with those that none may reach."""
    bodies = {name: [each for top in body.do for each in top.walk()] for name, body in procedures.items()}
    calls = [
        each
        for each in (
            *(part for top in actions for part in top.walk()),
            *(part for body in bodies.values() for part in body),
        )
        if isinstance(each, Call)
    ]
    known: dict[str, tuple[int, int]] = {}

    def size_and_depth(name: str, path: tuple[str, ...]) -> tuple[int, int]:
        if name in path:
            raise InputError(f"it calls itself: {' → '.join((*path, name))}; use `repeat` instead")
        if name not in known and len(path) < MAX_DEPTH:
            inner = [
                size_and_depth(each.procedure, (*path, name)) for each in bodies.get(name, ()) if isinstance(each, Call)
            ]
            known[name] = (
                len(bodies.get(name, ())) + sum(size for size, _ in inner),
                1 + max((depth for _, depth in inner), default=0),
            )
        if name not in known or known[name][0] > MAX_ACTIONS or known[name][1] > MAX_DEPTH:
            raise InputError(f"calls may go {MAX_DEPTH} deep, and come to {MAX_ACTIONS} actions")
        return known[name]

    wrong = {}
    for name in procedures:
        try:
            size_and_depth(name, ())
        except InputError as error:
            wrong[name] = str(error)
    for call in calls if not wrong else ():
        call.link(procedures)
    return wrong
