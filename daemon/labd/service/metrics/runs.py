"""Metrics of the runs under way and of the last one that ended. They are labelled by experiment, never by run id."""

import asyncio
from dataclasses import dataclass

from labd.core import events
from labd.service.metrics.gauges import Snapshot
from labd.service.service import Service
from labd.store.rows import Run


@dataclass
class _Progress:
    run: Run | None = None
    step: events.Step | None = None  # the last
    best: float | None = None
    outdated: bool = True
    ended: bool = False


class RunMetrics:
    def __init__(self, service: Service) -> None:
        self._store = service.store
        self._runs: dict[str, _Progress] = {}

    def notice(self, event: events.Event) -> None:
        if event.run and isinstance(event, events.RunStarted | events.RunContinued):
            self._forget_ended()
            self._runs[event.run] = _Progress()
        elif progress := self._runs.get(event.run or ""):
            if isinstance(event, events.Step):
                progress.step = event
            elif isinstance(event, events.Trial):
                progress.outdated = True
            elif isinstance(event, events.RunEnded):
                self._forget_ended()
                progress.ended = True

    def _forget_ended(self) -> None:
        self._runs = {run: each for run, each in self._runs.items() if not each.ended}

    async def refresh(self) -> None:
        for name, progress in list(self._runs.items()):
            if progress.outdated:
                progress.outdated = False
                await asyncio.to_thread(self._read, name, progress)

    def add_to(self, out: Snapshot) -> None:
        by_name = {each.run.name: (each.run, each) for each in self._runs.values() if each.run}
        for experiment, (run, progress) in by_name.items():
            if step := progress.step:
                out.add("labd_run_steps", step.step, experiment=experiment)
                out.add("labd_run_prompt_tokens", step.prompt_tokens or None, experiment=experiment)
                out.add("labd_run_state_bytes", step.state_bytes, experiment=experiment)
            if goal := run.details.goal:
                labels = {"experiment": experiment, "result": goal.result, "unit": run.details.units[goal.result]}
                out.add("labd_run_best_result", progress.best, **labels)
                out.add("labd_run_target_result", goal.target, **labels)

    def _read(self, name: str, progress: _Progress) -> None:
        progress.run = run = self._store.run(name)
        if goal := run.details.goal:
            best = goal.best(self._store.trials.of_run(name))
            progress.best = best.results[goal.result] if best else None
