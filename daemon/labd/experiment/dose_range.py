"""A dose that follows a parameter can be fine at both ends, since zero is skipped, and too small in between."""

import math
from collections.abc import Sequence

from labd.core.errors import InputError
from labd.core.text import figure
from labd.experiment.experiment import Experiment
from labd.store.rows import Parameters

RARE = 0.01  # of a range of doses: if no more of it is too small for the pump, such a trial is left to fail


def check_range_of_dose(
    experiment: Experiment, pump: str, variables: frozenset[str], volumes: Sequence[tuple[float, Parameters]]
) -> list[str]:
    """`volumes` are those at the corners of the space. Returns warnings.

    A dose that grows with a parameter is what is studied, and raises InputError. One that shrinks is a top-up.
    """
    pump_range, free = experiment.lab.instruments[pump].pump_range, _free_parameters(experiment, variables)
    known = sorted((each for each in volumes if not math.isnan(each[0])), key=lambda each: each[0])
    if not (pump_range and free and known):
        return []
    (least, at_least), (most, at_most) = known[0], known[-1]
    if most == least or pump_range.min_volume - least <= RARE * (most - least):
        return []
    smallest = f"{figure(pump_range.min_volume)} mL"
    problem = f"ranges from {figure(least)} to {figure(most)} mL, but {pump} cannot deliver less than {smallest}"
    if all(float(at_least[name]) <= float(at_most[name]) for name in free):
        raise InputError(f"{problem}; narrow the range so that it begins at {smallest}")
    return [f"a dose {problem}, so a trial that asks for less will fail"]


def _free_parameters(experiment: Experiment, variables: frozenset[str]) -> list[str]:
    """The parameters behind these `$names` that can take any value in their range."""
    names, derived = set(variables), experiment.variables().derived
    while more := {other for name in names & derived.keys() for other in derived[name].variables} - names:
        names |= more
    parameters = experiment.file.parameters
    return [name for name in names & parameters.keys() if not (parameters[name].choices or parameters[name].integer)]
