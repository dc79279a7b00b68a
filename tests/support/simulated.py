"""A simulated bench in virtual time, whose world outlasts the services that drive it."""

import asyncio
from contextlib import asynccontextmanager
from importlib import resources
from pathlib import Path

from labd.config.lab import load_lab, parse_lab
from labd.experiment.loading import load_experiment, parse_experiment
from labd.service.service import open_service
from labd.service.simulation import SimulatedBench

EXAMPLES = Path(str(resources.files("labd") / "examples"))


class Simulated:
    """`lab` and experiments are paths or YAML text."""

    world_class = SimulatedBench

    def __init__(self, lab, folder, seed=0):
        self.lab = load_lab(lab) if isinstance(lab, Path) else parse_lab(lab)
        self.folder, self.seed = folder, seed
        self.bench = self.world_class(self.lab, seed)
        self.bench.patient = False  # waiting for a person takes no real time
        self.simulation = self.bench.simulation
        self.events = []

    @property
    def truth(self):
        """The world as it really is now."""
        self.simulation.advance(self.bench.now())
        return self.simulation.world

    def experiment(self, source):
        if isinstance(source, Path):
            return load_experiment(source, self.lab)
        return parse_experiment(source, self.lab, "experiment.yaml")

    @asynccontextmanager
    async def service(self, mode="one_run"):
        async with open_service(self.lab, self.folder, mode, self.bench, [self.notice]) as service:
            yield service

    def run(self, source, *, until_held=False):
        """Do as `labd run` does, and return the run."""

        async def work():
            async with self.service() as service:
                return await self.carry_out(service, source, until_held=until_held)

        return asyncio.run(work())

    async def carry_out(self, service, source, *, until_held=False):
        run = await service.queue.continue_or_submit(self.experiment(source), "tester", self.seed)
        await service.queue.wait(run, until_held=until_held)
        return run

    def notice(self, event):
        self.events.append(event)

    def said(self, kind):
        return [event.message for event in self.events if event.kind == kind]
