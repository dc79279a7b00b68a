"""A long run, written straight into a store."""

import math
import random

from labd.core.goal import Goal
from labd.core.status import Status
from labd.store.rows import Details, Run, Trial

START = 1_800_000_000
SPIKE, BROKEN = 0.3, 0.7  # of the way through
UNITS = ["degC"] * 5 + ["pH", "pH", "g", "bar", "%"]


def long_run(store, seconds, trials=0):
    """Ten channels at 1 Hz. The first has one spike to 99 and one bad reading."""
    details = Details({"x": "K", "y": "%"}, Goal("y", maximize=True), [], {"labd": "0"})
    run = Run(
        "made", True, "long", "campaign", "optimizer", 0, "tester", START, "e.yaml", "name: long", "name: a", details
    )
    run.status, run.started, run.ended = Status.COMPLETED, START, START + seconds
    store.runs.add(run)
    noise = random.Random(0)
    for n in range(trials):
        began, ended = (START + seconds * each / trials for each in (n, n + 1))
        trial = Trial(
            run.id, n + 1, f"{n + 1}.1", n + 1, "optimizer", {"x": noise.random()}, began, "done", ended=ended
        )
        trial.results = {"y": 100 * noise.random()}
        store.trials.save(trial)
    ids = [store.readings.register("made", f"probe{n}.value", unit).id for n, unit in enumerate(UNITS)]
    odd = {(0, int(seconds * SPIKE)): 99.0, (0, int(seconds * BROKEN)): "sensor break"}
    for first in range(0, seconds, 1000):
        store.readings.append(
            [
                (series, (START + t) * 1000, odd.get((n, t), 20 + 3 * n + math.sin(t / 9000 + n) + noise.random() / 5))
                for t in range(first, min(first + 1000, seconds))
                for n, series in enumerate(ids)
            ]
        )
    return run
