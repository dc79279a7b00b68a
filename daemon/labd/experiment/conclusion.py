"""What a trial came to. It follows from the record alone, so a late or corrected result only means working it out again."""

import math
from collections.abc import Sequence

from labd.actions.variables import Variables
from labd.core.errors import InputError
from labd.core.expression import NoValue
from labd.core.units import Quantity
from labd.experiment.experiment import Experiment
from labd.store.rows import Entry, Question, Trial


def trial_variables(
    experiment: Experiment, trial: Trial, entries: Sequence[Entry], questions: Sequence[Question] = ()
) -> Variables:
    """`entries` are those of the setup and of this trial, and `questions` the trial's late results."""
    variables = experiment.variables()
    for entry in entries:
        variables.adopt(entry.results)
    for question in questions:
        variables.adopt({name: (value, question.wants[name]) for name, value in question.answer.items()})
    variables.values |= experiment.bind(trial.parameters, trial.sample)
    return variables


def results(experiment: Experiment, variables: Variables) -> dict[str, float]:
    """Every result that has a value, in its own unit. Raises InputError for one outside its valid range."""
    found = {}
    for name, unit in experiment.units.items():
        try:
            value = variables.variable(name)
        except NoValue:
            continue
        assert isinstance(value, Quantity)
        found[name] = number = value.to(unit)
        valid = experiment.file.results.get(name)
        low, high = (valid and valid.min), (valid and valid.max)
        if not math.isfinite(number) or (low and number < low.to(unit)) or (high and number > high.to(unit)):
            limits = " and ".join(f"at {word} {limit}" for word, limit in (("least", low), ("most", high)) if limit)
            raise InputError(f"{name} came to {Quantity(number, unit)}, but a valid one is {limits or 'finite'}")
    return found


def conclude(experiment: Experiment, trial: Trial, entries: Sequence[Entry], questions: Sequence[Question]) -> None:
    """Set the status and the results of a trial whose procedure ran to its end. Missing is not zero."""
    variables, goal = trial_variables(experiment, trial, entries, questions), experiment.file.goal
    trial.status, trial.reason, trial.margin = "done", "", None
    try:
        if lost := [question.subject for question in questions if question.status not in ("open", "yes")]:
            raise InputError(f"no result came for sample {', '.join(lost)}")
        trial.results = results(experiment, variables)
        if any(question.status == "open" for question in questions):
            trial.status = "pending"
        elif goal:
            variables.variable(goal.result)
            if goal.require:
                truth = goal.require.truth(variables)
                trial.margin = truth.margin if truth.holds else min(truth.margin, -1e-12)
    except (InputError, NoValue) as error:
        trial.status, trial.reason, trial.results = "failed", str(error), {}
