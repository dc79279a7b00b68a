"""Makes the state folders of a new release, which every later release has to open: `python -m tests.care.make_fixture`.

Run it once, just before the release, and add the hashes that it prints to `frozen.sha256`. It never replaces a folder.
"""

import asyncio
import hashlib
import json
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

from labd.store.copying import back_up
from tests.care.records import result
from tests.ops.rig import LAB
from tests.support.model import ModelServer, call
from tests.support.mortal import Mortal
from tests.support.simulated import Simulated

RELEASES = Path(__file__).parent / "releases"
BENCH = "simulated:fixture"
CAMPAIGN = """name: campaign
parameters: {speed: {min: 100 rpm, max: 500 rpm}}
procedure:
  - stir: {stirrer: plate, speed: $speed}
  - measure: {channel: probe.temperature, duration: 10 s, name: warmth}
goal: {maximize: warmth}
budget: {steps: 3}
"""
TASK = "name: task\nobjective: Add 0.5 mL and take the temperature.\ntools: [dose, measure]\n"
SCRIPT = [
    call("dose", pump="feed", volume="0.5 mL"),
    call("measure", channel="probe.temperature", duration="5 s"),
    call("note", text="Half a millilitre does not change the temperature."),
]
# It is cut off in the wait of its second trial, so the heat and 0.25 mL are still to come.
UNFINISHED = """name: unfinished
parameters: {warmth: {min: 30 degC, max: 50 degC}}
trials: [{warmth: 35 degC}, {warmth: 40 degC}]
procedure:
  - heat: {heater: plate, to: $warmth}
  - dose: {pump: feed, volume: 1 mL}
  - wait: {duration: 20 s}
  - dose: {pump: feed, volume: 0.25 mL}
"""
MID_DOSE = """name: mid-dose
procedure:
  - heat: {heater: plate, to: 40 degC}
  - dose: {pump: feed, volume: 0.5 mL}
  - dose: {pump: feed, volume: 2 mL, rate: 1 mL/min}
  - measure: {channel: probe.temperature, duration: 5 s, name: warmth}
"""
MID_CAMPAIGN = """name: mid-campaign
objective: Find the speed that warms the flask most.
parameters: {speed: {min: 100 rpm, max: 500 rpm}}
procedure:
  - stir: {stirrer: plate, speed: $speed}
  - dose: {pump: feed, volume: 0.25 mL}
  - wait: {duration: 60 s}
  - measure: {channel: probe.temperature, duration: 10 s, name: warmth}
goal: {maximize: warmth}
budget: {steps: 5}
"""
LEARNING = "The stir bar rattles below 150 rpm."
DECISIONS = [call("run_trial", speed=120), call("note", text=LEARNING), call("run_trial", speed=300)]


def bench_on(lab, folder):
    bench = Simulated(lab, folder)
    bench.bench.name = BENCH
    return bench


async def cut_off(bench):
    async with bench.service() as service:
        reached, main = asyncio.Event(), asyncio.get_running_loop()

        def notice(event):
            if event.kind == "action" and (event.data["step"], event.data["action"]) == (2, "wait"):
                service.thread.loop.call_soon(service.bench.begin_closing)
                main.call_soon_threadsafe(reached.set)

        service.bench.recorder.listeners.append(notice)
        await service.queue.submit(bench.experiment(UNFINISHED), "tester")
        await reached.wait()


def finished_and_shut_down(scratch):
    with ModelServer(SCRIPT) as model:
        bench = bench_on(LAB + model.section(), scratch)
        runs = [bench.run(CAMPAIGN + "agent: {decider: optimizer}\n"), bench.run(TASK)]
        assert [run.status for run in runs] == ["completed"] * 2
        asyncio.run(cut_off(bench))
    return bench.folder, None


def killed(experiment, script, seconds, scratch):
    """labd is killed after so many seconds. Also gives all that it had sent, from which the world can be rebuilt."""
    with ModelServer(script) as model:
        bench, sent = Mortal(LAB + model.section(), scratch), []
        bench.bench.name = BENCH

        def dies(count, moment):
            what, port, data = moment
            if what == "sent":
                sent.append([bench.bench.now(), port, data.hex()])
            return what == "written" and bench.bench.now() >= seconds

        assert bench.run(experiment, dies=dies) is None
    return bench.folder, {"epoch": bench.bench.epoch, "killed": bench.bench.now(), "sent": sent}


def make(out, scenario):
    with tempfile.TemporaryDirectory() as scratch:
        folder, wire = scenario(Path(scratch))
        out.mkdir()
        back_up(folder, out / "labd.db")
        shown = [result("show", each["run"], state=folder) for each in result("runs", state=folder)]
    (out / "shown.json").write_text(json.dumps(shown, indent=1) + "\n")
    if wire:
        (out / "wire.json").write_text(json.dumps(wire) + "\n")
    for file in sorted(out.iterdir()):
        print(f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.relative_to(RELEASES.parents[2])}")


if __name__ == "__main__":
    for suffix, scenario in {
        "": finished_and_shut_down,
        "-mid-dose": partial(killed, MID_DOSE, [], 50),
        "-mid-campaign": partial(killed, MID_CAMPAIGN, DECISIONS, 100),
    }.items():
        if not (out := RELEASES / f"{version('labd')}{suffix}").exists():
            make(out, scenario)
