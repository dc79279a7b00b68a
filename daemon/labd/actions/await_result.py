from pydantic import Field

from labd.actions.arguments import UnitName
from labd.actions.ask import AsksAPerson
from labd.actions.context import Context
from labd.actions.rehearsal import Rehearsal
from labd.config.instrument import Name
from labd.core.errors import Failed
from labd.core.units import unit


class AwaitResult(AsksAPerson):
    """Wait for values that are measured off the bench, such as by HPLC."""

    kind = "await_result"
    offered = {"sample": "", "names": "", "unit": "", "timeout": "24 h"}

    sample: str = Field("$trial", min_length=1, max_length=100)  # the id under which the result will come
    names: list[Name] = Field(min_length=1, max_length=50)  # of the values, if there are several
    unit: UnitName = ""  # of the values

    async def perform(self, context: Context) -> str:
        """In a trial this only puts the question: the cleanup and further trials go on meanwhile."""
        sample, seconds = context.frame.variables.fill_in(self.sample), self.timeout.of(context.scope)
        message, wants = f"Results for sample {sample}: {', '.join(self.names)}", dict.fromkeys(self.names, self.unit)
        questions = context.bench.questions
        for other in questions.open.values():
            if other.id != context.id and other.subject == sample and other.wants.keys() & wants.keys():
                raise Failed(f"another sample {sample} still awaits its results; put $trial into `sample`")
        if context.frame.trial is not None:
            await questions.post(context.id, context.session.run, "result", message, seconds, wants, sample)
            return f"sample {sample} awaits {', '.join(self.names)}"
        question = await context.act.ask(context.id, "result", message, seconds, wants, sample)
        if question.status != "yes":
            raise Failed(f"no result came for sample {sample}")
        context.adopt({name: (value, self.unit) for name, value in question.answer.items()})
        values = (f"{name} = {value:g} {self.unit}".strip() for name, value in question.answer.items())
        return f"sample {sample}: {', '.join(values)}"

    def rehearse(self, rehearsal: Rehearsal) -> None:
        timeout = 0.0
        with rehearsal.at("timeout"):
            timeout = self.timeout.of(rehearsal)
        rehearsal.need_person(f"Supply {', '.join(self.names)}")
        rehearsal.await_results(dict.fromkeys(self.names, unit(self.unit)), timeout)
