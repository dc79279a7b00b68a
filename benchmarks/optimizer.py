"""Counts the trials that labd's optimizer and its peers need to come within 5 % of the best of measured reactions.

python -m benchmarks.optimizer --data DIR --seeds 50 [--json]
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

if not __package__:  # started as benchmarks/optimizer.py
    sys.path[0] = str(Path(__file__).parents[1])

from benchmarks.options import parse
from benchmarks.surfaces import METHODS, Surface, add_options, compare

BUDGET = 100


def trials_to_target(surface: Surface, responses: Iterator[np.ndarray], budget: int = BUDGET) -> int:
    numbered = enumerate(islice(responses, budget), start=1)
    return next((count for count, response in numbered if surface.on_target(response)), budget + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Median number of trials to come within 5 % of the best.")
    add_options(parser, "surfaces.json", BUDGET, list(METHODS))
    compare(parser, parse(parser, seeds=1, budget=6), "surfaces.json", trials_to_target)


if __name__ == "__main__":
    main()
