"""Counts the trials that the optimizer needs with good advice, with none and with the worst, on measured grids.

    python -m benchmarks.advice --data DIR [--seed 1000] [--seeds 100]

The scripted model gives a `focus` once and then runs the first candidate each time, through the function that the tool
`suggest` calls. Good advice is the better half of each parameter's levels, by their mean result: what a chemist may
know, without knowing the optimum. Bad advice is the worse half, or the one worst level. optimizer.py has the target.
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.optimizer import trials_to_target
from benchmarks.options import finish, parse
from benchmarks.surfaces import Surface, load
from labd.optimizer import Advice, Categorical, Continuous, Point, suggest

GOOD, BAD = 2 / 3, 1.25  # at most, of the trials without advice


def kinds_of_advice(surface: Surface) -> dict[str, Advice | None]:
    def focus(part: slice | None, sign: int) -> Advice:
        ranked = {name: surface.levels(name)[::sign] for name in surface.space}
        chosen = {name: levels[part or slice((len(levels) + 1) // 2)] for name, levels in ranked.items()}
        whole = {name for name, each in surface.space.items() if not isinstance(each, Categorical)}
        return Advice({name: [min(each), max(each)] if name in whole else each for name, each in chosen.items()}, {})

    return {"none": None, "good": focus(None, 1), "worse half": focus(None, -1), "worst level": focus(slice(1), -1)}


def advised(surface: Surface, seed: int, advice: Advice | None) -> Iterator[np.ndarray]:
    points: list[Point] = []
    while True:
        parameters = suggest(surface.space, points, maximize=True, seed=seed, advice=advice)
        points.append(Point(parameters, (response := surface.measure(parameters))[0]))
        yield response


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--budget", type=int, default=50, help="more than any median, so that it changes none")
    options, table = parse(parser, seeds=1, budget=4), []
    for name, surface in load(options.data).items():
        kinds = set(map(type, surface.space.values()))
        if Categorical in kinds and Continuous not in kinds:  # a full grid of reagents
            seeds = range(options.seed, options.seed + options.seeds)
            medians = {
                kind: statistics.median(
                    trials_to_target(surface, advised(surface, seed, advice), options.budget) for seed in seeds
                )
                for kind, advice in kinds_of_advice(surface).items()
            }
            table.append(medians)
            print(f"{name:<26}", ", ".join(f"{kind} {median:g}" for kind, median in medians.items()), flush=True)
    ratios = {kind: statistics.geometric_mean(row[kind] / row["none"] for row in table) for kind in list(table[0])[1:]}
    print("against no advice, geometric mean:", ", ".join(f"{kind} {ratio:.2f}" for kind, ratio in ratios.items()))
    finish(options, missed=ratios.pop("good") > GOOD or max(ratios.values()) >= BAD)


if __name__ == "__main__":
    main()
