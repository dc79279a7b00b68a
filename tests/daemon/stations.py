"""A lab of two stations, and experiments that wait for a person, which keeps simulated time at 1x."""

import asyncio
from pathlib import Path

from tests.support.command import eventually
from tests.support.simulated import Simulated

LAB = Path(__file__).with_name("lab.yaml")


def world(folder, more=""):
    """One that outlasts its daemons."""
    bench = Simulated(LAB.read_text() + more, folder)
    bench.bench.patient = True
    return bench


def gated(name, heater="plate", then="wait: {duration: 1 s}"):
    return f"""
name: {name}
procedure:
  - heat: {{heater: {heater}, to: 40 degC}}
  - ask: {{message: "{name}: go on?", timeout: 10 h}}
  - {then}
"""


DOSING = gated("dosing", then="dose: {pump: feed, volume: 1 mL}")


def asked(daemon, run):
    return eventually(lambda: [each for each in daemon.get("questions") if each["run"] == run])[0]


def heating(truth):
    return {name for name, heater in truth.heaters.items() if heater.off_since is None}


def dosed(truth):
    return round(truth.pumps["feed"].moved, 2)


def statuses(daemon):
    return {each["run"]: each["status"] for each in daemon.get("status")["runs"]}


def deeds(daemon, run):
    """Who did what."""
    return [(each["kind"], each["actor"]) for each in daemon.get(f"runs/{run}/events")]


def pass_time(daemon, seconds):
    """Hurry the simulated clock on, even past a person."""
    daemon.bench.bench.patient = False
    daemon.call(lambda: daemon.service.thread.call(lambda: asyncio.sleep(seconds)))
    daemon.bench.bench.patient = True
