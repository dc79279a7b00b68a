"""A small simulated bench with a scripted model, and experiments on it that take seconds of virtual time."""

from contextlib import contextmanager

from labd.store.store import Store
from tests.support.lab import small_lab
from tests.support.model import ModelServer, call
from tests.support.simulated import Simulated

LAB = small_lab("poll: 2 s")
TASK = "objective: Warm the flask and feed it.\n"
# The score peaks at 640 rpm, and a trial from 900 rpm fails.
CAMPAIGN = """
parameters: {speed: {min: 100 rpm, max: 1000 rpm}}
procedure:
  - stir: {stirrer: plate, speed: $speed}
  - wait: {until: $speed < 900 rpm, timeout: 3 s}
results: {score: {is: 100 - abs($speed - 640 rpm) / (10 rpm)}}
goal: {maximize: score}
"""
DOSE = call("dose", pump="feed", volume="1 mL")
HEAT = call("heat", heater="plate", to="60 degC")
FINISH = call("finish", summary="all done")


def trial(speed, **more):
    return call("run_trial", speed=speed, **more)


def stir(speed):
    return call("stir", stirrer="plate", speed=f"{speed} rpm")


@contextmanager
def with_model(folder, script, *, lab=LAB, kind=Simulated, embed=None, **settings):
    """A bench whose `model` follows the script. `settings` go into the lab file's `model:`."""
    with ModelServer(script, embed=embed) as model:
        bench = kind(lab + model.section(**settings), folder)
        bench.model = model
        yield bench


def rows(bench, table):
    with Store(bench.folder) as store:
        return getattr(store, table).all()


def dosed(bench):
    """By the world's true state, in mL."""
    return round(bench.truth.containers["flask"].volume - 50, 2)
