"""Counts the optimizer's trials on made-up reactions, and times one suggestion.

    python -m benchmarks.landscapes [--seeds 50] [--json]

Each seed draws another reaction from each family in tests/optimizer/landscapes.py. A run is on target once the true,
noise-free response is in the best share of the space that the family names.
"""

import argparse
import json
import math
import statistics
import time

import numpy as np

from benchmarks.options import finish, parse
from labd.optimizer import Categorical, Continuous, Integer, Point, likeness, suggest
from tests.optimizer.landscapes import FAMILIES

FIRST_SEED = 5000  # lower ones had a part in choosing the defaults
BUDGET = 100
TARGET = 2.0  # s, with 200 trials
TARGET_AMONG_A_MILLION = 5.0


def seconds_among_a_million() -> float:
    """CPU time after 200 trials, with three parameters of 100 choices that have a property each."""
    rng = np.random.default_rng(0)
    alike = likeness([None] * 100, [{"size": each} for each in rng.random(100)])
    rows = rng.integers(100, size=(200, 3))
    points = [Point(dict(zip("abc", row.tolist(), strict=True)), np.sin(row).sum()) for row in rows]
    start = time.process_time()
    suggest(dict.fromkeys("abc", Categorical(range(100), alike)), points, maximize=True, seed=0)
    return time.process_time() - start


def seconds_to_suggest(count: int) -> float:
    """CPU time with eight parameters. Two goals, a requirement and failed trials each need a model of their own."""
    space = {**dict.fromkeys("abcdef", Continuous(0, 1)), "g": Integer(1, 9), "h": Categorical(range(6))}
    points = []
    for index, row in enumerate(np.random.default_rng(0).random((count, 6))):
        parameters = {**dict(zip("abcdef", row, strict=True)), "g": 1 + index % 9, "h": index // 9 % 6}
        value = np.sin(4 * row).sum() if index % 10 else None
        points.append(Point(parameters, value, pending=index % 20 == 0, margin=row[0] - 0.3, others=[-row.sum()]))
    start = time.process_time()
    suggest(space, points, maximize=True, seed=0)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=50, choices=range(1, 1001), metavar="N")
    parser.add_argument("--budget", type=int, default=BUDGET, help="of trials")
    parser.add_argument("--json", action="store_true")
    options = parse(parser, seeds=1, budget=6)
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    trials = {
        family.__name__: {
            "optimizer": statistics.median(family(seed).trials_to_target(seed, options.budget) for seed in seeds),
            "random": math.ceil(math.log(0.5) / math.log(1 - family(0).share)),
        }
        for family in FAMILIES
    }
    seconds = {count: seconds_to_suggest(count) for count in ((20, 200) if options.quick else (20, 200, 5000))}
    million = seconds_among_a_million()
    if options.json:
        print(json.dumps({"trials": trials, "seconds": seconds, "seconds_among_a_million": million}))
    else:
        for name, medians in trials.items():
            print(f"{name}: median {medians['optimizer']:g} trials; random search {medians['random']}")
        for count, taken in seconds.items():
            print(f"a suggestion from {count} trials: {taken:.2f} s" + f"; target {TARGET:g}" * (count == 200))
        print(f"among a million combinations: {million:.2f} s; target {TARGET_AMONG_A_MILLION:g}")
    finish(options, missed=seconds[200] >= TARGET or million >= TARGET_AMONG_A_MILLION)


if __name__ == "__main__":
    main()
