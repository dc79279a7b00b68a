"""A simulated clock races only while something waits for the bench: never past a person, a decider or a shutdown."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from labd.agent import conducting
from tests.daemon.stations import DOSING, asked, gated, heating, world
from tests.support.command import eventually
from tests.support.daemon import daemon_thread

PIPETTE = "  pipette: {driver: manual, source: beaker, into: flask, limits: {dose: 5 mL}}"


def gain(daemon):
    """Seconds that the simulated clock gains on the real one, in a moment in which racing would gain minutes."""
    began = daemon.bench.bench.now() - time.monotonic()
    time.sleep(0.3)
    return daemon.bench.bench.now() - time.monotonic() - began


def a_run_that_asks(daemon):
    asked(daemon, daemon.submit(DOSING))


def a_run_for_next_month(daemon):
    service = daemon.service
    daemon.call(lambda: service.queue.submit(daemon.bench.experiment(DOSING), "ada", at=service.bench.now() + 2.6e6))


def a_long_action_by_hand(daemon):
    action = daemon.service.manual.act("ada", "wait", {"duration": "20 h"}, by_person=True)
    daemon.call(lambda: asyncio.gather(action, return_exceptions=True))
    eventually(lambda: daemon.bench.said("action"))


@pytest.mark.parametrize("under_way", [a_run_that_asks, a_run_for_next_month, a_long_action_by_hand])
def test_not_while_a_shutdown_waits_for_a_busy_main_loop(tmp_path, under_way):
    gained = []
    with daemon_thread(world(tmp_path / "state")) as daemon:
        under_way(daemon)
        close = daemon.service.queue.close
        daemon.service.queue.close = lambda: gained.append(gain(daemon)) or close()
    assert gained[0] < 30


@pytest.mark.parametrize("under_way", [a_run_that_asks, a_run_for_next_month])
def test_not_while_another_run_is_deciding(daemon, monkeypatch, under_way):
    under_way(daemon)
    deciding = threading.Event()
    monkeypatch.setattr(conducting, "conduct", lambda _: deciding.set() or asyncio.Event().wait())
    daemon.submit(gated("slow", "other"))
    eventually(deciding.is_set)
    assert gain(daemon) < 30


def test_but_it_does_to_a_later_start_past_an_empty_lease_and_another_vessels_need(daemon):
    daemon.post("actions/dose", pump="feed", volume="0.1 mL", key="first")
    asked(daemon, aborted := daemon.submit(DOSING))
    daemon.labd("abort", aborted)
    assert daemon.get("status")["not_ready"]
    service, later = daemon.service, daemon.bench.experiment(gated("later", "other"))
    asked(daemon, daemon.call(lambda: service.queue.submit(later, "ada", at=service.bench.now() + 500)).id)


def test_not_through_a_lease_that_got_in_before_a_starting_run(daemon, monkeypatch):
    leased, begins = threading.Event(), threading.Event()
    monkeypatch.setattr("labd.runs.lifecycle.import_module", lambda name: leased.wait() and import_module(name))
    monkeypatch.setattr("labd.runs.lifecycle.expected_duration", lambda _: begins.set())
    daemon.submit(DOSING)
    try:
        daemon.post("actions/heat", heater="plate", to="40 degC")
    finally:
        leased.set()
    eventually(begins.is_set)
    assert gain(daemon) < 30
    assert daemon.look(heating) == {"plate"}
    assert not daemon.bench.said("lease_over")


def test_a_dose_by_hand_outside_a_run_waits_to_be_confirmed(tmp_path):
    with ThreadPoolExecutor() as pool, daemon_thread(world(tmp_path / "state", PIPETTE)) as daemon:
        dosing = pool.submit(daemon.post, "actions/dose", pump="pipette", volume="1 mL", key="first")
        daemon.question()
        assert gain(daemon) < 30
        daemon.labd("answer")
        assert dosing.result()["action"] == "dose"
        assert daemon.look(lambda truth: truth.containers["flask"].volume) == pytest.approx(51, abs=0.1)


def test_whoever_waits_for_such_a_dose_is_told_of_a_shutdown(tmp_path):
    with ThreadPoolExecutor() as pool, daemon_thread(world(tmp_path / "state", PIPETTE)) as daemon:
        dosing = pool.submit(daemon.post, "actions/dose", 503, pump="pipette", volume="1 mL", key="first")
        daemon.question()
        daemon.call(daemon.service.close)
        assert "cut this action short" in dosing.result()["error"]["message"]
