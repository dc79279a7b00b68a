"""The full crash sweep and the seeded nights, of which the tests run a sample. Exits with 1 if a rule is broken.

python -m benchmarks.safety                       everything, on all cores
python -m benchmarks.safety --replay 417          one short night of faults, with its events
python -m benchmarks.safety --replay 3 --kind full
"""

import argparse
import asyncio
import gc
import logging
import os
import signal
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.options import parse

os.environ.setdefault("OMP_NUM_THREADS", "1")

import structlog

from tests.nights.night import night
from tests.safety.sweep import CASES, moments, see_through, while_pumping

KINDS = {"short": {}, "full": {"full": True}, "quiet": {"full": True, "faulty": False}}
PATIENCE = 300  # s of real time for one job
SHOWN = ("run_started", "fault", "kill", "kill while dosing", "edit", "refused", "hold", "trip", "uncertain", "unmet")


def _hangs(*_):
    raise SystemExit("it hangs")


def attempt(job):
    """What a job adds to the totals, and how it failed, if it did."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    gc.set_threshold(100_000)  # a night makes millions of short-lived objects, and few cycles
    kind, *arguments = job
    signal.signal(signal.SIGALRM, _hangs)
    signal.alarm(PATIENCE)
    with tempfile.TemporaryDirectory() as folder:
        try:
            if kind == "sweep":
                name, *deaths = arguments
                doubts = see_through(CASES[name], Path(folder), *deaths).doubts
                return Counter({f"{len(deaths)} kill(s)": 1, "uncertain doses": doubts}), None
            account = night(*arguments, Path(folder), **KINDS[kind])
        except (Exception, asyncio.CancelledError, SystemExit):
            return Counter(), f"{job}\n{traceback.format_exc(-4)}"
    shown = Counter({key: account.counts[key] for key in SHOWN}, hours=account.hours)
    shown["command"] = sum(count for key, count in account.counts.items() if key.startswith("command "))
    shown["failing disk"] = account.counts["full disk"] + account.counts["hung disk"]
    return shown, f"{job}: {' | '.join(account.broken[:3])}" if account.broken else None


def sweep_jobs():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for name, case in CASES.items():
            yield from (("sweep", name, death) for death in moments(case, folder))
            first = while_pumping(case, folder)
            yield from (("sweep", name, first, death) for death in moments(case, folder, first, acting=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nights", type=int, default=2000, help="short ones, with faults")
    parser.add_argument("--full", type=int, default=200, help="nights of 12 hours, with faults")
    parser.add_argument("--quiet", type=int, default=100, help="nights of 12 hours, without")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-sweep", action="store_true")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--replay", type=int, metavar="SEED")
    parser.add_argument("--kind", choices=KINDS, default="short", help="of the night to replay")
    options = parse(parser, nights=1, full=0, quiet=0, no_sweep=True, workers=1)
    if options.replay is not None:
        with tempfile.TemporaryDirectory() as folder:
            print(*night(options.replay, Path(folder), tell=print, **KINDS[options.kind]).broken, sep="\n")
        return 0
    seeds = range(options.first_seed, 2**31)
    parts = {
        "crash sweep": [] if options.no_sweep else list(sweep_jobs()),
        "short nights with faults": [("short", seed) for seed in seeds[: options.nights]],
        "full nights with faults": [("full", seed) for seed in seeds[: options.full]],
        "full nights without": [("quiet", seed) for seed in seeds[: options.quiet]],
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
