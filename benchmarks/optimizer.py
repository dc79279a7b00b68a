"""Counts the trials that labd's optimizer, Optuna's TPE and random search need on measured reaction data.

    python -m benchmarks.optimizer --data DIR --seeds 50 [--json]

DIR/surfaces.json names each data set's CSV file, factors, response and goal. docs/optimizer.md has the look-up rules.
"""

import argparse
import csv
import json
import math
import random
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.options import parse
from labd.optimizer import Categorical, Continuous, Dimension, Integer, Point, Value, suggest

BUDGET = 100
TOLERANCE = 0.05


class Surface:
    """A data set that answers any conditions with the mean response of the nearest measured ones."""

    def __init__(self, folder: Path, entry: Mapping[str, Any]) -> None:
        self.maximize = {"maximize": True, "minimize": False}[entry["goal"]]
        self.space: dict[str, Dimension] = {
            name: Continuous(*levels) if _is_range(levels) else Categorical(levels)
            for name, levels in entry["factors"].items()
        }
        means = self._read(folder / entry["file"], entry["response"])
        self._responses = np.array(list(means.values()))
        self._columns = dict(zip(self.space, map(np.array, zip(*means, strict=True)), strict=True))
        if len(means) == math.prod(len(set(column)) for column in self._columns.values()):
            self._offer_only_measured_levels()
        self._best = self._responses.max() if self.maximize else self._responses.min()

    def measure(self, parameters: Mapping[str, Value]) -> float:
        distance = np.zeros(len(self._responses))
        for name, dimension in self.space.items():
            if isinstance(dimension, Categorical):
                distance += 1e6 * (self._columns[name] != parameters[name])  # outweighs any difference in numbers
            else:
                distance += ((self._columns[name] - parameters[name]) / dimension.span) ** 2
        return float(self._responses[distance.argmin()])

    def levels(self, name: str) -> list[Value]:
        """One factor's levels, the best first by their mean response."""
        column = self._columns[name]
        levels = sorted(set(column.tolist()))
        return sorted(levels, key=lambda level: self._responses[column == level].mean(), reverse=self.maximize)

    def on_target(self, response: float) -> bool:
        return bool(abs(response - self._best) <= abs(self._best) * (TOLERANCE + 1e-12))

    def _read(self, path: Path, response: str) -> dict[tuple[Value, ...], float]:
        kinds = {
            name: str if isinstance(each, Categorical) and isinstance(each.choices[0], str) else float
            for name, each in self.space.items()
        }
        repeats = defaultdict(list)
        with path.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                if math.isfinite(value := float(row[response] or "nan")):  # or else it was not measured
                    repeats[tuple(kind(row[name]) for name, kind in kinds.items())].append(value)
        if not repeats:
            raise ValueError(f"{path} has no rows")
        return {conditions: statistics.fmean(responses) for conditions, responses in repeats.items()}

    def _offer_only_measured_levels(self) -> None:
        """On a full grid every look-up can be exact: a number becomes the rank of its level."""
        for name, dimension in self.space.items():
            if isinstance(dimension, Continuous):
                levels, self._columns[name] = np.unique(self._columns[name], return_inverse=True)
                self.space[name] = Integer(0, len(levels) - 1)


def _is_range(levels: list[Value]) -> bool:
    return len(levels) == 2 and not any(isinstance(level, str) for level in levels)


def optimizer(surface: Surface, seed: int) -> Iterator[float]:
    points: list[Point] = []
    while True:
        parameters = suggest(surface.space, points, maximize=surface.maximize, seed=seed)
        response = surface.measure(parameters)
        points.append(Point(parameters, response))
        yield response


def tpe(surface: Surface, seed: int) -> Iterator[float]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(direction="maximize" if surface.maximize else "minimize", sampler=sampler)
    while True:
        trial = study.ask()
        response = surface.measure(_ask(surface, trial.suggest_float, trial.suggest_int, trial.suggest_categorical))
        study.tell(trial, response)
        yield response


def random_search(surface: Surface, seed: int) -> Iterator[float]:
    rng = random.Random(seed)
    while True:
        yield surface.measure(
            _ask(
                surface,
                lambda _, low, high: rng.uniform(low, high),
                lambda _, low, high: rng.randint(low, high),
                lambda _, choices: rng.choice(choices),
            )
        )


def _ask(
    surface: Surface, number: Callable[..., Any], whole: Callable[..., Any], choice: Callable[..., Any]
) -> dict[str, Value]:
    parameters = {}
    for name, dimension in surface.space.items():
        if isinstance(dimension, Categorical):
            parameters[name] = choice(name, dimension.choices)
        else:
            draw = whole if isinstance(dimension, Integer) else number
            parameters[name] = draw(name, dimension.low, dimension.high)
    return parameters


METHODS = {"optimizer": optimizer, "tpe": tpe, "random": random_search}


def trials_to_target(surface: Surface, responses: Iterator[float], budget: int = BUDGET) -> int:
    numbered = enumerate(islice(responses, budget), start=1)
    return next((count for count, response in numbered if surface.on_target(response)), budget + 1)


def medians(surface: Surface, seeds: int, budget: int) -> dict[str, float]:
    return {
        name: statistics.median(trials_to_target(surface, method(surface, seed), budget) for seed in range(seeds))
        for name, method in METHODS.items()
    }


def load(folder: Path) -> dict[str, Surface]:
    entries = json.loads((folder / "surfaces.json").read_text(encoding="utf-8-sig"))
    return {name: Surface(folder, entry) for name, entry in entries.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Median number of trials to come within 5 % of the best.")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="the folder that has surfaces.json")
    parser.add_argument("--seeds", type=int, default=50, metavar="N", help="runs of each method (default: 50)")
    parser.add_argument("--budget", type=int, default=BUDGET, metavar="N", help="trials in one run (default: 100)")
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")
    arguments = parse(parser, seeds=1, budget=6)
    if arguments.seeds < 1:
        parser.error("--seeds must be 1 or more")
    try:
        surfaces = load(arguments.data)
    except KeyError as error:
        parser.error(f"{arguments.data}: surfaces.json or a file that it names has a missing or unknown key {error}")
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the data sets in {arguments.data}: {error}")

    if arguments.json:
        print(
            json.dumps(
                {name: medians(surface, arguments.seeds, arguments.budget) for name, surface in surfaces.items()}
            )
        )
        return
    print(f"{'data set':<32}" + "".join(f"{method:>11}" for method in METHODS))
    for name, surface in surfaces.items():
        counts = medians(surface, arguments.seeds, arguments.budget).values()
        print(f"{name:<32}" + "".join(f"{count:>11g}" for count in counts), flush=True)


if __name__ == "__main__":
    main()
