"""With two goals: the hypervolume of a method's trials, as a share of that of the whole data set."""

import argparse
from collections.abc import Iterator
from itertools import islice

import numpy as np

from benchmarks.options import parse
from benchmarks.surfaces import Surface, add_options, compare


def _area(points: np.ndarray) -> float:
    """That two-dimensional points dominate, from the origin."""
    first, second = points[np.argsort(-points[:, 0])].T
    return float(first @ np.diff(np.maximum.accumulate(second), prepend=0))


def share(surface: Surface, responses: Iterator[np.ndarray], budget: int) -> float:
    worst = surface.merits.min(axis=0)
    return _area(np.array(list(islice(responses, budget))) - worst) / _area(surface.merits - worst)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser, "fronts.json", 30, ["optimizer", "tpe", "random"])
    compare(parser, parse(parser, seeds=1, budget=8), "fronts.json", share)


if __name__ == "__main__":
    main()
