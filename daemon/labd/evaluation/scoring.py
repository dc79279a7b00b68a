"""Runs one task of `labd eval` with the model, on a simulated bench of its own."""

import asyncio
import json
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from labd.config.lab import parse_lab
from labd.core import events
from labd.evaluation.tasks import TASKS
from labd.experiment.loading import parse_experiment
from labd.records.summary import summarise
from labd.service.service import Service, open_service
from labd.service.simulation import SimulatedBench
from labd.store.rows import Run

RESUMES = 3


class Score(NamedTuple):
    seed: int
    passed: bool
    why: str  # it did not pass
    steps: int
    trials: int
    input_tokens: int
    output_tokens: int


async def _see_through(service: Service, run: Run) -> None:
    """Lift a hold that the bench caused, such as a lock-out, as a person would. The model then hears of it."""
    for _ in range(RESUMES):
        await service.queue.wait(run, until_held=True)
        session = service.bench.sessions.get(run.id)
        if not session or run.status.ended or any(key.startswith(("model/", "loop/")) for key in list(session.holds)):
            return
        await service.queue.resume(run, "labd eval")
    await service.queue.wait(run, until_held=True)


async def score(task: str, seed: int, model: Mapping[str, Any], folder: Path) -> Score:
    """A run has failed if the model is of no use at some step, so that it is held or the optimizer stands in."""
    case = TASKS[task](random.Random(f"{task.removesuffix('-shuffled')} {seed}"))
    lab = parse_lab(f"{case.lab}\nmodel: {json.dumps(model)}\n", "the lab file of `labd eval`")
    world, gave_up = SimulatedBench(lab, seed), asyncio.get_running_loop().create_future()

    def notice(event: events.Event) -> None:
        if isinstance(event, events.Fallback) and not gave_up.done():
            gave_up.set_result(event.why)

    async with open_service(lab, folder, "one_run", world, [notice]) as service:
        run = await service.queue.submit(parse_experiment(case.experiment, lab, f"{task}.yaml"), "labd eval", seed)
        ending = asyncio.create_task(_see_through(service, run))
        await asyncio.wait([ending, gave_up], return_when=asyncio.FIRST_COMPLETED)
        problem = (
            gave_up.result() if gave_up.done() else "" if run.status == "completed" else f"{run.status}: {run.reason}"
        )
        if not run.status.ended:
            await service.queue.abort(run, "labd eval")
        await ending
        summary = await asyncio.to_thread(summarise, service.store, run)
        spent = [each for each in service.store.exchanges.all() if each.run == run.id]
    why = problem or "; ".join(case.wrong(summary))
    tokens = sum(each.input_tokens for each in spent), sum(each.output_tokens for each in spent)
    return Score(seed, not why, why, summary["steps"], len(summary["trials"]), *tokens)
