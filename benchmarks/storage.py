"""Measures the bytes that a reading costs, and reading one hour from a month's store against a day's.

    python -m benchmarks.storage [--channels 4] [--json]

Channels are read at 1 Hz, with jitter, and written interleaved as the recorder writes them. Every value has all its
digits, which is the dearest case. Sizes are those of the whole file. An hour of every channel is read at random
places, from the two stores in turn, each time on a new connection; the system's cache is warm for both.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.options import finish, parse
from labd.store.pruning import prune
from labd.store.space import space
from labd.store.store import Store

MOST_BYTES, MOST_RATIO = 32, 1.2
BENCH, START = "lab:benchmark", 1_800_000_000
HOUR, DAY = 3600, 86400


def fill(folder: Path, days: int, channels: int) -> float:
    """Returns the bytes for each reading."""
    chance = random.Random(0).random
    with Store(folder, durable=False) as store:
        ids = [store.readings.register(BENCH, f"probe.t{number}", "degC").id for number in range(channels)]
        for first in range(START, START + days * DAY, 600):
            seconds = range(first, first + 600)
            store.readings.append([(i, 1000 * s + int(50 * chance()), 20 + chance()) for s in seconds for i in ids])
    return space(folder).used / (days * DAY * channels)


def read_an_hour(folder: Path, start: int) -> float:
    """CPU seconds."""
    with Store(folder) as store:
        series = store.readings.series(BENCH)
        began = time.process_time()
        count = sum(1 for each in series for _ in store.readings.between(each, start, start + HOUR - 0.5))
        assert count == HOUR * len(series)
        return time.process_time() - began


def measure(scratch: Path, channels: int, longest: int) -> dict[str, float]:
    days, pick = {"day": 1, "month": longest}, random.Random(0).randrange
    figures = {f"bytes_{name}": fill(scratch / name, length, channels) for name, length in days.items()}
    rounds = [
        {name: read_an_hour(scratch / name, START + pick(length * DAY - HOUR)) for name, length in days.items()}
        for _ in range(41)
    ]
    figures |= {f"ms_{name}": 1000 * statistics.median(each[name] for each in rounds) for name in days}
    with Store(scratch / "month", durable=False) as store:
        sum(prune(store, BENCH, thin_before=START + longest * DAY, delete_before=None))
    thinned = space(scratch / "month").used / (longest * DAY * channels)
    return figures | {"ratio": figures["ms_month"] / figures["ms_day"], "bytes_thinned": thinned}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--channels", type=int, default=4)
    parser.add_argument("--days", type=int, default=30, help="in the store that is called a month's")
    parser.add_argument("--json", action="store_true")
    options = parse(parser, channels=1, days=2)
    with tempfile.TemporaryDirectory() as scratch:
        found = measure(Path(scratch), options.channels, options.days)
    if options.json:
        print(json.dumps(found, indent=2))
    else:
        print(f"bytes a reading: {found['bytes_day']:.1f} in a day's store, {found['bytes_month']:.1f} in a month's")
        print(f"  (target: {MOST_BYTES} or less); {found['bytes_thinned']:.1f} once thinned")
        print(f"an hour: {found['ms_day']:.1f} ms from a day's store, {found['ms_month']:.1f} ms from a month's")
        print(f"  ratio {found['ratio']:.2f} (target: the same, taken as {MOST_RATIO} or less)")
    finish(options, missed=max(found["bytes_day"], found["bytes_month"]) > MOST_BYTES or found["ratio"] > MOST_RATIO)


if __name__ == "__main__":
    main()
