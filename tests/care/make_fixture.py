"""Makes this release's state folder, which every later release has to open: `python -m tests.care.make_fixture`.

Run it once for each release, before that is published. The folders of published releases are never made again.
"""

import asyncio
import json
import tempfile
from importlib.metadata import version
from pathlib import Path

from labd.store.copying import back_up
from tests.care.records import result
from tests.ops.rig import LAB
from tests.support.model import ModelServer, call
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


def make(out):
    with tempfile.TemporaryDirectory() as scratch, ModelServer(SCRIPT) as model:
        bench = bench_on(LAB + model.section(), Path(scratch))
        runs = [bench.run(CAMPAIGN + "agent: {decider: optimizer}\n"), bench.run(TASK)]
        assert [run.status for run in runs] == ["completed"] * 2
        asyncio.run(cut_off(bench))
        out.mkdir(parents=True, exist_ok=True)
        (out / "labd.db").unlink(missing_ok=True)
        back_up(bench.folder, out / "labd.db")
        shown = [result("show", run, state=bench.folder) for run in ("r1", "r2", "r3")]
    (out / "shown.json").write_text(json.dumps(shown, indent=1) + "\n")


if __name__ == "__main__":
    make(RELEASES / version("labd"))
