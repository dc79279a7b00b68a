"""Every benchmark runs, and prints the figures that the manual quotes. Their values are not judged here."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import environment
from tests.support.needs import need, shared
from tests.support.postgres import initdb

ROOT = Path(__file__).parents[2]
# Each # stands for a number.
PRINTS = {
    "action": ["labd # ms, Bluesky # ms", "ratio #"],
    "advice": ["none #, good #", "geometric mean: good #"],
    "benches": ["2 at once: median # trials per bench, # in all"],
    "daemon": ["stop during six doses: median # ms", "labd stop, no daemon: # s", "idle, ten channels at 1 Hz: # %"],
    "demo": ["optimizer: # of 1 succeed", "random search: #% succeed, median # trials"],
    "endurance": ["MB: # on day 2, at most # after it", "tasks: # on day 2"],
    "fronts": ["data set optimizer tpe random", "# (# to #)"],
    "guards": ["29 a switch has a safe position: "],
    "jobs": ["titration worst_error_percent #"],
    "landscapes": ["median # trials; random search #", "a suggestion from 200 trials: # s"],
    "loop": ["a round: # ms at the start", "a restart: # s at the start"],
    "memory": ["total tokens, 8 steps: create_agent #", "% fewer tokens than with memory: full, 12 steps #"],
    "observer": ["change-point F1 #", "2,000 readings: # s", "20,000 rows from # MB of CSV: # s"],
    "optimizer": ["data set optimizer tpe random", "# (# to #)"],
    "records": ["page, the whole run: # s", "export --parquet: # CPU s"],
    "safety": ["short nights with faults: 1 run, 0 failed"],
    "sampling": ["3 instruments and a dead one: # readings/s", "# % on time"],
    "simulation": ["# times real time"],
    "step": ["labd, the graph alone # / #", "checkpoints after 10 steps, kB #"],
    "storage": ["bytes a reading: # in a day's store", "ratio #"],
}
DATA = dict.fromkeys(("advice", "fronts", "optimizer"), "data/surfaces") | {"observer": "data/logs"}


def test_every_benchmark_is_listed():
    assert {file.stem for file in ROOT.glob("benchmarks/*.py") if "__main__" in file.read_text("utf-8")} == set(PRINTS)


@pytest.mark.parametrize("name", PRINTS)
def test_it_runs_quickly(name):
    if name == "benches":
        need(initdb())
    data = ["--data", shared(DATA[name])] if name in DATA else []
    command = [sys.executable, "-m", f"benchmarks.{name}", "--quick", *data]
    done = subprocess.run(command, cwd=ROOT, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    for shape in PRINTS[name]:
        assert re.search(r"-?\d[\d.e+-]*".join(map(re.escape, shape.split("#"))), " ".join(done.stdout.split())), (
            done.stdout
        )
