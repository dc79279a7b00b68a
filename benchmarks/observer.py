"""The observer's quality and speed, beside its targets.

    python -m benchmarks.observer [--data DIR] [--windows N] [PART ...]

The parts are well-log, events, noise, short, long and file; they take about six minutes. `--data` is the folder
of real logs, without which the well log is left out. Times are CPU time.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.options import parse
from labd.observe import observe
from tests.observe import signals

LENGTHS = (60, 200, 1000)


def verdict(met: bool) -> str:
    return "" if met else "  MISSED"


def well_log(options: argparse.Namespace) -> None:
    if options.data is None:
        print("Well log: left out; give --data")
        return
    values, annotations = signals.well_log(options.data)
    rng = np.random.default_rng(0)

    def score(y: np.ndarray) -> float:
        steps = [round(event.at) for event in observe(np.arange(len(y)), y).events if event.kind == "step"]
        return signals.change_point_f1(steps, annotations)

    f1, shaken = score(values), [score(values + rng.normal(0, 500, len(values))) for _ in range(100)]
    print(f"Well log: change-point F1 {f1:.3f} (target 0.88; best published default 0.923){verdict(f1 >= 0.88)}")
    print(f"  100 copies with a fifth of its noise added: median {np.median(shaken):.3f}, lowest {min(shaken):.3f}")


def events(options: argparse.Namespace) -> None:
    cases = [("white", count) for count in LENGTHS] + [("AR(1) 0.5", 200), ("quantised, step 1", 200)]
    print(f"Recall / precision in % at five times the noise, {options.windows} windows each (target 95; * is a miss)")
    print(f"  {'':12}" + "".join(f"{f'{noise[:9]}, {count}':>17}" for noise, count in cases))
    for inject in signals.EVENTS:
        scores = [signals.recall_and_precision(inject, noise, count, options.windows)[:2] for noise, count in cases]
        cells = [f"{100 * r:.1f} / {100 * p:.1f}{' ' if min(r, p) >= 0.95 else '*'}" for r, p in scores]
        print(f"  {inject.__name__:12}" + "".join(f"{cell:>17}" for cell in cells), flush=True)


def noise(options: argparse.Namespace) -> None:
    counts, windows = (5, 10, 30, 120, 1000), 4 * options.windows
    print(f"Windows of plain noise with any event, in % of {windows} (target under 1; * is a miss)")
    print(f"  {'readings':20}" + "".join(f"{count:>7} " for count in counts))
    for name in signals.NOISES:
        shares = [signals.false_events(name, count, windows, seed=1)[0] for count in counts]
        print(f"  {name:20}" + "".join(f"{100 * s:7.2f}{' ' if s < 0.01 else '*'}" for s in shares), flush=True)


def short(options: argparse.Namespace) -> None:
    print("One short window, in ms (aim: about 1 for 120 readings)")
    rng = np.random.default_rng(0)
    for count in (5, 30, 120, 1000, 3000):
        t, spent = np.arange(float(count)), []
        for course in (0 * t, 50 * (1 - np.exp(-8 * t / count))):
            windows = course + rng.normal(size=(min(options.windows, 200), count))
            began = time.process_time()
            for y in windows:
                observe(t, y)
            spent.append((time.process_time() - began) / len(windows) * 1e3)
        print(f"  {count:>5} readings: steady {spent[0]:.2f}, warming up {spent[1]:.2f}")


def eventful(count: int) -> tuple[np.ndarray, np.ndarray]:
    """A warm-up with a swing, a step, spikes and dropouts, from a sensor with two decimals."""
    rng, t = np.random.default_rng(0), np.arange(float(count))
    y = rng.normal(60, 0.1, count)
    for part in range(0, count, 100_000):  # so that making the signal does not set the peak of memory
        x = t[part : part + 100_000]
        y[part : part + 100_000] += -35 * np.exp(-20 * x / count) + 0.5 * np.sin(x / 800) + 5 * (x > 0.6 * count)
    y[rng.integers(count, size=count // 10_000)] += 5
    y[rng.integers(count, size=count // 10_000)] = -9999
    return t, y.round(2, out=y)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def child(source: str) -> None:
    """One measurement in a process of its own, whose peak memory includes Python and the readings."""
    from labd.observe.log import read_log

    readings = eventful(int(source)) if source.isdigit() else None
    began = time.process_time()
    if readings is None:
        channel = read_log(source).channels[0]
        readings = channel.times, channel.values
    seen = observe(*readings)
    print(json.dumps([time.process_time() - began, peak_megabytes(), seen.text]))


def measured(source: object) -> tuple[float, float, str]:
    done = subprocess.run(
        [sys.executable, "-m", __spec__.name, "--child", str(source)], capture_output=True, check=True
    )
    seconds, megabytes, text = json.loads(done.stdout)
    return seconds, megabytes, text


def long(options: argparse.Namespace) -> None:
    (one, small, _text), (ten, large, text) = measured(options.readings), measured(10 * options.readings)
    print(f"{options.readings:,} readings: {one:.2f} s, {small:.0f} MB (target 1 s){verdict(one < 1)}")
    met = ten < 13 * one and large < 1000
    print(
        f"Ten times as many: {ten:.2f} s, {ten / one:.1f} times that, {large:.0f} MB (about 10, 1000 MB){verdict(met)}"
    )
    print(f"  {text}")


def file(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for count in (options.readings, 10 * options.readings):
            path, (t, y) = Path(folder) / "log.csv", eventful(count)
            with path.open("w") as out:
                out.write("time (s),T (degC)\n")
                for part in range(0, count, 100_000):
                    rows = zip(t[part : part + 100_000].tolist(), y[part : part + 100_000].tolist(), strict=True)
                    out.writelines(f"{at:.0f},{value}\n" for at, value in rows)
            del t, y
            seconds, megabytes, _text = measured(path)
            size = path.stat().st_size / 1e6
            print(f"{count:,} rows from {size:.0f} MB of CSV: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


PARTS = {"well-log": well_log, "events": events, "noise": noise, "short": short, "long": long, "file": file}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--windows", type=int, default=500, metavar="N")
    parser.add_argument("--readings", type=int, default=10**6, metavar="N", help="for `long` and `file`")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parse(parser, windows=3, readings=2000)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    if options.child:
        child(options.child)
        return
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
