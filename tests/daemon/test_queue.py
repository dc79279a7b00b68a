import asyncio
import threading
from importlib import import_module

import pytest

from labd.core.errors import Closing
from labd.runs import ending
from tests.daemon.stations import DOSING, asked, deeds, dosed, gated, heating, pass_time, statuses, world
from tests.support.command import eventually
from tests.support.daemon import daemon_thread


def test_runs_that_share_nothing_go_side_by_side_and_others_wait_their_turn(daemon):
    first, second, beside = (daemon.submit(each) for each in (DOSING, gated("second"), gated("beside", "other")))
    asked(daemon, first), asked(daemon, beside)
    assert daemon.look(heating) == {"plate", "other"}
    assert statuses(daemon)[second] == "queued"

    daemon.labd("answer", beside)
    assert daemon.until(beside)["status"] == "completed"
    assert daemon.look(heating) == {"plate"}
    assert statuses(daemon)[second] == "queued"

    daemon.labd("answer")
    asked(daemon, second)
    assert daemon.get(f"runs/{second}")["started"] >= daemon.until(first, "completed")["ended"]
    assert daemon.look(dosed) == 1


def test_a_run_does_not_overtake_an_earlier_one_that_needs_its_instruments(daemon):
    asked(daemon, daemon.submit(gated("first")))
    both = daemon.submit(gated("both", then="heat: {heater: other, to: 30 degC}"))
    late = daemon.submit(gated("late", "other"))
    assert (statuses(daemon)[both], statuses(daemon)[late]) == ("queued", "queued")
    daemon.labd("abort", "both")
    asked(daemon, late)
    assert daemon.get(f"runs/{both}")["started"] is None


def test_the_queue_and_its_questions_survive_a_restart(tmp_path):
    bench = world(tmp_path / "state")
    with daemon_thread(bench) as daemon:
        first, second, token = daemon.submit(DOSING), daemon.submit(DOSING), daemon.token
        question = asked(daemon, first)
    assert heating(bench.truth) == set()
    bench.bench.skip(60)
    with daemon_thread(bench) as daemon:
        assert daemon.token == token
        assert daemon.get("questions") == [question]
        eventually(lambda: daemon.look(heating) == {"plate"})
        daemon.labd("answer")
        assert daemon.until(first, "completed")["trials"][0]["disturbed"]
        asked(daemon, second)
        assert daemon.look(dosed) == 1


def test_after_a_long_outage_a_run_is_held_cold_until_a_person_resumes_it(tmp_path):
    bench = world(tmp_path / "state")
    with daemon_thread(bench) as daemon:
        asked(daemon, run := daemon.submit(DOSING))
    bench.bench.skip(1200)
    with daemon_thread(bench) as daemon:
        assert "resume_within" in daemon.until(run, "held")["reason"]
        assert "labd resume" in daemon.labd("status").stdout
        daemon.labd("answer")
        pass_time(daemon, 30)
        assert (daemon.look(heating), daemon.look(dosed)) == (set(), 0)
        daemon.labd("resume")
        daemon.until(run, "completed")
        assert daemon.look(dosed) == 1


def test_a_queued_run_can_be_paused_and_keeps_nobody_waiting(daemon):
    first, second, third = (daemon.submit(gated(name)) for name in ("first", "second", "third"))
    asked(daemon, first)
    assert daemon.labd_json("pause", second)["status"] == "paused"
    daemon.labd("answer")
    asked(daemon, third)
    daemon.labd("resume", second)
    daemon.labd("answer")
    asked(daemon, second)


def test_a_stop_ends_the_run_and_nothing_starts_just_because_it_is_cleared(daemon):
    first, second = (
        daemon.submit(DOSING + "cleanup: [{dose: {pump: feed, volume: 2 mL}}]"),
        daemon.submit(gated("next")),
    )
    asked(daemon, first)
    assert daemon.labd_json("stop")["unconfirmed"] == []
    assert daemon.look(heating) == set()
    assert daemon.until(first, "aborted")["reason"] == "emergency stop by ada"
    assert ("trip", "ada") in deeds(daemon, first)
    assert "TRIPPED" in daemon.labd("status").stdout
    assert daemon.post("actions/heat", 409, heater="other", to="40 degC")["error"]["code"] == "tripped"

    assert "cleared the trip" in daemon.labd("clear").stdout
    pass_time(daemon, 30)
    assert statuses(daemon) == {second: "paused"}
    assert (daemon.look(heating), daemon.look(dosed)) == (set(), 0)
    daemon.labd("resume")
    asked(daemon, second)


def test_a_run_that_is_submitted_to_a_tripped_bench_is_told_why_it_waits(daemon, tmp_path):
    (tmp_path / "a.yaml").write_text(DOSING)
    daemon.post("stop")
    assert "labd clear" in daemon.labd("submit", "a.yaml").stdout
    assert statuses(daemon) == {"r1": "queued"}


def test_a_run_that_is_aborted_at_once_leaves_nothing_behind(daemon):
    for _ in range(5):
        assert daemon.post(f"runs/{daemon.submit(DOSING)}/abort")["status"] == "aborted"
    status = daemon.get("status")
    assert (status["runs"], status["questions"], status["instruments"]["plate"]["owner"]) == ([], [], None)
    assert daemon.look(heating) == set()
    assert len(daemon.bench.said("run_ended")) == 5


def test_a_run_that_is_paused_while_it_starts_doses_nothing(daemon, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr("labd.runs.lifecycle.import_module", lambda name: loaded.wait(60) and import_module(name))
    run = daemon.submit("procedure: [{dose: {pump: feed, volume: 1 mL}}]")
    try:
        daemon.labd("pause")
    finally:
        loaded.set()
    eventually(lambda: daemon.bench.said("run_started"))
    pass_time(daemon, 60)
    assert (statuses(daemon), daemon.look(dosed)) == ({run: "paused"}, 0)
    daemon.labd("resume")
    daemon.until(run, "completed")


@pytest.mark.parametrize(
    ("then", "status", "code"),
    [
        ("measure: {channel: probe.temperature, duration: 3 s, name: warmth}", "completed", 0),
        ("wait: {until: probe.temperature > 90 degC, timeout: 5 s}", "failed", 1),
    ],
)
def test_submit_can_wait_and_then_exits_as_run_does(daemon, tmp_path, then, status, code):
    (tmp_path / "a.yaml").write_text(f"procedure:\n  - {then}")
    printed = daemon.labd_json("submit", "a.yaml", "--wait", "--seed", 7, code=code)
    assert (printed["run"], printed["status"], printed["seed"]) == ("r1", status, 7)
    assert daemon.get("runs/last")["best"] == printed["best"]
    assert [each["status"] for each in daemon.get("runs")] == [status]


def test_a_waiting_run_that_is_aborted_twice_at_once_ends_once(daemon, monkeypatch):
    monkeypatch.setattr(ending, "_close_what_is_open", lambda *_: asyncio.sleep(0.2, True))  # a slow disk
    daemon.submit(DOSING)
    daemon.question()
    waiting, queue = daemon.submit(DOSING), daemon.service.queue

    async def twice(run):
        await asyncio.gather(queue.abort(run, "ada"), queue.abort(run, "bob"))

    daemon.call(lambda: twice(queue.runs[waiting]))
    assert [each["kind"] for each in daemon.get(f"runs/{waiting}/events")].count("run_ended") == 1


def test_an_abort_that_a_shutdown_overtakes_returns_and_the_next_start_carries_it_out(tmp_path):
    bench = world(tmp_path / "state")
    with daemon_thread(bench) as daemon:
        asked(daemon, run := daemon.submit(DOSING))
        service = daemon.service

        async def both():
            aborting = asyncio.create_task(service.queue.abort(service.queue.runs[run], "ada"))
            return await asyncio.gather(aborting, service.close(), return_exceptions=True)

        assert isinstance(daemon.call(both)[0], Closing | None)  # the run may just have had time to end
    with daemon_thread(bench) as daemon:
        assert daemon.until(run, "aborted")["reason"] == "aborted by ada"
        assert daemon.look(heating) == set()
