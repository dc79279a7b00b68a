"""The bench view as the daemon serves it, without a browser."""

import re

import pytest

from labd.core.errors import StoreError
from labd.records.run_view import RunView
from labd.store.store import Store
from tests.daemon.stations import LAB as TWIN
from tests.ops.rig import ASK, HEAT, LAB, recipe, strike
from tests.support.daemon import daemon_thread
from tests.support.simulated import Simulated


def bench_view(daemon):
    response = daemon.http.get("/api/v1/page/bench")
    assert response.status_code == 200, response.text
    return response.text


def test_an_instrument_that_does_not_confirm_a_stop_has_a_notice(tmp_path, monkeypatch):
    monkeypatch.setattr("labd.bench.safe.PATIENCE", 0.1)
    with daemon_thread(LAB, tmp_path) as daemon:
        daemon.submit(recipe(HEAT, ASK))
        daemon.question()
        strike(daemon, "cable_out", "plate")
        assert "plate" in daemon.post("stop")["unconfirmed"]
        view = bench_view(daemon)
    assert 'id="notice-unconfirmed"' in view
    assert "Clear the trip" in view


def test_a_failing_disk_has_a_notice(tmp_path, monkeypatch):
    def full(*_):
        raise StoreError("database or disk is full")

    with daemon_thread(LAB, tmp_path) as daemon:
        monkeypatch.setattr(daemon.service.store.database, "transaction", full)
        daemon.call(lambda: daemon.service.thread.call(daemon.service.bench.recorder.try_sync))
        assert 'id="notice-disk"' in bench_view(daemon)


def test_an_uncertain_dose_has_one_notice_and_its_hold_none(tmp_path):
    cut = "simulation: {faults: [{kind: power_cut, instrument: feed, at: 10 min}]}\n"
    with daemon_thread(LAB + cut, tmp_path) as daemon:
        daemon.until(daemon.submit(recipe("dose: {pump: feed, volume: 4 mL, rate: 0.2 mL/min}")), "held")
        view = bench_view(daemon)
    assert 'id="notice-uncertain-feed"' in view
    assert "r1 is held" not in view


def test_a_station_shows_its_own_run_and_readings_under_the_experiments_names(tmp_path):
    stations = "stations: {left: {heater: plate, pot: flask}, right: {heater: other, pot: beaker}}\n"
    with daemon_thread(TWIN.read_text("utf-8") + stations, tmp_path) as daemon:
        daemon.post("refill", container="beaker", volume="70 mL")
        warm = recipe("heat: {heater: heater, to: 40 degC}", ASK)
        assert daemon.http.post("/api/v1/runs?station=right", content=warm).status_code == 201
        daemon.question()
        left, right = (
            re.search(f'(?s)id="station-{name}".*?</section>', bench_view(daemon))[0] for name in ("left", "right")
        )
    assert ("idle" in left, "50" in left, "#run=r1" in left) == (True, True, False)
    assert ("heater.setpoint" in right, "70" in right, "#run=r1" in right) == (True, True, True)


def test_the_optimizers_picture_has_a_plot_for_each_parameter_and_finds_the_peak(tmp_path):
    hill = """
    parameters: {x: {min: 0, max: 10}, ligand: {choices: [a, b]}}
    procedure: [compute: {is: 50 - ($x - 7) ^ 2, name: height}]
    goal: {maximize: height}
    budget: {steps: 10}
    """
    run = Simulated(LAB, tmp_path).run(hill)
    with Store(tmp_path) as store:
        along_x, by_ligand = RunView(store, run).predictions()
    points = [float(each) for each in along_x.lines[0].path.removeprefix("M").split()]  # x and y in turn, y downwards
    _, peak = min(zip(points[1::2], points[::2], strict=True))
    assert (along_x.x.label, 10 * peak / points[-2]) == ("x", pytest.approx(7, abs=0.5))
    assert [name for _, name in by_ligand.x.ticks] == ["a", "b"]
