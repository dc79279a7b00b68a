"""The results that a run's outcome names: those of fits and of the analysis, and a task's answers."""

from labd.store.rows import Answer, Run, Trial
from labd.store.store import Store


def fitted_errors(store: Store, trial: Trial) -> dict[str, tuple[float, str]]:
    """The standard errors of what the trial has last fitted or computed."""
    entries = (each for each in store.journal.results_of_trial(trial) if each.kind in ("fit", "compute"))
    last = {name: value for entry in entries for name, value in entry.given.items()}
    return {name: (error, of) for name, (_, of, error) in last.items() if error}


def analysis(store: Store, run: Run) -> dict[str, tuple[float, str, float | None]]:
    """Each value of the file's `analysis`, with its unit and its standard error."""
    values = (each for entry in store.journal.of_analysis(run.id) for each in entry.own_values().items())
    return {name: (value, unit, error) for name, (value, unit, error) in values if isinstance(value, float | int)}


def answers(run: Run) -> dict[str, Answer]:
    return {name: Answer(**each) for name, each in (run.details.answers or {}).items()}
