"""The bench view as the daemon serves it, without a browser."""

from labd.core.errors import StoreError
from tests.ops.rig import ASK, HEAT, LAB, recipe, strike
from tests.support.daemon import daemon_thread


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
