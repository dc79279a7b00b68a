"""An experiment file that has been checked against a lab, with all that follows from the two."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from labd.actions.base import Action
from labd.actions.dose import Dose
from labd.actions.rehearsal import Rehearsal
from labd.actions.tools import Tool, parse_call, parse_procedure_call, procedure_tool, tool
from labd.actions.variables import Variables
from labd.bench.gate import Rules
from labd.bench.liquid.stock import Bounds, Levels, starting_levels
from labd.config.lab import Lab
from labd.core.goal import Goal
from labd.core.status import Decider
from labd.core.units import Quantity, Unit
from labd.experiment.file import ExperimentFile, Kind
from labd.experiment.space import Space
from labd.store.rows import Design, Parameters

DEFAULT_STEPS = {"campaign": 20, "task": 50}


@dataclass
class Experiment:
    file: ExperimentFile
    path: str
    text: str
    kind: Kind
    lab: Lab
    rules: Rules
    trials: list[Parameters] = field(default_factory=list)  # that the file fixes; a plain recipe has one
    design: Design | None = None  # its trials are the last of those
    tools: list[str] = field(default_factory=list)  # of a task
    claims: frozenset[str] = frozenset()  # the instruments that it commands, and their containers
    reads: frozenset[str] = frozenset()  # channels
    units: dict[str, Unit] = field(default_factory=dict)  # of its results
    station: str | None = None
    warnings: list[str] = field(default_factory=list)  # for `labd check`

    @property
    def name(self) -> str:
        return (self.file.name or Path(self.path).stem) + (f" at {self.station}" if self.station else "")

    @property
    def decider(self) -> Decider:
        """Who decides once the fixed trials are done."""
        if self.kind != "campaign":
            return "fixed" if self.kind == "recipe" else "model"
        return self.file.agent.decider or ("model" if self.lab.model else "optimizer")

    @property
    def steps(self) -> int:
        """The most steps that a run may take."""
        return self.file.budget.steps or len(self.trials) + DEFAULT_STEPS.get(self.kind, 0)

    @cached_property
    def goal(self) -> Goal | None:
        given = self.file.goal
        target = given.target.to(self.units[given.result]) if given and given.target else None
        return Goal(*given.results[0], target, given.results[1:], given.confirm) if given else None

    @cached_property
    def space(self) -> Space:
        return Space(self.file.parameters, self.file.constraints)

    def in_order(self, seed: int) -> list[Parameters]:
        """The fixed trials as they are run. A design's are shuffled, so that a drift is not taken for an effect."""
        first = self.design.first - 1 if self.design else len(self.trials)
        return self.trials[:first] + random.Random(seed).sample(self.trials[first:], len(self.trials) - first)

    @property
    def all_units(self) -> dict[str, str]:
        """Of its parameters and results."""
        units = {name: each.unit for name, each in self.file.parameters.items()} | self.units
        return {name: each.text for name, each in units.items()}

    @property
    def needs(self) -> list[str]:
        """The instruments without which it cannot run: those that it commands or reads, and those that guard it."""
        channels = {*self.reads, *(name for each in self.lab.interlocks.values() for name in each.when.channels)}
        channels |= {each.sensor for name, each in self.lab.instruments.items() if each.sensor and name in self.claims}
        names = self.claims | {channel.split(".")[0] for channel in channels}
        return [name for name, each in self.lab.instruments.items() if name in names and each.kind]

    def tool(self, name: str) -> Tool:
        procedure = self.file.procedures.get(name)
        return procedure_tool(name, procedure) if procedure else tool(name, self.rules)

    def parse_call(self, name: str, arguments: Any) -> Action:
        """One of a task's tools, as a model has called it."""
        if name in self.file.procedures and name in self.tools:
            return parse_procedure_call(name, arguments, self.lab, self.file.procedures)
        return parse_call(name, arguments, self.lab, [each for each in self.tools if each not in self.file.procedures])

    def variables(self) -> Variables:
        return Variables({name: each.derived for name, each in self.file.results.items() if each.derived})

    def bind(self, parameters: Parameters, sample: str) -> Mapping[str, Quantity | str]:
        """What `$names` stand for in one trial."""
        return self.space.variables(parameters) | {"trial": sample}

    def rehearsal(self, levels: Levels | None = None, *, generous: bool = False) -> Rehearsal:
        """A fresh rehearsal, from these levels or from those in the lab file."""
        rehearsal = Rehearsal(self.rules, self.variables(), levels or starting_levels(self.lab), generous=generous)
        rehearsal.procedures = self.file.procedures
        return rehearsal

    def best_levels(self) -> Levels:
        """The most that refills can do: every stock full, and whatever else a pump fills empty."""
        filled = {name for each in self.lab.instruments.values() for name in each.targets}
        volumes = {name: 0.0 if name in filled else each.volume for name, each in self.lab.containers.items()}
        volumes |= {name: self.lab.containers[name].capacity for name in self.stocks}
        return {name: Bounds(volume, volume) for name, volume in volumes.items()}

    @cached_property
    def stocks(self) -> set[str]:
        """The containers that no pump fills, and that are drawn from by measure and never with `volume: all`."""
        file, pumps = self.file, self.lab.instruments
        actions = (each for top in (*file.setup, *file.procedure, *file.cleanup, *file.teardown) for each in top.walk())
        others = {name for each in pumps.values() for name in each.targets}
        for each in actions:
            if isinstance(each, Dose) and each.volume == "all" and each.pump in pumps:
                sources = pumps[each.pump].sources
                others.update([each.source] if each.source in sources else sources)
        return self.lab.containers.keys() - others

    def rehearse_trial(self, rehearsal: Rehearsal, parameters: Parameters) -> None:
        rehearsal.variables.values |= self.bind(parameters, "of this trial")
        with rehearsal.trial():
            rehearsal.run(self.file.procedure, "procedure")
            rehearsal.run(self.file.cleanup, "cleanup")
