"""A run's summary, as `--json` and the API give it."""

from dataclasses import asdict
from typing import Any

from labd.core.events import Verdict
from labd.records.bench_outcome import safety
from labd.records.effects import effects
from labd.records.findings import best_trial
from labd.records.outcome import three_lines
from labd.records.results import analysis
from labd.store.rows import Membership, OtherTrial, Run, Trial
from labd.store.store import Store

_TRIAL_KEYS = "decider status reason disturbed parameters results"


def headline(run: Run) -> dict[str, Any]:
    failure = {"model_failure": run.details.model_failure} if run.details.model_failure else {}
    return {"run": run.id} | _pick(run, "name kind simulated status reason decider seed started ended") | failure


def _pick(row: object, keys: str) -> dict[str, Any]:
    return {key: getattr(row, key) for key in keys.split()}


def _unmet(trial: Trial | OtherTrial) -> dict[str, str]:
    return {"unmet": trial.unmet} if trial.unmet else {}


def _trial(trial: Trial) -> dict[str, Any]:
    again = {"repeats": trial.repeats} if trial.repeats else {}
    return {"trial": trial.number} | _pick(trial, _TRIAL_KEYS) | _unmet(trial) | again


def _campaign(store: Store, run: Run, shared: Membership, ours: list[Trial]) -> dict[str, Any]:
    """A shared campaign's trials on all benches, as far as this one has heard of them."""
    here = shared.bench
    trials = [
        OtherTrial(run.id, "", True, here, e.sample, e.parameters, e.status, e.results, e.margin, e.unmet) for e in ours
    ]
    trials += store.other_trials.of_run(run.id, only_shared=True)

    def shown(trial: OtherTrial) -> dict[str, Any]:
        return (
            {"bench": trial.bench, "sample": trial.source} | _pick(trial, "status parameters results") | _unmet(trial)
        )

    best = best_trial(run, trials)
    return {"campaign": shared.campaign, "best": best and shown(best), "trials": [*map(shown, trials)]}


def summarise(store: Store, run: Run) -> dict[str, Any]:
    """Values are in the units that the files declare, which `units` gives."""
    trials = store.trials.of_run(run.id)
    best = best_trial(run, trials)
    steps, tokens_in, tokens_out = store.steps.totals(run.id)
    found, goal, designed = analysis(store, run), run.details.goal, effects(run, trials)
    verdicts = store.events.of_kind(run.id, Verdict)
    return {
        **headline(run),
        "outcome": three_lines(store, run),
        "safe": safety(store, run).safe,
        "steps": steps,
        "best": best and {"trial": best.number, "parameters": best.parameters, "results": best.results} | _unmet(best),
        "tokens": {"input": tokens_in, "output": tokens_out},
        "units": run.details.units | {name: unit for name, (_, unit, _) in found.items()},
        "analysis": {name: value for name, (value, _, _) in found.items()},
        "analysis_errors": {name: error for name, (_, _, error) in found.items() if error is not None},
        **({"verdict": {"text": verdicts[-1].message, **verdicts[-1].data}} if verdicts else {}),
        **({"front": sorted(each.number for each in goal.front(trials))} if goal and goal.others else {}),
        **({"effects": {name: asdict(each) for name, each in designed.items()}} if designed else {}),
        **({"answers": run.details.answers} if run.details.answers else {}),
        **({"shared": _campaign(store, run, run.details.shared, trials)} if run.details.shared else {}),
        "trials": [*map(_trial, trials)],
    }
