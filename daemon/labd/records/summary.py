"""What a run came to."""

from typing import Any

from labd.store.rows import Run, Trial
from labd.store.store import Store


def best_trial(run: Run, trials: list[Trial]) -> Trial | None:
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
