"""Which of a run's results matter most, and how well its repeated trials agree."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from labd.records.run_context import file_data
from labd.store.rows import OtherTrial, Parameters, Run, Trial

T = TypeVar("T", Trial, OtherTrial)


@dataclass(frozen=True)
class Replicates:
    """One result over the trials that had the same parameters."""

    parameters: Parameters
    result: str
    count: int
    mean: float
    sd: float  # the sample standard deviation
    rsd: float | None  # the relative standard deviation in %, or None where it has no meaning


def best_trial(run: Run, trials: Sequence[T]) -> T | None:
    """The best trial by the run's goal. Without a goal, the last that succeeded: under its conditions, if any did."""
    if run.details.goal:
        return run.details.goal.best(trials)
    return min(
        (trial for trial in reversed(trials) if trial.status == "done"),
        key=lambda trial: bool(trial.unmet),
        default=None,
    )


def main_results(run: Run, trials: list[Trial]) -> list[str]:
    """The goal's result. Without one, the file's `results` that do not just restate parameters, or failing that all."""
    found = list(dict.fromkeys(name for trial in trials for name in trial.results))
    if goal := run.details.goal:
        return [name for name in found if name in goal.results]
    file = file_data(run.experiment)
    parameters = set(file.get("parameters") or ())
    declared = [
        name
        for name, each in (file.get("results") or {}).items()
        if name in found and not ("is" in each and set(re.findall(r"\$(\w+)", str(each["is"]))) <= parameters)
    ]
    return declared or found


def replicates(run: Run, trials: list[Trial]) -> list[Replicates]:
    alike = defaultdict(list)
    for trial in trials:
        if trial.sound:
            alike[frozenset(trial.parameters.items())].append(trial)
    found, names = [], main_results(run, trials)
    for group in alike.values():
        for name in names:
            if len(values := [trial.results[name] for trial in group if name in trial.results]) > 1:
                mean, sd = statistics.fmean(values), statistics.stdev(values)
                relative = mean and run.details.units[name] not in ("degC", "pH")  # their zero is a convention
                rsd = 100 * sd / abs(mean) if relative else None
                found.append(Replicates(group[0].parameters, name, len(values), mean, sd, rsd))
    return found
