"""Runs a whole daemon for a month of virtual time, with flapping links and repeated runs, and watches for growth.

    python -m benchmarks.endurance [--days 30]

Every hour one cable is out for 20 s. Runs are three-trial campaigns of about six hours, each followed by a refill.
After each, the metrics, the status and the list of runs are fetched over HTTP.
"""

import argparse
import asyncio
import gc
import tempfile
import threading
from pathlib import Path

import httpx
import psutil

from benchmarks.options import parse
from labd.config.lab import parse_lab
from labd.experiment.loading import parse_experiment
from labd.service import logs
from labd.service.control.contact import read_contact, read_token
from labd.service.hosting import hosted
from labd.service.simulation import SimulatedBench
from labd_simulators import Fault
from tests.safety.benches import lab

DAY = 86400
LAB = lab("{poll: 10 s, grace: 1 min, instruments: {feed: {watchdog: 30 s}}}")
CAMPAIGN = """
parameters: {to: {min: 40 degC, max: 70 degC}}
procedure:
  - heat: {heater: plate, to: $to}
  - wait: {duration: 30 min}
  - dose: {pump: feed, volume: 2 mL, rate: 0.5 mL/min}
  - measure: {channel: probe.temperature, duration: 2 min, name: reached}
cleanup: [heat_off: {heater: plate}, wait: {duration: 84 min}]
goal: {maximize: reached}
budget: {steps: 3}
"""


async def measure(service, series):
    gc.collect()
    tasks = len(asyncio.all_tasks()) + await service.thread.do(lambda: len(asyncio.all_tasks()))
    process = psutil.Process()
    return {
        "MB": round(process.memory_info().rss / 1e6, 1),
        "descriptors": process.num_fds(),
        "threads": threading.active_count(),
        "tasks": tasks,
        "series": series,
    }


async def month(folder, days, quick):
    """With `quick`, a run has one trial and stands for a day."""
    loaded = parse_lab(LAB)
    world, experiment, daily = (
        SimulatedBench(loaded),
        parse_experiment(CAMPAIGN.replace("steps: 3", "steps: 1") if quick else CAMPAIGN, loaded),
        {},
    )
    async with hosted(loaded, folder, "daemon", "127.0.0.1:0", world) as service:
        headers = {"Authorization": f"Bearer {read_token(folder)}"}
        async with httpx.AsyncClient(base_url=read_contact(folder).url, headers=headers, trust_env=False) as http:

            def flap():
                for hour in range(6):
                    which = ("plate", "feed", "probe")[hour % 3]
                    world.simulation.inject(
                        Fault(kind="cable_out", instrument=which, at=world.now() + 3600 * hour + 1900, duration=20)
                    )

            while len(daily) < days:
                await service.thread.do(flap)
                run = await service.queue.submit(experiment, "benchmark", len(daily))
                await service.queue.wait(run, until_held=True)
                assert run.status == "completed", run.reason
                for container in loaded.containers:
                    await service.refill("benchmark", container)
                pages = [
                    (await http.get(path)).raise_for_status() for path in ("/metrics", "/api/v1/status", "/api/v1/runs")
                ]
                if (day := len(daily) + 1 if quick else int(world.now() // DAY)) > len(daily):
                    series = sum(not line.startswith("#") for line in pages[0].text.splitlines())
                    daily[day] = await measure(service, series)
                    print(f"day {day:2}, {run.id}: {daily[day]}", flush=True)
    return daily


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--days", type=int, default=30)
    options = parse(parser, days=2)
    logs.configure(quiet=True)
    with tempfile.TemporaryDirectory() as folder:
        daily = asyncio.run(month(Path(folder), max(options.days, 2), options.quick))
    for name, second in daily[2].items():
        most = max(each[name] for day, each in daily.items() if day >= 2)
        print(f"{name}: {second} on day 2, at most {most} after it ({most / second - 1:+.1%})")
    print("target: memory within 5 %, the rest flat")


if __name__ == "__main__":
    main()
