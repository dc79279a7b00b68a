"""A trial written out as a recipe, which repeats it with no LLM and no optimizer."""

import io

from ruamel.yaml import YAML

from labd.core.errors import InputError, NotFound
from labd.experiment.options import Options
from labd.records.amounts import amounts
from labd.records.findings import best_trial
from labd.records.outcome import named
from labd.store.rows import Run, Trial
from labd.store.store import Store

_SEARCH_KEYS = ("goal", "agent", "shared", "warm_start", "trials", "design", "objective")


def chosen_trial(store: Store, run: Run, number: int | None = None) -> Trial:
    """The trial with this number, or else the best."""
    trials = store.trials.of_run(run.id)
    if run.kind == "task":
        raise InputError(f"{run.id} is a task, which has no trials to repeat; `labd export` lists its actions")
    if number is not None:
        if trial := store.trials.get(run.id, number):
            return trial
        raise NotFound("trial", number, [str(trial.number) for trial in trials[:20]])
    if not run.details.goal and len(trials) > 1:
        raise InputError(f"{run.id} has no goal, so none of its trials is the best; name one with --trial")
    if (goal := run.details.goal) and goal.others:
        front = ", ".join(str(each.number) for each in goal.front(trials))
        raise InputError(f"{run.id} has several goals; name a trial with --trial, such as one of its front: {front}")
    if best := best_trial(run, trials):
        return best
    raise InputError(f"{run.id} has no trial that succeeded and met its goal's requirements; name one with --trial")


def recipe(run: Run, trial: Trial) -> str:
    """The run's own file, comments and all, with this one trial in place of the search. Limits and approvals stay."""
    yaml, units = YAML(), run.details.units
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.indent(mapping=2, sequence=4, offset=2)
    data = yaml.load(Options.from_the_start(run.experiment).replace("\r\n", "\n"))
    for key in (*_SEARCH_KEYS, "name"):
        data.pop(key, None)
    budget = data.pop("budget", None) or {}
    if "time" in budget:
        data["budget"] = {"time": budget["time"]}
    data.insert(0, "name", f"{run.name[:60]}-trial-{trial.number}")
    if trial.parameters:
        exact = {
            name: value if isinstance(value, str) or not units[name] else f"{value!r} {units[name]}"
            for name, value in trial.parameters.items()
        }
        data.insert(list(data).index("procedure"), "trials", [exact])
    text = io.StringIO()
    yaml.dump(data, text)
    gave = f", which gave {amounts(trial.results, units)}" if trial.results else ""
    return f"# Repeats trial {trial.number} of {named(run)}{gave}.\n{text.getvalue()}"
