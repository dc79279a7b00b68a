"""Starts each trial of a run, and gathers the points that the optimizer learns from."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from labd.campaign import sharing
from labd.core.errors import InputError
from labd.core.goal import Goal
from labd.experiment.execution import Execution
from labd.experiment.options import Options
from labd.experiment.parameters import Parameter
from labd.store.rows import UNDER_WAY, OtherTrial, Parameters, Trial

if TYPE_CHECKING:
    from labd.optimizer import Consultation, Point, Space, Verdict


class Campaign:
    """The trials of one run. The optimizer is imported only when it is needed, since SciPy takes a second to load."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self.experiment = execution.experiment
        self.trials: list[Trial] = []
        self.others: list[OtherTrial] = []  # of the warm start and of other benches, as of the last `turn`
        self._member: sharing.Member | None = None

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with sharing.take_part(self._execution) if self.experiment.file.shared else nullcontext() as self._member:
            await self._refresh()
            yield

    @property
    def goal(self) -> Goal | None:
        return self.experiment.goal

    @property
    def maximize(self) -> bool:
        return bool(self.goal and self.goal.maximize)

    @property
    def late(self) -> bool:
        return any(each.kind == "await_result" for line in self.experiment.file.procedure for each in line.walk())

    async def _refresh(self) -> None:
        """Read the trials that may have changed. A late result can be corrected, so with those it is all of them."""
        if self.experiment.kind != "task":
            settled = [] if self.late else self.trials[:-1]
            trials, run = self._execution.store.trials, self._execution.run.id
            self.trials = settled + await asyncio.to_thread(trials.of_run, run, after=len(settled))

    async def turn(self) -> str:
        """Before a decision: hear of the others' trials. Returns why a shared campaign is over, if it is."""
        reason = await self._member.turn() if self._member else ""
        if self._member or (self.experiment.file.warm_start and not self.others):
            self.others = await asyncio.to_thread(self._execution.store.other_trials.of_run, self._execution.run.id)
        return reason

    async def run(self, step: int, call: int, parameters: Parameters, decider: str) -> Trial | str:
        """Carry out one trial, or say why a shared campaign has no place for it. Safe to repeat on replay."""
        trial = await (self._member or self._execution).trial(step, call, parameters, decider)
        await self._refresh()
        return trial

    async def catch_up(self, pending: int, until: float = math.inf) -> None:
        """Wait until at most `pending` trials await a result, or until that time."""
        if self.late:
            await self._execution.results(pending, until)
            await self._refresh()

    def trial(self, number: int) -> Trial:
        if not 0 < number <= len(self.trials):
            raise InputError(f"there is no trial {number} yet")
        return self.trials[number - 1]

    def points(self, *, warm_start: bool = True) -> list["Point"]:
        """All that is known about the space."""
        return points_of(self.goal, [*(each for each in self.others if warm_start or each.shared), *self.trials])

    async def consult(
        self, declined: Sequence[Parameters], advice: Mapping[str, Any], idea: Parameters | None = None, count: int = 3
    ) -> "Consultation":
        """The optimizer's next trial, and alternatives. To it, one that a person declined is one that failed."""

        def work() -> "Consultation":
            from labd.optimizer import Advice, Constraints, Point, consult

            known = [*self.points(), *(Point(parameters, None) for parameters in declined)]
            believed, seed = Advice(advice.get("focus", {}), advice.get("prior", {})), self._execution.run.seed
            space = self.experiment.space
            return consult(
                self.space(),
                known,
                maximize=self.maximize,
                seed=seed,
                constraints=Constraints(space.allows, space.examples) if space.constraints else None,
                advice=believed,
                idea=idea,
                count=count,
            )

        return await asyncio.to_thread(work)

    async def verdict(self) -> "Verdict":
        def work() -> "Verdict":
            from labd.optimizer import judge

            unit = self.experiment.all_units.get(self.goal.result, "").replace("degC", "°C") if self.goal else ""
            best = self.goal.best(self.trials) if self.goal and self.goal.confirm else None
            points = self.points(warm_start=False)
            at, target = best and best.parameters, self.goal.target if self.goal else None
            return judge(self.space(), points, maximize=self.maximize, unit=unit, best_at=at, target=target)

        return await asyncio.to_thread(work)

    def space(self) -> "Space":
        return space_of(self.experiment.file.parameters)

    def value(self, trial: Trial | OtherTrial) -> float | None:
        return self.goal.value(trial) if self.goal else None

    @property
    def unconfirmed(self) -> Trial | OtherTrial | None:
        """A trial on target that is to be repeated, also one that an earlier run had no budget left for."""
        if not self.goal:
            return None
        earlier = self.others if Options.of(self.experiment.text).carry_on else []
        known: list[Trial | OtherTrial] = [*earlier, *self.trials]
        return self.goal.unconfirmed(self.trials) or self.goal.unconfirmed(known)

    @property
    def reached(self) -> bool:
        return bool(self.experiment.kind == "campaign" and self.goal and self.goal.reached(self.trials))


def space_of(parameters: Mapping[str, Parameter]) -> "Space":
    from labd.optimizer import Categorical, Continuous, Integer, likeness

    def dimension(each: Parameter) -> Categorical | Continuous:
        if not each.choices:
            return (Integer if each.integer else Continuous)(each.low, each.high, each.spacing or None, each.log)
        known = [each.variables("", choice) for choice in each.choices]
        smiles = [str(one.get(".smiles", "")) if find_spec("rdkit") else "" for one in known]
        numbers = [
            {key: value.base for key, value in one.items() if key and not isinstance(value, str)} for one in known
        ]
        return Categorical(each.choices, likeness(smiles, numbers))

    return {name: dimension(each) for name, each in parameters.items()}


def points_of(goal: Goal | None, trials: Sequence[Trial | OtherTrial]) -> list["Point"]:
    """A trial that did not get its conditions is given as pending: it teaches nothing, and is not proposed for ever."""
    from labd.optimizer import Point

    def point(trial: Trial | OtherTrial) -> Point:
        if trial.unmet or trial.status in UNDER_WAY:
            return Point(trial.parameters, None, pending=True)
        value = goal.value(trial) if goal else None
        others = goal.merits(trial)[1:] if goal and value is not None else []
        return Point(trial.parameters, value, margin=trial.margin, others=others)

    return [*map(point, trials)]
