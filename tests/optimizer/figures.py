"""Prints the figures on made-up reactions that docs/optimizer.md quotes: python -m tests.optimizer.figures"""

import time

import numpy as np

from labd.agent.optimizer import Categorical, Continuous, Integer, Point, suggest
from tests.optimizer.landscapes import FAMILIES

SEEDS = range(2000, 2100)  # none of which had a part in choosing the defaults


def seconds_to_suggest(count):
    """CPU time at its worst: a requirement and failed trials each need a model of their own."""
    space = {**dict.fromkeys("abcdef", Continuous(0, 1)), "g": Integer(1, 9), "h": Categorical(range(6))}
    points = []
    for index, row in enumerate(np.random.default_rng(0).random((count, 6))):
        parameters = {**dict(zip("abcdef", row, strict=True)), "g": 1 + index % 9, "h": index // 9 % 6}
        value = np.sin(4 * row).sum() if index % 10 else None
        points.append(Point(parameters, value, pending=index % 20 == 0, margin=row[0] - 0.3))
    start = time.process_time()
    suggest(space, points, maximize=True, seed=0)
    return time.process_time() - start


if __name__ == "__main__":
    for family in FAMILIES:
        counts = np.array([family(seed).trials_to_target(seed, 60) for seed in SEEDS])
        print(f"{family.__name__}: median {np.median(counts):g}, {(counts <= 20).sum()} of {len(counts)} within 20")
    for count in (20, 200, 2000):
        print(f"{count} trials: {seconds_to_suggest(count):.2f} s")
