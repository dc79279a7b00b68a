"""Samples 100 instruments over TCP from `labd sim`, ten times a second each, beside one more that is dead.

    python -m benchmarks.sampling [--seconds 30] [--instruments 100] [--json]

Each is a Modbus sensor with one channel and a connection of its own, so a reading is a whole exchange. The dead one
takes connections and never answers. Times are read back from the store. A reading is on time if it comes at most one
and a half polls after the one before; every poll that a longer gap leaves out counts as late too. The
sampling is done by all that `labd serve` hosts.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.options import finish, parse
from labd.config.lab import load_lab
from labd.service import logs
from labd.service.hosting import hosted

POLL, SETTLING = 0.1, 3.0  # s
ON_TIME = 99.9  # %
SENSOR = "driver: modbus-sensor, channels: {temperature: {register: 0, scale: 0.1, unit: degC}}"


def lab_file(names: list[str]) -> str:
    entries = [f"  {name}: {{port: 'tcp://{name}', {SENSOR}}}" for name in [*names, "dead"]]
    faults = "simulation: {faults: [{kind: lost_request, instrument: dead}]}"
    return "\n".join([f"poll: {POLL} s", "instruments:", *entries, faults])


async def sample(lab: Path, names: list[str], seconds: float) -> dict[str, Any]:
    async with hosted(load_lab(lab), lab.with_name("state"), "daemon", "127.0.0.1:0") as service:
        bench = service.bench
        await asyncio.sleep(SETTLING)
        start, cpu = bench.now(), time.process_time()
        await asyncio.sleep(seconds)
        end, cpu, threads = bench.now(), time.process_time() - cpu, threading.active_count()
        await service.thread.call(bench.recorder.sync)
        if bench.instruments["dead"].identity is not None:
            raise SystemExit("the dead instrument answered")
        gaps, rate = [], 0.0
        for name in names:
            series = service.store.readings.register(bench.name, f"{name}.temperature", "degC")
            times = [each.at for each in service.store.readings.between(series, start, end) if each.value is not None]
            gaps += [later - earlier for earlier, later in pairwise([start, *times, end])]
            rate += (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0
    due = len(names) * (end - start) / POLL
    late = sum(round(gap / POLL) for gap in gaps if gap > 1.5 * POLL)
    return {
        "readings_per_s": rate,
        "on_time": 100 * (1 - late / due),
        "longest_gap_ms": 1000 * max(gaps),
        "cpu_us_per_reading": 1e6 * cpu / due,
        "threads": threads,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--instruments", type=int, default=100)
    parser.add_argument("--json", action="store_true")
    options = parse(parser, seconds=1, instruments=3)
    logs.configure(quiet=True)
    names = [f"probe{number}" for number in range(options.instruments)]
    with tempfile.TemporaryDirectory() as folder:
        lab, served = Path(folder, "lab.yaml"), Path(folder, "served.yaml")
        lab.write_text(lab_file(names))
        command = [sys.executable, "-m", "labd", "sim", "--lab", lab, "--out", served]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as simulator:
            try:
                if not (simulator.stdout and simulator.stdout.readline()):
                    raise SystemExit("labd sim did not start")
                result = asyncio.run(sample(served, names, options.seconds))
            finally:
                simulator.terminate()
    wanted = len(names) / POLL
    if options.json:
        print(json.dumps(result))
    else:
        print(
            f"{len(names)} instruments and a dead one: {result['readings_per_s']:.0f} readings/s; target {wanted:.0f}"
        )
        print(f"{result['on_time']:.3f} % on time, longest gap {result['longest_gap_ms']:.0f} ms; target {ON_TIME} %")
        print(f"{result['cpu_us_per_reading']:.0f} µs of CPU time a reading, in {result['threads']} threads")
    finish(options, missed=result["on_time"] < ON_TIME or result["readings_per_s"] < wanted * ON_TIME / 100)


if __name__ == "__main__":
    main()
