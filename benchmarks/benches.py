"""Counts the trials that each bench needs to reach the demo's target, alone and with others in a shared campaign.

    python -m benchmarks.benches [--seeds 10] [--benches 1 4] [--json]

Each bench is a service with its own simulated world and state folder, on a PostgreSQL server that this starts.
`per bench` is the most trials that any bench began, which is what sets the time. `in all` is what the campaign used up,
with the trials that were under way when the target was reached. The benches race, so the figures vary a little.
"""

import argparse
import json
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.options import parse
from labd.service import logs
from labd.store.store import Store
from tests.support.postgres import postgres
from tests.support.simulated import EXAMPLES, Simulated


def campaign(benches: int, seed: int, steps: int | None) -> tuple[list[int], bool]:
    """The trials on each bench, and whether the target was reached. Every bench has stock for 20 trials."""
    demo = (
        (EXAMPLES / "demo/experiment.yaml")
        .read_text("utf-8")
        .replace("steps: 20", f"steps: {steps or 16 + 4 * benches}")
    )
    experiment = f"{demo}shared: {{campaign: {benches} benches and seed {seed}}}\n"
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(benches) as pool:
        worlds = [Simulated(EXAMPLES / "demo/lab.yaml", Path(folder, str(n)), seed + 1000 * n) for n in range(benches)]
        runs = list(pool.map(lambda each: each.run(experiment), worlds))
        counts = []
        for world, run in zip(worlds, runs, strict=True):
            if run.status != "completed":
                raise SystemExit(f"a run is {run.status}: {run.reason}")
            with Store(world.folder) as store:
                counts.append(len(store.trials.all()))
    return counts, any(run.reason == "target reached" for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10, choices=range(1, 1001), metavar="N")
    parser.add_argument("--benches", type=int, nargs="+", default=[1, 4], choices=range(1, 17), metavar="N")
    parser.add_argument("--steps", type=int, help="the budget of trials; by default 16, and 4 for each bench")
    parser.add_argument("--json", action="store_true")
    options = parse(parser, seeds=1, benches=[2], steps=2)
    logs.configure(quiet=True)
    results = {}
    with postgres() as server:
        os.environ["LABD_SHARED_DATABASE"] = server.url
        for benches in dict.fromkeys(options.benches):
            counts, reached = zip(
                *(campaign(benches, seed, options.steps) for seed in range(options.seeds)), strict=True
            )
            most, total = statistics.median(map(max, counts)), statistics.median(map(sum, counts))
            results[benches] = {"per_bench": most, "in_all": total, "succeeded": sum(reached)}
            if not options.json:
                said = f"median {most:g} trials per bench, {total:g} in all"
                print(f"{benches} at once: {said}; {sum(reached)} of {options.seeds} seeds succeed", flush=True)
    if options.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
