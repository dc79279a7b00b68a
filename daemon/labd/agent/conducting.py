"""Runs an experiment's steps to an ending."""

from labd.agent import optimizer
from labd.core.status import Status
from labd.experiment.execution import Ending, Execution


async def conduct(execution: Execution) -> Ending:
    experiment, goal = execution.experiment, execution.experiment.file.goal
    space = {name: optimizer.Continuous(each.low, each.high) for name, each in experiment.file.parameters.items()}
    points: list[optimizer.Point] = []
    for step in range(1, experiment.steps + 1):
        if step <= len(experiment.trials):
            trial = await execution.trial(step, 1, experiment.trials[step - 1], "fixed")
        else:
            assert goal
            parameters = optimizer.suggest(space, points, maximize=bool(goal.maximize), seed=execution.run.seed)
            trial = await execution.trial(step, 1, parameters, "optimizer")
        if goal:
            points.append(optimizer.Point(trial.parameters, value := trial.results.get(goal.result)))
            if value is not None and experiment.target is not None and value >= experiment.target:
                return Ending(Status.COMPLETED, "target reached")
        elif trial.status == "failed":
            return Ending(Status.FAILED, trial.reason)
    return Ending(Status.COMPLETED, "all trials done")
