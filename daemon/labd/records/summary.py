"""What a run came to."""

from collections.abc import Sequence
from typing import Any, TypeVar

from labd.store.other_trials import OtherTrial
from labd.store.rows import Run, Trial
from labd.store.store import Store

T = TypeVar("T", Trial, OtherTrial)


def best_trial(run: Run, trials: Sequence[T]) -> T | None:
    """The best by the goal among the trials that meet its `require`. Without a goal, the last that succeeded."""
    done = [trial for trial in trials if trial.status == "done" and (trial.margin is None or trial.margin >= 0)]
    if not (goal := run.details["goal"]):
        return done[-1] if done else None
    sign = 1 if goal["maximize"] else -1
    return max(done, key=lambda trial: sign * trial.results[goal["result"]], default=None)


def headline(run: Run) -> dict[str, Any]:
    return {
        "run": run.id,
        "name": run.name,
        "kind": run.kind,
        "simulated": run.simulated,
        "status": run.status,
        "reason": run.reason,
        "decider": run.decider,
        "seed": run.seed,
        "started": run.started,
        "ended": run.ended,
    }


def _campaign(store: Store, run: Run, ours: list[Trial]) -> dict[str, Any]:
    """A shared campaign's trials on all benches, as far as this one has heard of them."""
    here = run.details["shared"]["bench"]
    trials = [OtherTrial(run.id, "", True, here, e.sample, e.parameters, e.status, e.results, e.margin) for e in ours]
    trials += store.other_trials.all("run = ? AND shared", run.id)

    def shown(e: OtherTrial) -> dict[str, Any]:
        return {
            "bench": e.bench,
            "sample": e.source,
            "status": e.status,
            "parameters": e.parameters,
            "results": e.results,
        }

    best = best_trial(run, trials)
    return {
        "campaign": run.details["shared"]["campaign"],
        "best": best and shown(best),
        "trials": [*map(shown, trials)],
    }


def summarise(store: Store, run: Run) -> dict[str, Any]:
    """Values are in the units that the files declare, which `units` gives."""
    trials = store.trials.all("run = ?", run.id, order="number")
    best = best_trial(run, trials)
    totals = "SELECT count(*), total(input_tokens), total(output_tokens) FROM steps WHERE run = ?"
    steps, tokens_in, tokens_out = store.database.execute(totals, (run.id,))[0]
    return {
        **headline(run),
        "steps": steps,
        "best": best and {"trial": best.number, "parameters": best.parameters, "results": best.results},
        "tokens": {"input": int(tokens_in), "output": int(tokens_out)},
        "units": run.details["units"],
        **({"shared": _campaign(store, run, trials)} if "shared" in run.details else {}),
        "trials": [
            {
                "trial": trial.number,
                "decider": trial.decider,
                "status": trial.status,
                "reason": trial.reason,
                "disturbed": trial.disturbed,
                "parameters": trial.parameters,
                "results": trial.results,
            }
            for trial in trials
        ],
    }
