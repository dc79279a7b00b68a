"""What a trial came to. It follows from the record alone, so after a late result it is simply worked out again."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

from labd.actions.series import Sample
from labd.actions.variables import Variables
from labd.core.errors import InputError
from labd.core.expression import NoValue
from labd.core.goal import Goal
from labd.core.question import Question
from labd.core.units import Quantity
from labd.experiment.experiment import Experiment
from labd.store.rows import Entry, Trial
from labd.store.store import Store


def trial_variables(
    experiment: Experiment, trial: Trial, entries: Sequence[Entry], questions: Sequence[Question] = ()
) -> Variables:
    variables = experiment.variables()
    for entry in entries:
        variables.note(entry)
    for question in questions:
        variables.adopt({name: (value, question.wants[name]) for name, value in question.answer.items()})
    variables.values |= experiment.bind(trial.parameters, trial.sample)
    return variables


def across_trials(experiment: Experiment, store: Store, run: str) -> Variables:
    """For an `analysis`: each name is a series, with a value from each sound trial that has one."""
    across = Variables()
    across.across = {}
    for trial in store.trials.of_run(run):
        if trial.sound:
            variables = trial_variables(experiment, trial, *record_of(store, trial))
            for name in (*trial.parameters, *experiment.units):
                with suppress(NoValue, InputError):  # it has none, or is a word
                    _, value, error = variables.sample(name)
                    across.add(name, sample := Sample(trial.started, value, error))
                    across.across.setdefault(name, {})[trial.number] = sample
                    across.values[name] = value
    return across


def record_of(store: Store, trial: Trial) -> tuple[list[Entry], list[Question]]:
    """The actions of the setup and of this trial, and the trial's late results."""
    entries = store.journal.results_of_trial(trial)
    asked = (store.questions.get(entry.id) for entry in entries if entry.trial and entry.kind == "await_result")
    return entries, [question for question in asked if question]


def results(experiment: Experiment, variables: Variables, names: Iterable[str]) -> dict[str, float]:
    """Those of these results that have a value, in their own units. Raises InputError for one that is not valid."""
    found = {}
    for name in names:
        try:
            value, unit = variables.variable(name), experiment.units[name]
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


def check_valid(experiment: Experiment, variables: Variables, given: Iterable[str]) -> None:
    """Raise InputError if one of the results `given`, or one that is derived from them, is outside its range."""
    names = set(given)
    while more := {name for name, each in variables.derived.items() if each.variables & names} - names:
        names |= more
    results(experiment, variables, [name for name in experiment.units if name in names])


def conclude(experiment: Experiment, trial: Trial, entries: Sequence[Entry], questions: Sequence[Question]) -> None:
    """Set the status and the results of a trial whose procedure ran to its end. Missing is not zero."""
    variables, goal = trial_variables(experiment, trial, entries, questions), experiment.file.goal
    trial.status, trial.margin = "done", None
    trial.reason = f"it did not get its conditions: {trial.unmet}" if trial.unmet else ""
    try:
        if lost := [question.subject for question in questions if question.status not in ("open", "yes")]:
            raise InputError(f"no result came for sample {', '.join(lost)}")
        trial.results = results(experiment, variables, experiment.units)
        if any(question.status == "open" for question in questions):
            trial.status = "pending"
        elif goal:
            for name, _ in goal.results:
                variables.variable(name)
            trial.margin = Goal.margin(goal.require, variables)
    except (InputError, NoValue) as error:
        trial.status, trial.reason, trial.results = "failed", str(error), {}
