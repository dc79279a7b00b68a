"""Counts the trials that `labd demo` needs to reach its target, beside random search.

    python -m benchmarks.demo [--seeds 20] [--json]

The optimizer runs the shipped files on the simulated bench, through the drivers. Random search needs thousands of
trials for a steady figure, so it gets the same world's kinetics at an exactly held temperature, without the bench.
How far that is from what the bench measured is printed too.
"""

import argparse
import json
import math
import random
import statistics
import tempfile
from pathlib import Path

from benchmarks.options import finish, parse
from labd.config.lab import load_lab
from labd.service import logs
from labd.service.simulation import simulate
from labd.store.store import Store
from labd_simulators.world.liquid import Liquid
from tests.support.simulated import EXAMPLES, Simulated

LAB, EXPERIMENT = EXAMPLES / "demo/lab.yaml", EXAMPLES / "demo/experiment.yaml"
MUST_SUCCEED = 0.9


def stand_in(world, temperature: float, catalyst: float) -> float:
    """The yield in per cent, by the demo's procedure: 30 mL, 6 mmol, and the middle of the measurement."""
    flask = Liquid.of(world.containers["substrate_stock"].setup, 30, temperature)
    flask.mix(Liquid.of(world.containers["catalyst_stock"].setup, catalyst / 100 * 6 / 0.06, temperature))
    world.kinetics.react(flask, 15 * 60 + 15)
    return 100 * flask.amounts.get("product", 0) / flask.amounts["standard"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20, choices=range(1, 1001), metavar="N")
    parser.add_argument("--steps", type=int, default=20, help="the budget of trials")
    parser.add_argument("--samples", type=int, default=5000, help="of random search")
    parser.add_argument("--json", action="store_true")
    options = parse(parser, seeds=1, steps=2, samples=300)
    logs.configure(quiet=True)
    text = EXPERIMENT.read_text("utf-8").replace("steps: 20", f"steps: {options.steps}")
    world, counts, errors = simulate(load_lab(LAB)).world, [], []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            bench = Simulated(LAB, Path(folder), seed)
            run = bench.run(text)
            with Store(bench.folder) as store:
                trials = store.trials.all()
        counts.append(len(trials) if run.reason == "target reached" else math.inf)
        errors += [abs(each.results["yield"] - stand_in(world, **each.parameters)) for each in trials if each.results]

    experiment, rng = bench.experiment(text), random.Random(0)
    ranges = experiment.file.parameters.items()
    draws = ({name: rng.uniform(each.low, each.high) for name, each in ranges} for _ in range(options.samples))
    share = sum(stand_in(world, **draw) >= experiment.goal.target for draw in draws) / options.samples
    succeeded = sum(map(math.isfinite, counts))
    result = {
        "seeds": options.seeds,
        "succeeded": succeeded,
        "optimizer": min(statistics.median(counts), experiment.steps + 1),
        "random": math.ceil(math.log(0.5) / math.log(1 - share)),
        "random_succeeds": 1 - (1 - share) ** experiment.steps,
        "share_on_target": share,
        "stand_in_error": statistics.fmean(errors),
    }
    if options.json:
        print(json.dumps(result))
    else:
        print(f"trials by seed: {' '.join(str(each) if math.isfinite(each) else '-' for each in counts)}")
        print(f"optimizer: {succeeded} of {options.seeds} succeed (target 90 %), median {result['optimizer']:g} trials")
        print(f"random search: {result['random_succeeds']:.0%} succeed, median {result['random']} trials")
        print(f"on target: {share:.1%} of the space; mean error of the stand-in: {result['stand_in_error']:.1f} points")
    finish(options, missed=succeeded < MUST_SUCCEED * options.seeds)


if __name__ == "__main__":
    main()
