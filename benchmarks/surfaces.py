"""Measured reactions as something to optimize, and the methods that labd is compared with.

docs/optimizer.md has the look-up rules and the form of the file that lists the data sets.
"""

import argparse
import csv
import json
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labd.optimizer import Categorical, Continuous, Dimension, Integer, Point, Value, likeness, suggest

TOLERANCE = 0.05


class Surface:
    """A data set that answers any conditions with the mean responses of the nearest measured ones.

    These are merits: a response that is to be minimized has its sign changed.
    """

    def __init__(self, folder: Path, entry: Mapping[str, Any]) -> None:
        goals = entry.get("responses") or {entry["response"]: entry["goal"]}
        self.smiles: dict[str, str] = {}
        if "structures" in entry:
            with (folder / entry["structures"]).open(newline="", encoding="utf-8-sig") as file:
                self.smiles = {row["choice"]: row["smiles"] for row in csv.DictReader(file)}
        self.space: dict[str, Dimension] = {
            name: Continuous(*levels) if _is_range(levels) else Categorical(levels, self._likeness(levels))
            for name, levels in entry["factors"].items()
        }
        means = self._read(folder / entry["file"], list(goals))
        self.merits = np.array(list(means.values())) * [
            {"maximize": 1, "minimize": -1}[each] for each in goals.values()
        ]
        self._columns = dict(zip(self.space, map(np.array, zip(*means, strict=True)), strict=True))
        if len(means) == math.prod(len(set(column)) for column in self._columns.values()):
            self._offer_only_measured_levels()

    def _likeness(self, levels: list[Value]) -> np.ndarray | None:
        return likeness([self.smiles.get(str(each)) for each in levels], [{}] * len(levels))

    def measure(self, parameters: Mapping[str, Value]) -> np.ndarray:
        distance = np.zeros(len(self.merits))
        for name, dimension in self.space.items():
            if isinstance(dimension, Categorical):
                distance += 1e6 * (self._columns[name] != parameters[name])  # outweighs any difference in numbers
            else:
                distance += ((self._columns[name] - parameters[name]) / dimension.span) ** 2
        return self.merits[distance.argmin()]

    def levels(self, name: str) -> list[Value]:
        """One factor's levels, the best first by their mean response."""
        column = self._columns[name]
        levels = sorted(set(column.tolist()))
        return sorted(levels, key=lambda level: self.merits[column == level, 0].mean(), reverse=True)

    def on_target(self, merits: np.ndarray) -> bool:
        best = self.merits[:, 0].max()
        return bool(best - merits[0] <= abs(best) * (TOLERANCE + 1e-12))

    def _read(self, path: Path, responses: list[str]) -> dict[tuple[Value, ...], np.ndarray]:
        kinds = {
            name: str if isinstance(each, Categorical) and isinstance(each.choices[0], str) else float
            for name, each in self.space.items()
        }
        repeats = defaultdict(list)
        with path.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                values = [float(row[each] or "nan") for each in responses]
                if all(map(math.isfinite, values)):  # or else it was not measured
                    repeats[tuple(kind(row[name]) for name, kind in kinds.items())].append(values)
        if not repeats:
            raise ValueError(f"{path} has no rows")
        return {conditions: np.mean(rows, axis=0) for conditions, rows in repeats.items()}

    def _offer_only_measured_levels(self) -> None:
        """On a full grid every look-up can be exact: a number becomes the rank of its level."""
        for name, dimension in self.space.items():
            if isinstance(dimension, Continuous):
                levels, self._columns[name] = np.unique(self._columns[name], return_inverse=True)
                self.space[name] = Integer(0, len(levels) - 1)


def _is_range(levels: list[Value]) -> bool:
    return len(levels) == 2 and not any(isinstance(level, str) for level in levels)


def optimizer(surface: Surface, seed: int) -> Iterator[np.ndarray]:
    points: list[Point] = []
    while True:
        parameters = suggest(surface.space, points, maximize=True, seed=seed)
        merits = surface.measure(parameters)
        points.append(Point(parameters, merits[0], others=merits[1:].tolist()))
        yield merits


def tpe(surface: Surface, seed: int) -> Iterator[np.ndarray]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    directions = ["maximize"] * surface.merits.shape[1]
    study = optuna.create_study(directions=directions, sampler=optuna.samplers.TPESampler(seed=seed))
    while True:
        trial = study.ask()
        merits = surface.measure(_ask(surface, trial.suggest_float, trial.suggest_int, trial.suggest_categorical))
        study.tell(trial, merits.tolist())
        yield merits


def baybe(surface: Surface, seed: int) -> Iterator[np.ndarray]:
    """With its defaults, Mordred descriptors for structures, and as many random trials at the start as labd takes."""
    from baybe import Campaign, Settings, parameters
    from baybe.recommenders import TwoPhaseMetaRecommender
    from baybe.searchspace import SearchSpace
    from baybe.targets import NumericalTarget

    def parameter(name: str, each: Dimension) -> Any:
        if isinstance(each, Integer):
            return parameters.NumericalDiscreteParameter(name, range(int(each.high) + 1))
        if isinstance(each, Continuous):
            return parameters.NumericalContinuousParameter(name, (each.low, each.high))
        if each.likeness is None:
            return parameters.CategoricalParameter(name, each.choices)
        return parameters.SubstanceParameter(name, {one: surface.smiles[one] for one in each.choices})

    Settings(random_seed=seed).activate()
    space = SearchSpace.from_product([parameter(*each) for each in surface.space.items()])
    recommender = TwoPhaseMetaRecommender(switch_after=len(surface.space) + 1)
    campaign = Campaign(space, NumericalTarget("merit").to_objective(), recommender)
    while True:
        row = campaign.recommend(1)
        merits = surface.measure(row.iloc[0].to_dict())
        campaign.add_measurements(row.assign(merit=merits[0]))
        yield merits


def random_search(surface: Surface, seed: int) -> Iterator[np.ndarray]:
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


METHODS = {"optimizer": optimizer, "tpe": tpe, "random": random_search, "baybe": baybe}


def add_options(parser: argparse.ArgumentParser, listing: str, budget: int, methods: Sequence[str]) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help=f"the folder that has {listing}")
    parser.add_argument("--seeds", type=int, default=50, metavar="N", help="runs of each method (default: 50)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the first seed (default: 0)")
    parser.add_argument("--budget", type=int, default=budget, metavar="N", help=f"of trials (default: {budget})")
    parser.add_argument("--methods", nargs="+", choices=methods, default=["optimizer", "tpe", "random"])
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="only these data sets")
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")
    parser.add_argument("--intervals", action="store_true", help="with --json: add each median's 95 %% interval")


def load(folder: Path, listing: str = "surfaces.json", names: Sequence[str] | None = None) -> dict[str, Surface]:
    entries = json.loads((folder / listing).read_text(encoding="utf-8-sig"))
    return {name: Surface(folder, entries[name]) for name in names or entries}


def compare(
    parser: argparse.ArgumentParser,
    options: argparse.Namespace,
    listing: str,
    score: Callable[[Surface, Iterator[np.ndarray], int], float],
) -> None:
    """Print each method's median score on each data set."""
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")
    try:
        surfaces = load(options.data, listing, options.sets)
    except KeyError as error:
        parser.error(f"{options.data}: {listing} or a file that it names has a missing or unknown key {error}")
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the data sets in {options.data}: {error}")
    if not options.json:
        print(f"{'data set':<28}" + "".join(f"{method:>24}" for method in options.methods))
    found: dict[str, dict[str, Any]] = {}
    for name, surface in surfaces.items():
        seeds = range(options.seed, options.seed + options.seeds)
        scores = {
            method: [score(surface, METHODS[method](surface, seed), options.budget) for seed in seeds]
            for method in options.methods
        }
        found[name] = {method: float(np.median(each)) for method, each in scores.items()}
        intervals = {method: _interval(each) for method, each in scores.items()}
        if not options.json:
            cells = ("{:.3g} ({:.3g} to {:.3g})".format(found[name][each], *intervals[each]) for each in scores)
            print(f"{name:<28}" + "".join(f"{cell:>24}" for cell in cells), flush=True)
        found[name] |= {"intervals": intervals} if options.intervals else {}
    if options.json:
        print(json.dumps(found))


def _interval(scores: Sequence[float]) -> list[float]:
    """Of the median, at 95 %, from the order statistics. With under six scores it is only their range."""
    from scipy.stats import binom

    outside = max(int(binom.ppf(0.025, len(scores), 0.5)) - 1, 0)
    return [sorted(scores)[outside], sorted(scores)[-1 - outside]]
