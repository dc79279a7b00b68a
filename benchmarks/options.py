"""What every benchmark shares: `--quick`, and the exit code."""

import argparse
import sys
from typing import Any


def parse(parser: argparse.ArgumentParser, **quick: Any) -> argparse.Namespace:
    """`quick` has the defaults of the options under `--quick`."""
    parser.add_argument("--quick", action="store_true", help="take seconds, only to show that the benchmark runs")
    if parser.parse_args().quick:
        parser.set_defaults(**quick)
        print("--quick: the figures below are from too small a sample to mean anything.", file=sys.stderr)
    return parser.parse_args()


def finish(options: argparse.Namespace, *, missed: bool) -> None:
    """Exit with 1 if a target was missed. A quick run cannot tell."""
    raise SystemExit(missed and not options.quick)
