"""The full crash sweep and the seeded nights, of which the tests run a sample. Exits with 1 if a promise is broken.

python -m benchmarks.safety                    everything, on all cores
python -m benchmarks.safety --replay 417       one night of faults, with its events
"""

import argparse
import asyncio
import logging
import os
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.options import parse

os.environ.setdefault("OMP_NUM_THREADS", "1")

import structlog

from tests.safety.nights import night
from tests.safety.sweep import CASES, moments, see_through, while_pumping


def attempt(job):
    """What a job adds to the totals, and how it failed, if it did."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    kind, *arguments = job
    with tempfile.TemporaryDirectory() as folder:
        try:
            if kind == "sweep":
                name, *deaths = arguments
                doubts = see_through(CASES[name], Path(folder), *deaths).doubts
                return Counter({f"{len(deaths)} kill(s)": 1, "uncertain doses": doubts}), None
            account = night(*arguments, Path(folder), faulty=kind == "faulty")
        except (Exception, asyncio.CancelledError):
            return Counter(), f"{job}\n{traceback.format_exc(-2)}"
    shown = Counter(
        {key: account.counts[key] for key in ("kill", "kill while dosing", "refused", "hold", "trip", "uncertain")}
    )
    alarmed = kind == "quiet" and (shown["hold"] or shown["trip"])
    return shown + Counter(nights=1, hours=account.hours), f"{job}: a false trip or hold" if alarmed else None


def sweep_jobs():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for name, case in CASES.items():
            yield from (("sweep", name, death) for death in moments(case, folder))
            first = while_pumping(case, folder)
            yield from (("sweep", name, first, death) for death in moments(case, folder, first, acting=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nights", type=int, default=1000, help="with faults, kills and a reckless model")
    parser.add_argument("--quiet", type=int, default=200, help="nights without faults")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-sweep", action="store_true")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--replay", type=int, metavar="SEED")
    options = parse(parser, nights=1, quiet=1, no_sweep=True, workers=1)
    if options.replay is not None:
        with tempfile.TemporaryDirectory() as folder:
            print(night(options.replay, Path(folder), tell=print))
        return 0
    seeds = range(options.first_seed, 2**31)
    parts = {
        "crash sweep": [] if options.no_sweep else list(sweep_jobs()),
        "nights with faults": [("faulty", seed) for seed in seeds[: options.nights]],
        "nights without": [("quiet", seed) for seed in seeds[: options.quiet]],
    }
    broken = 0
    with ProcessPoolExecutor(options.workers) as pool:
        for title, jobs in parts.items():
            total, failures = Counter(), 0
            for counts, failure in pool.map(attempt, jobs):
                total += counts
                if failure:
                    failures += 1
                    print(failure, flush=True)
            counted = ", ".join(f"{key} {round(value)}" for key, value in total.items())
            print(f"{title}: {len(jobs)} run, {failures} failed ({counted})", flush=True)
            broken += failures
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
