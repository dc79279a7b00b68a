"""A campaign whose trials an outside program proposes. Each is checked as a model's is, and passes the same gate."""

from collections.abc import Mapping
from typing import Any

from labd.core.errors import InputError, NotFound, Refused
from labd.core.question import Question
from labd.experiment.experiment import Experiment
from labd.experiment.parameters import Parameter, expand
from labd.service.service import Service
from labd.store.rows import Parameters, Run


def _awaited(service: Service, run: Run) -> Question | None:
    waiting = list(service.bench.questions.open.values())
    return next((each for each in waiting if (each.kind, each.run) == ("proposal", run.id)), None)


def _experiment(service: Service, run: Run) -> Experiment:
    if run.decider != "external":
        raise InputError(f"{run.id} takes no proposals; its file needs `agent: {{decider: external}}`")
    return service.queue.experiment_of(run)


def search_space(service: Service, run: Run) -> dict[str, Any]:
    """What may be proposed, and the step for which a proposal is awaited now, if any."""
    if run.status.ended:
        return {"step": None, "ended": True, "parameters": {}, "constraints": [], "goals": {}}
    experiment, question = _experiment(service, run), _awaited(service, run)
    goals = experiment.file.goal.results if experiment.file.goal else []
    return {
        "step": question and int(question.id.split("/")[1]),
        "ended": False,
        "parameters": {name: _described(each) for name, each in experiment.file.parameters.items()},
        "constraints": list(map(str, experiment.file.constraints)),
        "goals": {name: "maximize" if more else "minimize" for name, more in goals},
    }


def _described(each: Parameter) -> dict[str, Any]:
    if each.choices:
        return {"choices": {choice: each.properties.get(choice, {}) for choice in each.choices}}
    return {
        "min": each.low,
        "max": each.high,
        "step": each.spacing or None,
        "scale": each.scale,
        "unit": each.unit.text,
    }


async def propose(service: Service, run: Run, actor: str, step: int, given: Mapping[str, Any]) -> Parameters:
    """The same proposal may be sent again, and is carried out once."""
    experiment, bench = _experiment(service, run), service.bench
    try:
        (parameters,) = map(experiment.space.check, expand(given, experiment.file.parameters, 1, bare=True))
    except NotFound as error:  # which would be a 404, as if the run were unknown
        raise InputError(str(error)) from None

    async def work() -> None:
        bench.questions.expire()
        key = f"{run.id}/{step}/proposal"
        if question := bench.questions.open.get(key):
            bench.questions.record(question, parameters, actor)
        elif not (known := await bench.recorder.current(bench.store.questions, key)) or known.answer != parameters:
            raise Refused("changed", f"{run.id} is not waiting for the trial of step {step}")
        await bench.recorder.sync()

    await service.thread.call(work)
    return parameters
