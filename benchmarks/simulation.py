"""Measures how much faster than real time `--simulate` runs, with six instruments at a 1 s poll.

    python -m benchmarks.simulation [--trials 8] [--json]

The bench is the demo's. Each trial charges the flask, heats it under control, doses, measures, cools and drains,
through the real drivers, with every reading stored. A short run first takes the imports out of the figure.
"""

import argparse
import asyncio
import json
import tempfile
import time
from importlib import resources
from pathlib import Path

from benchmarks.options import finish, parse
from labd.config.lab import Lab, parse_lab
from labd.core.status import Status
from labd.experiment.loading import parse_experiment
from labd.service import logs
from labd.service.service import open_service
from labd.service.simulation import SimulatedBench

TARGET = 3000
WARM_UP = "name: warm-up\nprocedure: [wait: {duration: 1 s}]"
RECIPE = """
name: benchmark
procedure:
  - stir: {stirrer: plate, speed: 400 rpm}
"""
TRIAL = """
  - dose: {pump: charge, volume: 30 mL}
  - heat: {heater: plate, to: 120 degC, control: probe.temperature}
  - wait: {duration: 15 min}
  - dose: {pump: catalyst, volume: 1 mL}
  - wait: {duration: 10 min}
  - measure: {channel: analyser.yield, duration: 30 s, name: yield_N}
  - heat_off: {heater: plate}
  - wait: {duration: 10 min}
  - dose: {pump: drain, volume: all}
"""


async def measure(lab: Lab, recipe: str) -> dict[str, float]:
    world = SimulatedBench(lab)
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        async with open_service(lab, Path(folder), "one_run", world) as service:
            run = await service.queue.continue_or_submit(parse_experiment(recipe, lab, "recipe"), "benchmark", 0)
            await service.queue.wait(run, until_held=True)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if run.status != Status.COMPLETED:
        raise SystemExit(f"the run is {run.status}: {run.reason}")
    return {"simulated_s": world.now(), "by_wall_clock": world.now() / wall, "by_cpu_time": world.now() / cpu}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=8, choices=range(1, 21), metavar="1..20")
    parser.add_argument("--json", action="store_true")
    options = parse(parser, trials=1)
    logs.configure(quiet=True)
    lab = parse_lab((resources.files("labd") / "examples/demo/lab.yaml").read_text("utf-8"))
    lab = lab.model_copy(update={"poll": 1.0})
    assert len(lab.instruments) == 6
    recipe = RECIPE + "".join(TRIAL.replace("_N", f"_{number}") for number in range(options.trials))
    asyncio.run(measure(lab, WARM_UP))
    result = asyncio.run(measure(lab, recipe))
    if options.json:
        print(json.dumps(result | {"target": TARGET}))
    else:
        print(f"{result['simulated_s'] / 3600:.1f} h with six instruments at a 1 s poll")
        print(
            f"{result['by_wall_clock']:.0f} times real time, {result['by_cpu_time']:.0f} by CPU time; target {TARGET}"
        )
    finish(options, missed=result["by_wall_clock"] < TARGET)


if __name__ == "__main__":
    main()
